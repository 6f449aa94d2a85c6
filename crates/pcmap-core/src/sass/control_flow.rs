//! Basic blocks and the edges between them.

use std::collections::{HashMap, HashSet};
use std::ops::Range;

use super::instruction::{Flow, Instruction, SIZE, decode_all};
use super::loops::{self, Loop};
use crate::Offset;
use crate::function::Function;

/// The control-flow graph of one section, its routines included. Empty before sm_70.
///
/// A call's successor is the instruction that it returns to, so each routine is a graph of its
/// own and no loop runs through a return.
#[derive(Clone, Debug, Default)]
pub struct ControlFlow {
    /// By offset. Every instruction is in one.
    pub blocks: Vec<Block>,
    /// Each loop comes before those around it.
    pub loops: Vec<Loop>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Block {
    pub range: Range<Offset>,
    /// Indexes of blocks, with the fall-through first.
    pub successors: Vec<usize>,
    pub predecessors: Vec<usize>,
    /// The block that its last instruction calls, if that is in this section.
    pub callee: Option<usize>,
    /// Whether a path leads here from the start of the section or of a routine.
    pub is_reachable: bool,
    /// An index into [`ControlFlow::loops`].
    pub innermost_loop: Option<usize>,
}

impl Block {
    pub fn offsets(&self) -> impl DoubleEndedIterator<Item = Offset> + use<> {
        (self.range.start.0 / SIZE..self.range.end.0 / SIZE).map(|index| Offset(index * SIZE))
    }

    pub fn last(&self) -> Offset {
        Offset(self.range.end.0 - SIZE)
    }
}

/// Where control may go after an instruction that ends a block.
struct Exits {
    after: Offset,
    targets: Vec<Offset>,
    callee: Option<Offset>,
}

impl ControlFlow {
    pub fn of(function: &Function) -> Self {
        let instructions: Vec<_> = decode_all(function.arch(), &function.code).collect();
        let end = Offset(instructions.len() as u64 * SIZE);
        let is_instruction = |offset: &Offset| *offset < end && offset.0.is_multiple_of(SIZE);
        let exits = exits(function, &instructions);

        let routines = function.routines.iter().map(|routine| routine.range.start);
        let callees = exits.iter().filter_map(|exit| exit.callee);
        let entries: Vec<_> =
            [Offset(0)].into_iter().chain(routines).chain(callees).filter(is_instruction).collect();
        let mut starts = entries.clone();
        starts.extend(exits.iter().flat_map(|exit| exit.targets.iter().chain([&exit.after])));
        starts.retain(is_instruction);
        starts.sort_unstable();
        starts.dedup();

        let ends = starts.iter().skip(1).chain([&end]);
        let blocks = starts.iter().zip(ends).map(|(&start, &end)| start..end);
        let mut blocks: Vec<_> = blocks.map(|range| Block { range, ..Block::default() }).collect();
        let block_at = |offset: &Offset| starts.binary_search(offset).ok();
        let mut exits = exits.iter().peekable();
        for index in 0..blocks.len() {
            let after = blocks[index].range.end;
            let exit = exits.next_if(|exit| exit.after == after);
            blocks[index].callee = exit.and_then(|exit| block_at(&exit.callee?));
            let targets = exit.map_or(std::slice::from_ref(&after), |exit| &exit.targets);
            for successor in targets.iter().filter_map(block_at) {
                if blocks[successor].predecessors.last() != Some(&index) {
                    blocks[successor].predecessors.push(index);
                    blocks[index].successors.push(successor);
                }
            }
        }
        let loops = loops::find(&mut blocks, entries.iter().filter_map(block_at));
        Self { blocks, loops }
    }

    /// The index of the block that holds `offset`.
    pub fn block_at(&self, offset: Offset) -> Option<usize> {
        let index = self.blocks.partition_point(|block| block.range.end <= offset);
        (index < self.blocks.len()).then_some(index)
    }

    pub fn is_reachable(&self, offset: Offset) -> bool {
        self.block_at(offset).is_some_and(|block| self.blocks[block].is_reachable)
    }

    /// The indexes of the loops around `offset`, innermost first.
    pub fn loops_at(&self, offset: Offset) -> impl Iterator<Item = usize> {
        let innermost = self.block_at(offset).and_then(|block| self.blocks[block].innermost_loop);
        std::iter::successors(innermost, |&inner| self.loops[inner].parent)
    }

    /// The blocks of a loop and of those inside it, by offset.
    pub fn blocks_in(&self, outer: usize) -> Vec<usize> {
        let (mut blocks, mut pending) = (Vec::new(), vec![outer]);
        while let Some(index) = pending.pop() {
            blocks.extend(&self.loops[index].own_blocks);
            pending.extend(&self.loops[index].children);
        }
        blocks.sort_unstable();
        blocks
    }
}

fn exits(function: &Function, instructions: &[Instruction]) -> Vec<Exits> {
    let tables: HashMap<_, _> =
        function.indirect_branches.iter().map(|(at, to)| (at, to)).collect();
    let immediates: HashSet<u32> = instructions
        .iter()
        .filter(|instruction| matches!(instruction.name(), "MOV" | "IMAD" | "UMOV"))
        .filter_map(Instruction::immediate)
        .collect();
    // ptxas also leaves long loops by `CALL.REL.NOINC`, with no return address set up.
    let is_true_call = |target: Offset, after: Offset| {
        target == Offset(0)
            || function.routine_at(target).is_some_and(|routine| routine.range.start == target)
            || immediates.contains(&(after.0 as u32))
    };
    let ends_block = |instruction: &&Instruction| {
        instruction.flow() != Flow::Next && !instruction.conditions().any(|test| test.is_never())
    };
    let exits_of = |instruction: &Instruction| {
        let after = Offset(instruction.offset.0 + SIZE);
        let mut exits = Exits { after, targets: Vec::new(), callee: None };
        if instruction.is_conditional() {
            exits.targets.push(after);
        }
        match (instruction.flow(), instruction.target()) {
            (Flow::Call, target) if target.is_none_or(|target| is_true_call(target, after)) => {
                exits.targets.push(after);
                exits.callee = target;
            }
            (Flow::Branch | Flow::Call, target) => exits.targets.extend(target),
            (Flow::IndirectBranch, _) => {
                exits
                    .targets
                    .extend(tables.get(&instruction.offset).copied().into_iter().flatten());
            }
            (Flow::Next | Flow::Return | Flow::Exit, _) => {}
        }
        exits
    };
    instructions.iter().filter(ends_block).map(exits_of).collect()
}
