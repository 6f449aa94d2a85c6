//! Which way the sample thread goes, and which ways ptxas knows that no thread goes.

use pcmap_sass::Class;
use pcmap_sass::flow::BlockId;

use super::Run;
use crate::recover::align::graph::sample::mix;
use crate::recover::align::graph::{Formula, Graph};
use crate::recover::align::values::detour::Detour;
use crate::recover::align::values::paths::Condition;

/// A guard, as the sample thread finds it.
#[derive(Clone, Copy, Default)]
pub struct Test {
    pub holds: bool,
    is_arbitrary: bool,
    pub is_folded: bool,
    pub print: u32,
    /// Its print, or else a hash of what computes it.
    name: u32,
}

impl Test {
    pub fn detour(self, before: Detour, is_followed: bool) -> Detour {
        match self.is_folded && !is_followed {
            true => before.barred(),
            false => before.past(self.name, is_followed),
        }
    }

    pub fn condition(self, is_followed: bool) -> Condition {
        Condition::new(self.print, (!self.is_arbitrary).then_some(is_followed))
    }
}

/// How a block was reached, and the guard of its last node.
#[derive(Clone, Copy)]
pub struct End {
    pub detour: Detour,
    pub path: u32,
    pub guard: Test,
}

impl Run {
    pub(super) fn guard_of(
        &self,
        graph: &Graph,
        at: u32,
        detour: Detour,
        detours: &[Detour],
    ) -> Option<Test> {
        let is_negated = graph.operations[at as usize].guard?.is_negated;
        let writers = graph.inputs.of(at).iter().filter(|it| it.is_guard());
        let input = detour.reaching(writers.clone(), at, detours)?;
        let (word, print) = (self.word(input), self.prints[input.writer as usize].test);
        Some(Test {
            holds: (word.number == 0) == is_negated,
            is_arbitrary: word.is_arbitrary(),
            is_folded: self.is_folded[input.writer as usize] && writers.count() == 1,
            print,
            name: if print == 0 { mix(input.writer) } else { print },
        })
    }

    /// The detour and the path along the edge between two blocks.
    pub(super) fn cross(
        &mut self,
        graph: &Graph,
        [from, to]: [BlockId; 2],
        end: End,
    ) -> (Detour, u32) {
        let (End { detour, path, guard }, block) = (end, &graph.flow.blocks[from]);
        let last = &graph.operations[block.last() as usize];
        if block.successors.iter().any(|it| self.is_slow[it.index()]) {
            // PTX has no such branch.
            return (if self.is_slow[to.index()] { detour.barred() } else { detour }, path);
        }
        if last.class != Class::Branch {
            return (detour, path);
        }
        let is_followed =
            (last.jumps.first() == Some(&graph.flow.blocks[to].range.start)) == guard.holds;
        // Leaving a loop says nothing of the code after it.
        let repeats = last.jumps.first().is_some_and(|&to| to <= block.last());
        let condition = if repeats { Condition::default() } else { guard.condition(is_followed) };
        (guard.detour(detour, is_followed), self.paths.extended(path, condition))
    }

    /// Whether a statement of PTX follows from its numbers alone, so that ptxas works it out.
    pub(super) fn folds(&self, graph: &Graph, at: u32) -> bool {
        let (operation, inputs) = (&graph.operations[at as usize], graph.inputs.of(at));
        let is_exact = match operation.formula {
            Formula::Ptx(_) => true,
            Formula::Copy | Formula::Real(_) => !inputs.is_empty(),
            _ => false,
        };
        is_exact
            && inputs.iter().all(|it| it.writer < at && self.is_folded[it.writer as usize])
            && inputs.iter().map(|it| usize::from(it.read)).eq(0..operation.reads.len())
            && self.own[at as usize].is_some_and(|(_, is_worked_out)| is_worked_out)
    }
}
