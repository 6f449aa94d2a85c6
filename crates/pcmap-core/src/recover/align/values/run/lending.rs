//! Where the runs part, the target goes on with the result of the node that it was matched with.

use super::Run;
use crate::recover::align::graph::sample::Word;
use crate::recover::align::graph::{Formula, Graph, Operation};
use crate::recover::align::values::evaluate::load;
use crate::recover::align::values::index::Index;

/// A node's match if that is likely, and whether the node gives that match's final result.
pub type Counterpart<'a> = &'a dyn Fn(u32) -> Option<(u32, bool)>;

/// What the target's run borrows from.
pub struct Lender<'a> {
    pub graph: &'a Graph,
    pub run: &'a Run,
    pub results: &'a Index,
    pub addresses: &'a Index,
    pub counterpart: Counterpart<'a>,
}

impl Lender<'_> {
    /// Returns whether it did.
    pub fn lend(
        &self,
        at: u32,
        operation: &Operation,
        is_worked_out: bool,
        results: &mut [Word],
    ) -> bool {
        let Some((column, is_final)) = (self.counterpart)(at) else { return false };
        let theirs = &self.graph.operations[column as usize];
        let words = &self.run.words[self.run.span(column)][..theirs.data_words()];
        if let (Formula::Load { size }, Some(_)) = (&operation.formula, theirs.address) {
            // ptxas may have joined several loads, of which the match is the first.
            load(self.run.addresses[column as usize], *size, results);
            return true;
        }
        let fits =
            !words.is_empty() && is_final && (!is_worked_out || words.len() == results.len());
        results.iter_mut().zip(words).filter(|_| fits).for_each(|(ours, theirs)| *ours = *theirs);
        fits
    }
}

impl Run {
    /// The steps towards a result that the reference has were right, though it lacks them. They
    /// must not borrow.
    pub fn vouched_for(&self, graph: &Graph, known: &Index) -> Vec<bool> {
        let mut all = vec![false; graph.nodes.len()];
        for at in (0..graph.size()).rev() {
            let is_real = matches!(graph.operations[at as usize].formula, Formula::Real(_));
            let is_known = || known.find(self.prints[at as usize].results[0]).is_some();
            let is_own = || self.words[self.span(at)] == self.own_words[self.span(at)];
            if is_real && (all[at as usize] || is_known()) {
                all[at as usize] = is_own();
            }
            if is_real && all[at as usize] {
                let producers = graph.node(at).producers.iter().filter(|&&it| it < at);
                producers.for_each(|&it| all[it as usize] = true);
            }
        }
        all
    }
}
