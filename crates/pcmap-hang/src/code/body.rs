//! The body of one loop: what decides its exit, and what stays the same from round to round.

use std::cmp::Reverse;
use std::collections::{BinaryHeap, HashMap, HashSet};

use pcmap_sass::flow::{BlockId, LoopId};
use pcmap_sass::{Decoded, Flow, Memory, Register, Space};

use super::operations::{Operation, access_size, address_registers, conditions, likely_space};
use super::probes::ReadKind;
use super::section::Section;
use super::slices::Slice;
use crate::report::Wait;

/// Instructions in a loop that is still examined. The analysis is quadratic in them.
const LARGEST_LOOP: usize = 2048;
/// Stores to shared memory in a loop that only passes a flag on to the rest of its block.
const MOST_RELAYS: usize = 2;

pub struct Body<'a> {
    pub section: &'a Section,
    pub header: BlockId,
    /// Sorted.
    pub blocks: Vec<BlockId>,
    /// The branches that can leave it.
    pub exits: Vec<&'a Decoded>,
}

/// What decides whether a loop is left.
pub struct ExitTest<'a> {
    /// It ends at the loads, and leaves out their addresses.
    pub slice: Slice,
    pub branches: Vec<&'a Decoded>,
}

impl<'a> Body<'a> {
    pub fn new(section: &'a Section, index: LoopId) -> Self {
        let blocks = section.flow.blocks_in(index);
        let leaves = |&&block: &&BlockId| {
            let is_outside = |next: &BlockId| blocks.binary_search(next).is_err();
            let ends_thread = |last: &Decoded| matches!(last.flow(), Flow::Exit | Flow::Return);
            section.flow.blocks[block].successors.iter().any(is_outside)
                || section.instructions_of(block).last().is_some_and(ends_thread)
        };
        let exits = blocks
            .iter()
            .filter(leaves)
            .filter_map(|&block| section.instructions_of(block).last())
            .collect();
        Self { section, header: section.flow.loops[index].header, blocks, exits }
    }

