//! The body of one loop: what decides its exit, and what stays the same from round to round.

use std::cmp::Reverse;
use std::collections::{BinaryHeap, HashMap, HashSet};

use pcmap_sass::flow::{BlockId, LoopId};
use pcmap_sass::{Decoded, Flow, Memory, Register};

use super::dataflow::{Scope, Slice, address_registers};
use super::probes::Rank;
use super::{Listing, Operation, Space, access_size};

/// Stores to shared memory in a loop that only passes a flag on to the rest of its block.
const MOST_RELAYS: usize = 2;

pub struct Body<'a> {
    pub listing: &'a Listing,
    pub header: BlockId,
    /// Sorted.
    pub blocks: Vec<BlockId>,
    /// The branches that can leave it.
    pub exits: Vec<&'a Decoded>,
}

/// What decides whether a loop is left.
pub struct ExitTest<'a> {
    /// Down to the loads.
    pub slice: Slice,
    pub branches: Vec<&'a Decoded>,
}

pub fn conditions(instruction: &Decoded) -> Vec<Register> {
    instruction.effects().conditions.iter().filter_map(|guard| guard.register()).collect()
}

impl<'a> Body<'a> {
    pub fn new(listing: &'a Listing, index: LoopId) -> Self {
        let blocks = listing.flow.blocks_in(index);
        let leaves = |&&block: &&BlockId| {
            let is_outside = |next: &BlockId| blocks.binary_search(next).is_err();
            let ends_thread = |last: &Decoded| matches!(last.flow(), Flow::Exit | Flow::Return);
            listing.flow.blocks[block].successors.iter().any(is_outside)
                || listing.instructions_of(block).last().is_some_and(ends_thread)
        };
        let exits = blocks
            .iter()
            .filter(leaves)
            .filter_map(|&block| listing.instructions_of(block).last())
            .collect();
        Self { listing, header: listing.flow.loops[index].header, blocks, exits }
    }

