//! Blocks, loops, and definitions and uses, for any code that is a sequence of steps.
//!
//! Nothing here knows SASS: [`crate::Code`] supplies its exits and registers, and the aligner PTX's.

mod definitions;
mod loops;
mod nearby;
mod passed;

use std::ops::Range;

use index_vec::{IndexVec, define_index_type, index_vec};

pub use self::definitions::{
    Definitions, Index, Indexed, Reaching, ReachingInLoop, Step, walk_back,
};
pub use self::loops::Loop;
pub use self::nearby::NearbyDefinitions;
pub use self::passed::Passed;
use crate::{INSTRUCTION_SIZE, Offset};

define_index_type! {
    /// An index into [`ControlFlow::blocks`].
    pub struct BlockId = u32;
}

define_index_type! {
    /// An index into [`ControlFlow::loops`].
    pub struct LoopId = u32;
}

/// The place of a step: an [`Offset`] in machine code, or a plain index.
pub trait Position: Copy + Ord {
    fn from_index(index: usize) -> Self;

    /// Of the step that holds it.
    fn index(self) -> usize;
}

impl Position for Offset {
    fn from_index(index: usize) -> Self {
        Self(index as u64 * INSTRUCTION_SIZE)
    }

    fn index(self) -> usize {
        usize::try_from(self.0 / INSTRUCTION_SIZE).unwrap_or(usize::MAX)
    }
}

impl Position for u32 {
    fn from_index(index: usize) -> Self {
        index as Self
    }

    fn index(self) -> usize {
        self as usize
    }
}

/// A control-flow graph.
///
/// A call's successor is the step that it returns to, so each routine is a graph of its own and no
/// loop runs through a return.
#[derive(Clone, Debug)]
pub struct ControlFlow<P = Offset> {
    /// In order. Every step is in one.
    pub blocks: IndexVec<BlockId, Block<P>>,
    /// Each loop comes before those around it.
    pub loops: IndexVec<LoopId, Loop>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Block<P = Offset> {
    pub range: Range<P>,
    /// The fall-through comes first.
    pub successors: Vec<BlockId>,
    pub predecessors: Vec<BlockId>,
    /// The block that its last step calls, if that is in this graph.
    pub callee: Option<BlockId>,
    /// Whether the code or a routine starts here.
    pub is_entry: bool,
    /// Whether a path leads here from an entry.
    pub is_reachable: bool,
    pub innermost_loop: Option<LoopId>,
}

impl<P: Position> Block<P> {
    pub fn positions(&self) -> impl DoubleEndedIterator<Item = P> + use<P> {
        (self.range.start.index()..self.range.end.index()).map(P::from_index)
    }

    pub fn last(&self) -> P {
        P::from_index(self.range.end.index() - 1)
    }
}

/// A step that ends its block, and where control may go after it.
#[derive(Clone, Debug)]
pub struct Exit<P> {
    pub at: P,
    /// The next step is among them if control may fall through.
    pub targets: Vec<P>,
    pub callee: Option<P>,
}

impl<P: Position> ControlFlow<P> {
    /// The graph of `count` steps. The first is an entry, as are `routines` and all callees.
    ///
    /// `exits` must be in order. A target that is not a step is left out.
    pub fn new(count: usize, routines: &[P], exits: &[Exit<P>]) -> Self {
        let is_step = |at: &P| at.index() < count && P::from_index(at.index()) == *at;
        let after = |exit: &Exit<P>| P::from_index(exit.at.index() + 1);
        let callees = exits.iter().filter_map(|exit| exit.callee);
        let entries = [P::from_index(0)].into_iter().chain(routines.iter().copied()).chain(callees);
        let entries: Vec<_> = entries.filter(is_step).collect();
        let mut starts = entries.clone();
        starts.extend(exits.iter().flat_map(|exit| &exit.targets));
        starts.extend(exits.iter().map(after));
        starts.retain(is_step);
        starts.sort_unstable();
        starts.dedup();

        let ends = starts.iter().copied().skip(1).chain([P::from_index(count)]);
        let block = |(&start, end)| Block {
            range: start..end,
            successors: Vec::new(),
            predecessors: Vec::new(),
            callee: None,
            is_entry: false,
            is_reachable: false,
            innermost_loop: None,
        };
        let mut blocks: IndexVec<BlockId, _> = starts.iter().zip(ends).map(block).collect();
        let block_at = |at: &P| starts.binary_search(at).ok().map(BlockId::new);
        let mut exits = exits.iter().peekable();
        for index in blocks.indices() {
            let end = blocks[index].range.end;
            let exit = exits.next_if(|exit| after(exit) == end);
            blocks[index].callee = exit.and_then(|exit| block_at(&exit.callee?));
            let targets = exit.map_or(std::slice::from_ref(&end), |exit| &exit.targets);
            for successor in targets.iter().filter_map(block_at) {
                if blocks[successor].predecessors.last() != Some(&index) {
                    blocks[successor].predecessors.push(index);
                    blocks[index].successors.push(successor);
                }
            }
        }
        entries.iter().filter_map(block_at).for_each(|entry| blocks[entry].is_entry = true);
        let loops = loops::find(&mut blocks, entries.iter().filter_map(block_at));
        Self { blocks, loops }
    }

    pub fn block_at(&self, at: P) -> Option<BlockId> {
        let index = self.blocks.raw.partition_point(|block| block.range.end <= at);
        (index < self.blocks.len()).then(|| BlockId::new(index))
    }

    pub fn is_reachable(&self, at: P) -> bool {
        self.block_at(at).is_some_and(|block| self.blocks[block].is_reachable)
    }

    /// The loops around a step, innermost first.
    pub fn loops_at(&self, at: P) -> impl Iterator<Item = LoopId> {
        let innermost = self.block_at(at).and_then(|block| self.blocks[block].innermost_loop);
        std::iter::successors(innermost, |&inner| self.loops[inner].parent)
    }

    /// How many loops are around each block.
    pub fn loop_depths(&self) -> IndexVec<BlockId, u32> {
        let mut depths = index_vec![0; self.loops.len()];
        for (index, inner) in self.loops.iter_enumerated().rev() {
            depths[index] = 1 + inner.parent.map_or(0, |outer| depths[outer]);
        }
        self.blocks.iter().map(|block| block.innermost_loop.map_or(0, |it| depths[it])).collect()
    }

    /// The blocks of a loop and of those inside it, in order.
    pub fn blocks_in(&self, outer: LoopId) -> Vec<BlockId> {
        let (mut blocks, mut pending) = (Vec::new(), vec![outer]);
        while let Some(index) = pending.pop() {
            blocks.extend(&self.loops[index].own_blocks);
            pending.extend(&self.loops[index].children);
        }
        blocks.sort_unstable();
        blocks
    }
}

#[cfg(test)]
mod tests;