    pub fn instructions(&self) -> impl Iterator<Item = &'a Decoded> {
        self.blocks.iter().flat_map(|&block| self.section.instructions_of(block))
    }

    pub fn is_small(&self) -> bool {
        self.instructions().nth(LARGEST_LOOP).is_none()
    }

    pub fn has_barrier(&self) -> bool {
        self.instructions().any(|instruction| {
            Operation::of(instruction) == Operation::Wait(Wait::Barrier)
                || self.section.callee(instruction).is_some_and(|callee| callee.has_barrier)
        })
    }

    pub fn members(&self, slice: &Slice) -> impl Iterator<Item = &'a Decoded> {
        slice.members.nodes().filter_map(|at| self.section.at(at))
    }

    fn contains(&self, block: BlockId) -> bool {
        self.blocks.binary_search(&block).is_ok()
    }

    pub fn exit_test(&self) -> ExitTest<'a> {
        let mut test = ExitTest { slice: Slice::default(), branches: Vec::new() };
        self.add_dependencies(&mut test, self.exits.clone());
        // One thread polls, and tells the others through shared memory.
        let is_shared = |i: &&Decoded| likely_space(i) == Space::Shared;
        let stores = || self.instructions().filter(|i| Operation::of(i) == Operation::Store);
        let relays: Vec<_> = stores().filter(is_shared).collect();
        let reads_shared =
            self.members(&test.slice).filter(is_shared).any(|i| Operation::of(i).reads_memory());
        if reads_shared && relays.len() <= MOST_RELAYS && self.has_barrier() {
            self.add_dependencies(&mut test, relays);
        }
        // What was read may be spilled before it is tested.
        let is_local = |i: &&Decoded| likely_space(i) == Space::Local;
        let is_tested = |store: &&Decoded| {
            self.members(&test.slice).filter(is_local).any(|load| overlaps(store, load))
        };
        let spills = stores().filter(is_local).filter(is_tested).collect();
        self.add_dependencies(&mut test, spills);
        test
    }

    /// Adds all that some branches or stores depend on.
    fn add_dependencies(&self, test: &mut ExitTest<'a>, mut pending: Vec<&'a Decoded>) {
        let section = self.section;
        let inputs = |instruction: &Decoded| {
            let is_read = Operation::of(instruction).reads_memory();
            let operands = if is_read { Vec::new() } else { section.operands(instruction) };
            [operands, conditions(instruction)].concat()
        };
        let mut visited = HashSet::new();
        while let Some(user) = pending.pop() {
            if test.branches.contains(&user) {
                continue;
            }
            test.branches.push(user);
            let registers = if user.flow() == Flow::Next { inputs(user) } else { conditions(user) };
            test.slice.extend(section, (self.header, &self.blocks), (user, registers), inputs);
            let involved = test.slice.members.nodes().chain([user.offset]);
            let mut blocks: Vec<BlockId> =
                involved.filter_map(|at| section.flow.block_at(at)).collect();
            // A block that some rounds skip also depends on the branches that lead to it.
            while let Some(block) = blocks.pop() {
                if visited.insert(block) && self.can_be_skipped(block) {
                    for &before in &section.flow.blocks[block].predecessors {
                        pending.extend(self.branch_of(before));
                        blocks.push(before);
                    }
                }
            }
        }
    }

    pub fn branch_of(&self, block: BlockId) -> Option<&'a Decoded> {
        let last = self.section.instructions_of(block).last();
        last.filter(|last| last.flow() != Flow::Next && last.effects().is_conditional())
    }

    fn can_be_skipped(&self, block: BlockId) -> bool {
        self.contains(block)
            && block != self.header
            && self.distances(self.header, true, |other| other != block).contains_key(&self.header)
    }

    /// The instructions on the shortest path of one step or more from `start` to each block.
    pub fn distances(
        &self,
        start: BlockId,
        is_forwards: bool,
        is_open: impl Fn(BlockId) -> bool,
    ) -> HashMap<BlockId, usize> {
        let mut distances = HashMap::new();
        let mut pending = BinaryHeap::from([(Reverse(0), start)]);
        while let Some((Reverse(distance), block)) = pending.pop() {
            let block = &self.section.flow.blocks[block];
            for &next in if is_forwards { &block.successors } else { &block.predecessors } {
                if self.contains(next) && is_open(next) && !distances.contains_key(&next) {
                    let distance = distance + length(self.section.instructions_of(next));
                    distances.insert(next, distance);
                    pending.push((Reverse(distance), next));
                }
            }
        }
        distances
    }

    pub fn slice_of(&self, user: &Decoded, registers: Vec<Register>) -> Slice {
        let mut slice = Slice::default();
        let inputs = |instruction: &Decoded| self.section.operands(instruction);
        slice.extend(self.section, (self.header, &self.blocks), (user, registers), inputs);
        slice
    }

    /// Whether the registers take the same values in each round, unless another thread stores
    /// something. An inner loop may step through them.
    pub fn are_invariant(&self, user: &Decoded, registers: Vec<Register>) -> bool {
        let slice = self.slice_of(user, registers);
        let is_invariant = |member: &Decoded| match Operation::of(member) {
            Operation::Integer | Operation::Math => true,
            Operation::Sample => member.is_shuffle(),
            Operation::Load { .. } => !self.may_overwrite(member),
            Operation::Call => {
                self.section.callee(member).is_some_and(|c| !c.does_work && c.probe.is_none())
            }
            _ => false,
        };
        !(slice.is_carried && slice.has_cycle()) && self.members(&slice).all(is_invariant)
    }

    fn may_overwrite(&self, load: &Decoded) -> bool {
        // `-G` reaches the stack through registers that it reuses, and hands callees pointers to it.
        let is_on_stack = |i: &Decoded| {
            likely_space(i) == Space::Global && self.section.space_of(i) == Space::Local
        };
        let is_load_on_stack = is_on_stack(load);
        self.instructions().any(|other| match Operation::of(other) {
            Operation::Store if is_load_on_stack => is_on_stack(other),
            Operation::Store => likely_space(other) == likely_space(load) && overlaps(other, load),
            Operation::Call => {
                is_load_on_stack
                    && self.section.callee(other).is_none_or(|callee| {
                        callee.does_work
                            || callee.probe.is_some_and(|probe| probe.kind == ReadKind::Atomic)
                    })
            }
            _ => false,
        })
    }

    pub fn has_invariant_address(&self, instruction: &Decoded) -> bool {
        self.are_invariant(instruction, address_registers(instruction))
    }
}

/// Whether two accesses through the same registers touch the same bytes.
fn overlaps(store: &Decoded, load: &Decoded) -> bool {
    let Some((stored, loaded)) = store.effects().memory().zip(load.effects().memory()) else {
        return false;
    };
    let (start, read) = (i64::from(stored.offset), i64::from(loaded.offset));
    Memory { offset: loaded.offset, ..stored } == loaded
        && start < read + access_size(load) as i64
        && read < start + access_size(store) as i64
}

/// A block's instructions, without the moves that fill unoptimized code.
fn length(block: &[Decoded]) -> usize {
    block.iter().filter(|instruction| !instruction.is_move()).count()
}