    pub fn instructions(&self) -> impl Iterator<Item = &'a Decoded> {
        self.blocks.iter().flat_map(|&block| self.listing.instructions_of(block))
    }

    pub fn has_barrier(&self) -> bool {
        self.instructions().any(|instruction| {
            Operation::of(instruction) == Operation::Barrier
                || self.listing.callee(instruction).is_some_and(|callee| callee.has_barrier)
        })
    }

    pub fn members(&self, slice: &Slice) -> impl Iterator<Item = &'a Decoded> {
        slice.members.keys().filter_map(|&at| self.listing.at(at))
    }

    fn contains(&self, block: BlockId) -> bool {
        self.blocks.binary_search(&block).is_ok()
    }

    fn scope(&self) -> Scope<'_> {
        Scope { blocks: &self.blocks, header: self.header }
    }

    pub fn exit_test(&self) -> ExitTest<'a> {
        let mut test = ExitTest { slice: Slice::default(), branches: Vec::new() };
        self.explain(&mut test, self.exits.clone());
        // One thread polls, and tells the others through shared memory.
        let is_shared = |i: &&Decoded| Space::of(i) == Space::Shared;
        let stores = self.instructions().filter(|i| Operation::of(i) == Operation::Store);
        let relays: Vec<_> = stores.filter(is_shared).collect();
        let reads_shared =
            self.members(&test.slice).filter(is_shared).any(|i| Operation::of(i).reads_memory());
        if reads_shared && relays.len() <= MOST_RELAYS && self.has_barrier() {
            self.explain(&mut test, relays);
        }
        // What was read may be spilled before it is tested.
        let is_spill = |store: &&Decoded| {
            store.opcode() == Some("STL")
                && self
                    .members(&test.slice)
                    .any(|load| load.opcode() == Some("LDL") && overlaps(store, load))
        };
        let spills = self.instructions().filter(is_spill).collect();
        self.explain(&mut test, spills);
        test
    }

    /// Adds all that some branches or stores depend on.
    fn explain(&self, test: &mut ExitTest<'a>, mut pending: Vec<&'a Decoded>) {
        let listing = self.listing;
        let inputs = |instruction: &Decoded| {
            let is_read = Operation::of(instruction).reads_memory();
            let operands = if is_read { Vec::new() } else { listing.operands(instruction) };
            [operands, conditions(instruction)].concat()
        };
        let mut explained = HashSet::new();
        while let Some(user) = pending.pop() {
            if test.branches.contains(&user) {
                continue;
            }
            test.branches.push(user);
            let registers = if user.flow() == Flow::Next { inputs(user) } else { conditions(user) };
            listing.extend_slice(&mut test.slice, self.scope(), (user, registers), inputs);
            let involved = test.slice.members.keys().chain([&user.offset]);
            let mut blocks: Vec<BlockId> =
                involved.filter_map(|&at| listing.flow.block_at(at)).collect();
            // A block that some rounds skip also depends on the branches that lead to it.
            while let Some(block) = blocks.pop() {
                if explained.insert(block) && self.can_be_skipped(block) {
                    for &before in &listing.flow.blocks[block].predecessors {
                        pending.extend(self.branch_of(before));
                        blocks.push(before);
                    }
                }
            }
        }
    }

    pub fn branch_of(&self, block: BlockId) -> Option<&'a Decoded> {
        let last = self.listing.instructions_of(block).last();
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
            let block = &self.listing.flow.blocks[block];
            for &next in if is_forwards { &block.successors } else { &block.predecessors } {
                if self.contains(next) && is_open(next) && !distances.contains_key(&next) {
                    let distance = distance + self.listing.length_of(next);
                    distances.insert(next, distance);
                    pending.push((Reverse(distance), next));
                }
            }
        }
        distances
    }

    pub fn slice_of(&self, user: &Decoded, registers: Vec<Register>) -> Slice {
        let mut slice = Slice::default();
        let inputs = |instruction: &Decoded| self.listing.operands(instruction);
        self.listing.extend_slice(&mut slice, self.scope(), (user, registers), inputs);
        slice
    }

    /// Whether the registers take the same values in each round, unless another thread stores
    /// something. An inner loop may step through them.
    pub fn are_steady(&self, user: &Decoded, registers: Vec<Register>) -> bool {
        let slice = self.slice_of(user, registers);
        let is_steady = |member: &Decoded| match Operation::of(member) {
            Operation::Logic | Operation::Arithmetic => true,
            Operation::Sample => member.opcode() == Some("SHFL"),
            Operation::Load { .. } => !self.may_overwrite(member),
            Operation::Call => {
                self.listing.callee(member).is_some_and(|c| !c.does_work && c.probe.is_none())
            }
            _ => false,
        };
        !(slice.is_carried && slice.has_cycle()) && self.members(&slice).all(is_steady)
    }

    fn may_overwrite(&self, load: &Decoded) -> bool {
        // `-G` reaches the stack through registers that it reuses, and hands callees pointers to it.
        let is_on_stack =
            |i: &Decoded| Space::of(i) == Space::Global && self.listing.space_of(i) == Space::Local;
        let is_load_on_stack = is_on_stack(load);
        self.instructions().any(|other| match Operation::of(other) {
            Operation::Store if is_load_on_stack => is_on_stack(other),
            Operation::Store => Space::of(other) == Space::of(load) && overlaps(other, load),
            Operation::Call => {
                is_load_on_stack
                    && self.listing.callee(other).is_none_or(|callee| {
                        callee.does_work
                            || callee.probe.is_some_and(|probe| probe.rank == Rank::Attempt)
                    })
            }
            _ => false,
        })
    }

    pub fn has_steady_address(&self, instruction: &Decoded) -> bool {
        self.are_steady(instruction, address_registers(instruction))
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

impl Listing {
    /// A block's instructions, without the moves that fill unoptimized code.
    fn length_of(&self, block: BlockId) -> usize {
        self.instructions_of(block).iter().filter(|i| i.opcode() != Some("MOV")).count()
    }
}
