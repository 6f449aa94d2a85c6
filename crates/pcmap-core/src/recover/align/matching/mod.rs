//! Matches target nodes with reference nodes, in rounds. A target node is a *row*, and a
//! reference node a *column*, of a matrix that is never built.
//!
//! Each round proposes a few choices for each node, and scores them by how they look and by how
//! well they agree with what its neighbours chose in the round before.

mod context;
mod evidence;
mod likeness;
mod order;
mod proposals;
mod seed;
mod similarity;

use self::context::Context;
use self::likeness::Likeness;
use self::proposals::Proposals;
use super::graph::Graph;
use super::network::{Evidence, Network, softmax};

#[derive(Clone, Copy, Debug)]
pub struct Choice {
    /// A node of the reference.
    pub column: u32,
    pub chance: f32,
}

#[derive(Debug)]
pub struct Matching<'a> {
    pub target: &'a Graph,
    pub reference: &'a Graph,
    pub likeness: Likeness,
    pub is_ptx: bool,
    /// For each target node, best first and never empty.
    pub choices: Vec<Vec<Choice>>,
}

/// A choice less likely than this is dropped, until a neighbour proposes it again.
const FAINT: f32 = 0.002;
const KEPT: usize = 8;

impl<'a> Matching<'a> {
    /// Neither graph may be empty.
    pub fn new(target: &'a Graph, reference: &'a Graph, is_ptx: bool) -> Self {
        let likeness = Likeness::new(target, reference, is_ptx);
        let choices = seed::choices(target, reference, &likeness);
        Self { target, reference, likeness, is_ptx, choices }
    }

    pub fn best(&self, row: u32) -> Choice {
        self.choices[row as usize][0]
    }

    /// The choices that are likely enough to sway a neighbour.
    pub fn likely(&self, row: u32) -> impl Iterator<Item = &Choice> {
        self.choices[row as usize].iter().take(4).take_while(|choice| choice.chance > 0.03)
    }

    /// Calls `visit` with the row, column and evidence of every choice of the next round.
    pub fn each_choice(&self, mut visit: impl FnMut(u32, u32, &Evidence)) {
        let mut context = Context::new(self);
        let mut evidence = Evidence::new();
        let mut proposals = Proposals::default();
        for row in 0..self.target.size() {
            context.move_to(row);
            for &column in proposals.of(&context) {
                context.describe(column, &mut evidence);
                visit(row, column, &evidence);
            }
        }
    }

    pub fn refine(&mut self, network: &Network) {
        let mut scored: Vec<(u32, u32)> = Vec::new();
        let mut scores = Vec::new();
        self.each_choice(|row, column, evidence| {
            scored.push((row, column));
            scores.push(network.score(evidence.terms()));
        });
        let mut rest = &mut scores[..];
        for row in scored.chunk_by(|a, b| a.0 == b.0) {
            let chances;
            (chances, rest) = rest.split_at_mut(row.len());
            softmax(chances);
            let choices = &mut self.choices[row[0].0 as usize];
            choices.clear();
            let all =
                row.iter().zip(&*chances).map(|(&(_, column), &chance)| Choice { column, chance });
            choices.extend(all.filter(|choice| choice.chance > FAINT));
            choices.sort_by(|a, b| b.chance.total_cmp(&a.chance));
            choices.truncate(KEPT);
        }
    }
}
