//! Which steps may have written a variable, and which may read what a step wrote.

use std::collections::HashSet;
use std::hash::Hash;
use std::marker::PhantomData;
use std::ops::Range;

use foldhash::HashMap;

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

/// The writers of a variable inside a loop, as one of its steps sees them. Each list is in order.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct ReachingInLoop<P> {
    pub from_this_round: Vec<P>,
    pub from_earlier_rounds: Vec<P>,
}

/// Who reads and writes what, in a run of steps.
#[derive(Debug)]
pub struct Index<P, V> {
    first: P,
    mentions: HashMap<V, Mentions<P>>,
    opaque: Vec<P>,
    /// By step.
    is_conditional: Vec<bool>,
}

/// Gives the index of a block, so that large code need only index the blocks that a search visits.
pub trait Indexed<P, V> {
    /// One that covers the whole block of `at`, which is a step.
    fn index_at(&self, at: P) -> &Index<P, V>;
}

/// Questions about definitions and uses. Each is a search, linear in the blocks at worst.
#[derive(Debug)]
pub struct Definitions<P, V, I> {
    steps: I,
    indexed: PhantomData<(P, V)>,
}

pub(super) fn within<P: Position>(sorted: &[P], range: Range<P>) -> &[P] {
    let rest = &sorted[sorted.partition_point(|&at| at < range.start)..];
    &rest[..rest.partition_point(|&at| at < range.end)]
}

impl<P: Position, V: Copy + Eq + Hash> Index<P, V> {
    /// From the steps that start at `first`, in order.
    pub fn new(first: P, steps: impl IntoIterator<Item = Step<V>>) -> Self {
        let (mentions, opaque, is_conditional) = Default::default();
        let mut this = Self { first, mentions, opaque, is_conditional };
        for (index, step) in (first.index()..).zip(steps) {
            let at = P::from_index(index);
            step.reads.into_iter().for_each(|read| this.mentions_of(read).readers.push(at));
            step.writes.into_iter().for_each(|written| this.mentions_of(written).writers.push(at));
            this.opaque.extend(step.is_opaque.then_some(at));
            this.is_conditional.push(step.is_conditional || step.is_opaque);
        }
        this
    }

    /// In order, without the opaque steps.
    pub(super) fn writers(&self, variable: V) -> &[P] {
        self.mentions.get(&variable).map_or(&[], |it| &it.writers)
    }

    pub(super) fn is_conditional(&self, at: P) -> bool {
        self.is_conditional[at.index() - self.first.index()]
    }

    fn mentions_of(&mut self, variable: V) -> &mut Mentions<P> {
        let none = || Mentions { readers: Vec::new(), writers: Vec::new() };
        self.mentions.entry(variable).or_insert_with(none)
    }
}

impl<P: Position, V: Copy + Eq + Hash, I: Indexed<P, V>> Definitions<P, V, I> {
    pub fn new(steps: I) -> Self {
        Self { steps, indexed: PhantomData }
    }

    /// The steps in a part of one block that `named` picks, and the opaque ones, in order.
    fn among(&self, variable: V, range: Range<P>, named: fn(&Mentions<P>) -> &[P]) -> Vec<P> {
        if range.is_empty() {
            return Vec::new();
        }
        let index = self.steps.index_at(range.start);
        let named = within(index.mentions.get(&variable).map_or(&[][..], named), range.clone());
        let mut steps = [named, within(&index.opaque, range)].concat();
        steps.sort_unstable();
        steps
    }

    fn writers_in(&self, variable: V, range: Range<P>) -> Vec<P> {
        self.among(variable, range, |mentions| &mentions.writers)
    }

    fn is_conditional(&self, at: P) -> bool {
        self.steps.index_at(at).is_conditional(at)
    }

    /// The definitions that the step at `at` may see.
    pub fn reaching(&self, flow: &ControlFlow<P>, at: P, variable: V) -> Reaching<P> {
        self.search(flow, at, variable, |writer| !self.is_conditional(writer))
    }

    /// The writers on each path to `at`, back to the first that `hides_earlier` ones.
    pub fn search(
        &self,
        flow: &ControlFlow<P>,
        at: P,
        variable: V,
        hides_earlier: impl Fn(P) -> bool,
    ) -> Reaching<P> {
        let mut writers = Vec::new();
        let is_from_entry = walk_back(flow, at, |range| {
            self.collect_writers(variable, range, &hides_earlier, &mut writers)
        });
        Reaching { writers: sorted(writers), is_from_entry }
    }

    /// The same search, over the paths that stay in a loop. `blocks` are the loop's, in order.
    pub fn search_loop(
        &self,
        flow: &ControlFlow<P>,
        (header, blocks): (BlockId, &[BlockId]),
        at: P,
        variable: V,
        hides_earlier: impl Fn(P) -> bool,
    ) -> ReachingInLoop<P> {
        let top = flow.blocks[header].range.start;
        let is_inside = |at| flow.block_at(at).is_some_and(|it| blocks.binary_search(&it).is_ok());
        let (mut current, mut earlier, mut reaches_top) = (Vec::new(), Vec::new(), false);
        walk_back(flow, at, |range| {
            let is_header = range.start == top;
            let goes_on = is_inside(range.start)
                && self.collect_writers(variable, range, &hides_earlier, &mut current);
            reaches_top |= goes_on && is_header;
            goes_on && !is_header
        });
        if reaches_top {
            walk_back(flow, top, |range| {
                is_inside(range.start)
                    && self.collect_writers(variable, range, &hides_earlier, &mut earlier)
            });
        }
        ReachingInLoop { from_this_round: sorted(current), from_earlier_rounds: sorted(earlier) }
    }

    /// From the end of `range`. False once one hides those before it.
    fn collect_writers(
        &self,
        variable: V,
        range: Range<P>,
        hides_earlier: impl Fn(P) -> bool,
        writers: &mut Vec<P>,
    ) -> bool {
        self.writers_in(variable, range).into_iter().rev().all(|writer| {
            writers.push(writer);
            !hides_earlier(writer)
        })
    }

    /// The steps that may read what the step at `writer` put in a variable, in order.
    pub fn uses(&self, flow: &ControlFlow<P>, writer: P, variable: V) -> Vec<P> {
        let next = |at: P| P::from_index(at.index() + 1);
        let (mut uses, mut seen) = (Vec::new(), HashSet::new());
        let mut pending = Vec::from_iter(flow.block_at(writer).map(|block| (block, next(writer))));
        while let Some((block, start)) = pending.pop() {
            let block = &flow.blocks[block];
            let mut writers = self.writers_in(variable, start..block.range.end).into_iter();
            let overwriter = writers.find(|&other| !self.is_conditional(other));
            let end = overwriter.map_or(block.range.end, next);
            uses.extend(self.among(variable, start..end, |mentions| &mentions.readers));
            if overwriter.is_none() {
                let unseen = block.successors.iter().filter(|&&next| seen.insert(next));
                pending.extend(unseen.map(|&next| (next, flow.blocks[next].range.start)));
            }
        }
        sorted(uses)
    }
}

fn sorted<P: Ord>(mut steps: Vec<P>) -> Vec<P> {
    steps.sort_unstable();
    steps.dedup();
    steps
}

/// Shows `goes_on` the steps before `at` on every path, a block at a time. True if a path that it
/// did not stop leads to an entry, or to code that nothing known leads to.
pub fn walk_back<P: Position>(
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
