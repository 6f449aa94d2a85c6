//! Which steps may have written a variable, and which may read what a step wrote.

use std::collections::{HashMap, HashSet};
use std::hash::Hash;
use std::ops::Range;

use super::{BlockId, ControlFlow, Position};

/// What one step does to the variables, which are registers in SASS and PTX.
#[derive(Clone, Debug)]
pub struct Step<V> {
    pub reads: Vec<V>,
    pub writes: Vec<V>,
    /// It may leave the old values in place, as under a guard.
    pub is_conditional: bool,
    /// It may also read and write any other variable.
    pub is_opaque: bool,
}

/// The steps whose value of a variable may be seen at some place.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Reaching<P> {
    /// In order. An opaque step counts as a writer of everything.
    pub writers: Vec<P>,
    /// The value may also be the one that the code or the routine was entered with.
    pub is_from_entry: bool,
}

#[derive(Debug)]
struct Mentions<P> {
    readers: Vec<P>,
    writers: Vec<P>,
}

/// An index of who reads and writes what. Each question is a search, linear in the blocks at worst.
#[derive(Debug)]
pub struct Definitions<P, V> {
    mentions: HashMap<V, Mentions<P>>,
    opaque: Vec<P>,
    /// By step.
    is_conditional: Vec<bool>,
}

fn within<P: Position>(sorted: &[P], range: Range<P>) -> &[P] {
    let rest = &sorted[sorted.partition_point(|&at| at < range.start)..];
    &rest[..rest.partition_point(|&at| at < range.end)]
}

impl<P: Position, V: Copy + Eq + Hash> Definitions<P, V> {
    /// From all the steps, in order.
    pub fn new(steps: impl IntoIterator<Item = Step<V>>) -> Self {
        let mut this =
            Self { mentions: HashMap::new(), opaque: Vec::new(), is_conditional: Vec::new() };
        for (index, step) in steps.into_iter().enumerate() {
            let at = P::from_index(index);
            step.reads.into_iter().for_each(|read| this.mentions_of(read).readers.push(at));
            step.writes.into_iter().for_each(|written| this.mentions_of(written).writers.push(at));
            this.opaque.extend(step.is_opaque.then_some(at));
            this.is_conditional.push(step.is_conditional || step.is_opaque);
        }
        this
    }

    fn mentions_of(&mut self, variable: V) -> &mut Mentions<P> {
        let none = || Mentions { readers: Vec::new(), writers: Vec::new() };
        self.mentions.entry(variable).or_insert_with(none)
    }

    /// The named steps in `range` and the opaque ones, in order.
    fn among(&self, named: Option<&Vec<P>>, range: Range<P>) -> Vec<P> {
        let named = within(named.map_or(&[][..], Vec::as_slice), range.clone());
        let mut steps = [named, within(&self.opaque, range)].concat();
        steps.sort_unstable();
        steps
    }

    fn writers_in(&self, variable: V, range: Range<P>) -> Vec<P> {
        self.among(self.mentions.get(&variable).map(|it| &it.writers), range)
    }

    /// The definitions that the step at `at` may see.
    pub fn reaching(&self, flow: &ControlFlow<P>, at: P, variable: V) -> Reaching<P> {
        self.search(flow, at, variable, |writer| !self.is_conditional[writer.index()])
    }

    /// The last writer on each path to `at`, even if it is conditional.
    pub fn nearest(&self, flow: &ControlFlow<P>, at: P, variable: V) -> Reaching<P> {
        self.search(flow, at, variable, |_| true)
    }

    fn search(
        &self,
        flow: &ControlFlow<P>,
        at: P,
        variable: V,
        hides_earlier: impl Fn(P) -> bool,
    ) -> Reaching<P> {
        let mut writers = Vec::new();
        let is_from_entry = walk_back(flow, at, |range| {
            self.writers_in(variable, range).into_iter().rev().all(|writer| {
                writers.push(writer);
                !hides_earlier(writer)
            })
        });
        writers.sort_unstable();
        writers.dedup();
        Reaching { writers, is_from_entry }
    }

    /// Whether a thread that stands at `to` still has the value that `from` found when it last ran.
    pub fn is_unchanged(&self, flow: &ControlFlow<P>, variable: V, from: P, to: P) -> bool {
        if from == to {
            return true;
        }
        // Writers on paths that don't come from `from` are no threat.
        let mut after = HashSet::new();
        let mut pending = Vec::from_iter(flow.block_at(from));
        while let Some(block) = pending.pop() {
            pending
                .extend(flow.blocks[block].successors.iter().filter(|&&next| after.insert(next)));
        }
        let (mut is_reached, mut is_written) = (false, false);
        walk_back(flow, to, |range| {
            let holds_from = range.contains(&from);
            let goes_on = flow.block_at(range.start).is_some_and(|block| after.contains(&block));
            if holds_from || goes_on {
                let start = if holds_from { from } else { range.start };
                is_written |= !self.writers_in(variable, start..range.end).is_empty();
            }
            is_reached |= holds_from;
            goes_on && !holds_from && !is_written
        });
        is_reached && !is_written
    }

    /// The steps that may read what the step at `writer` put in a variable, in order.
    pub fn uses(&self, flow: &ControlFlow<P>, writer: P, variable: V) -> Vec<P> {
        let readers = self.mentions.get(&variable).map(|it| &it.readers);
        let next = |at: P| P::from_index(at.index() + 1);
        let (mut uses, mut seen) = (Vec::new(), HashSet::new());
        let mut pending = Vec::from_iter(flow.block_at(writer).map(|block| (block, next(writer))));
        while let Some((block, start)) = pending.pop() {
            let block = &flow.blocks[block];
            let mut writers = self.writers_in(variable, start..block.range.end).into_iter();
            let overwriter = writers.find(|other| !self.is_conditional[other.index()]);
            uses.extend(self.among(readers, start..overwriter.map_or(block.range.end, next)));
            if overwriter.is_none() {
                let unseen = block.successors.iter().filter(|&&next| seen.insert(next));
                pending.extend(unseen.map(|&next| (next, flow.blocks[next].range.start)));
            }
        }
        uses.sort_unstable();
        uses.dedup();
        uses
    }
}

/// Shows `goes_on` the steps before `at` on every path, a block at a time. True if a path that it
/// did not stop leads to an entry, or to code that nothing known leads to.
fn walk_back<P: Position>(
    flow: &ControlFlow<P>,
    at: P,
    mut goes_on: impl FnMut(Range<P>) -> bool,
) -> bool {
    let mut seen: HashSet<BlockId> = HashSet::new();
    let mut pending = Vec::from_iter(flow.block_at(at).map(|block| (block, at)));
    let mut reaches_entry = pending.is_empty();
    while let Some((block, end)) = pending.pop() {
        let block = &flow.blocks[block];
        if goes_on(block.range.start..end) {
            reaches_entry |= block.is_entry || !block.is_reachable;
            let unseen = block.predecessors.iter().filter(|&&before| seen.insert(before));
            pending.extend(unseen.map(|&before| (before, flow.blocks[before].range.end)));
        }
    }
    reaches_entry
}
