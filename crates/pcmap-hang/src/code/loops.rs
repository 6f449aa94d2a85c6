//! Tells a loop that waits from one that works.
//!
//! A loop waits if its exit depends on reading one fixed address again and again, and it can go
//! round without doing anything else. Neither `volatile` nor `YIELD` decides: some waits have
//! neither, and some work has both.

use std::cmp::Reverse;
use std::collections::{BTreeSet, BinaryHeap, HashMap, HashSet};

use pcmap_core::Offset;
use pcmap_core::sass::{Flow, Instruction, Register};

use super::dataflow::{Origin, Slice, address_registers};
use super::operations::Atomic;
use super::{Code, Operation, Space};
use crate::report::{Certainty, Wait};

/// Instructions in a loop that is still examined. The analysis is quadratic in them.
const LARGEST_LOOP: usize = 2048;
/// Instructions in one round of a wait. A longer round computes something.
const LONGEST_ROUND: usize = 160;

#[derive(Debug)]
pub enum LoopKind {
    Spin(Spin),
    /// Nothing in it can change its exit test.
    Endless(Certainty),
    Working,
}

#[derive(Debug)]
pub struct Spin {
    pub wait: Wait,
    pub anchor: Offset,
    /// Those that a waiting thread passes, sorted. The rest run once it has what it waited for.
    pub blocks: Vec<usize>,
    pub does_nothing_else: bool,
}

struct Body<'a> {
    code: &'a Code,
    header: usize,
    /// Sorted.
    blocks: Vec<usize>,
    /// The branches that can leave it.
    exits: Vec<&'a Instruction>,
}

pub fn classify(code: &Code, index: usize) -> LoopKind {
    let blocks = code.flow.blocks_in(index);
    if blocks.iter().map(|&block| code.instructions_of(block).len()).sum::<usize>() > LARGEST_LOOP {
        return LoopKind::Working;
    }
    let leaves = |&&block: &&usize| {
        let is_outside = |next: &usize| blocks.binary_search(next).is_err();
        let ends_thread = |last: &Instruction| matches!(last.flow(), Flow::Exit | Flow::Return);
        code.flow.blocks[block].successors.iter().any(is_outside)
            || code.instructions_of(block).last().is_some_and(ends_thread)
    };
    let exits =
        blocks.iter().filter(leaves).filter_map(|&b| code.instructions_of(b).last()).collect();
    let body = Body { code, header: code.flow.loops[index].header, blocks, exits };
    let (test, branches) = body.exit_test();
    match body.spin(&code.flow.loops[index].own_blocks, &test) {
        Some(spin) => LoopKind::Spin(spin),
        None => body.endlessness(&test, &branches).map_or(LoopKind::Working, LoopKind::Endless),
    }
}

fn conditions(instruction: &Instruction) -> Vec<Register> {
    instruction.conditions().filter_map(|guard| guard.register()).collect()
}

impl<'a> Body<'a> {
    fn instructions(&self) -> impl Iterator<Item = &'a Instruction> {
        self.blocks.iter().flat_map(|&block| self.code.instructions_of(block))
    }

    fn members(&self, slice: &Slice) -> impl Iterator<Item = &'a Instruction> {
        slice.members.keys().filter_map(|&at| self.code.at(at))
    }

    fn contains(&self, block: usize) -> bool {
        self.blocks.binary_search(&block).is_ok()
    }

    /// What decides whether the loop is left, down to the loads, and the branches that take part.
    fn exit_test(&self) -> (Slice, Vec<&'a Instruction>) {
        let inputs = |instruction: &Instruction| {
            let is_read = Operation::of(instruction).reads_memory();
            let operands = instruction.reads().iter().filter(|_| !is_read);
            operands.chain(conditions(instruction)).collect()
        };
        let mut test = Slice::default();
        let mut branches: Vec<&Instruction> = Vec::new();
        let mut pending = self.exits.clone();
        let mut explained = HashSet::new();
        while let Some(branch) = pending.pop() {
            if branches.contains(&branch) {
                continue;
            }
            branches.push(branch);
            self.code.extend_slice(&mut test, &self.blocks, (branch, conditions(branch)), inputs);
            let involved = test.members.keys().chain([&branch.offset]);
            let mut blocks: Vec<usize> =
                involved.filter_map(|&at| self.code.flow.block_at(at)).collect();
            // A block that some rounds skip also depends on the branches that lead to it.
            while let Some(block) = blocks.pop() {
                if explained.insert(block) && self.can_be_skipped(block) {
                    for &before in &self.code.flow.blocks[block].predecessors {
                        let last = self.code.instructions_of(before).last();
                        pending.extend(
                            last.filter(|last| last.flow() != Flow::Next && last.is_conditional()),
                        );
                        blocks.push(before);
                    }
                }
            }
        }
        (test, branches)
    }

    fn can_be_skipped(&self, block: usize) -> bool {
        self.contains(block)
            && block != self.header
            && self.distances(self.header, true, |other| other != block).contains_key(&self.header)
    }

    /// The instructions on the shortest path of one step or more from `start` to each block.
    fn distances(
        &self,
        start: usize,
        is_forwards: bool,
        is_open: impl Fn(usize) -> bool,
    ) -> HashMap<usize, usize> {
        let mut distances = HashMap::new();
        let mut pending = BinaryHeap::from([(Reverse(0), start)]);
        while let Some((Reverse(distance), block)) = pending.pop() {
            let block = &self.code.flow.blocks[block];
            for &next in if is_forwards { &block.successors } else { &block.predecessors } {
                if self.contains(next) && is_open(next) && !distances.contains_key(&next) {
                    let distance = distance + self.code.instructions_of(next).len();
                    distances.insert(next, distance);
                    pending.push((Reverse(distance), next));
                }
            }
        }
        distances
    }

    fn slice_of(&self, user: &Instruction, registers: Vec<Register>) -> Slice {
        let mut slice = Slice::default();
        let inputs = |instruction: &Instruction| instruction.reads().iter().collect();
        self.code.extend_slice(&mut slice, &self.blocks, (user, registers), inputs);
        slice
    }

    /// Whether the registers are the same in each round, unless another thread stores something.
    fn are_steady(&self, user: &Instruction, registers: Vec<Register>) -> bool {
        let slice = self.slice_of(user, registers);
        let is_steady = |member: &Instruction| match Operation::of(member) {
            Operation::Logic | Operation::Arithmetic => true,
            Operation::Sample => member.opcode() == Some("SHFL"),
            Operation::Load { .. } => !self.instructions().any(|other| {
                Operation::of(other) == Operation::Store && other.memory() == member.memory()
            }),
            _ => false,
        };
        !slice.has_cycle() && self.members(&slice).all(is_steady)
    }

    fn has_steady_address(&self, instruction: &Instruction) -> bool {
        self.are_steady(instruction, address_registers(instruction))
    }

    /// The wait that this instruction makes if it is repeated, and how telling it is: 0 is most.
    fn wait_of(&self, instruction: &Instruction, test: &Slice) -> Option<(u8, Wait)> {
        let is_tested = test.members.contains_key(&instruction.offset);
        let operands = || instruction.reads().iter().collect();
        match Operation::of(instruction) {
            Operation::RaiseRegisters(_) => Some((0, Wait::RegisterPool)),
            _ if !is_tested => None,
            Operation::AllocateTensorMemory => Some((0, Wait::TensorMemory)),
            Operation::MbarrierWait => {
                self.are_steady(instruction, operands()).then_some((0, Wait::Mbarrier))
            }
            Operation::Atomic(atomic) if self.are_steady(instruction, operands()) => {
                self.wait_of_atomic(instruction, atomic)
            }
            Operation::Load { is_strong } if self.has_steady_address(instruction) => {
                match Space::of(instruction) {
                    Space::Local => None,
                    _ if self.tests_a_phase(instruction, test) => Some((0, Wait::Mbarrier)),
                    _ => Some((if is_strong { 2 } else { 3 }, Wait::Poll)),
                }
            }
            _ => None,
        }
    }

    fn wait_of_atomic(&self, instruction: &Instruction, atomic: Atomic) -> Option<(u8, Wait)> {
        let address = address_registers(instruction);
        let data = instruction.reads().iter().filter(|r| matches!(r, Register::General(_)));
        let data = self.slice_of(instruction, data.filter(|r| !address.contains(r)).collect());
        // Fed by a fresh load, it is an update that retries, as for a floating-point atomic.
        let is_fresh =
            |m: &Instruction| Operation::of(m).reads_memory() && Space::of(m) != Space::Local;
        if self.members(&data).any(is_fresh) {
            return None;
        }
        let operand = self.code.operand_origin(instruction, 32);
        let changes_nothing = match atomic {
            Atomic::Accumulate | Atomic::Or => operand == Some(Origin::Immediate(0)),
            Atomic::And => operand == Some(Origin::Immediate(u32::MAX)),
            Atomic::CompareAndSwap => {
                operand.is_some() && operand == self.code.operand_origin(instruction, 64)
            }
            Atomic::Bound => true,
            Atomic::Exchange | Atomic::Other => false,
        };
        if changes_nothing {
            Some((2, Wait::Poll))
        } else {
            atomic.suits_a_lock().then_some((1, Wait::Lock))
        }
    }

    /// Before sm_90 an mbarrier wait is a plain load, and a mask of the top bit against a parity.
    fn tests_a_phase(&self, load: &Instruction, test: &Slice) -> bool {
        const MASKED_XOR: u64 = 0x48;
        let masks_it = |user: &Instruction| {
            user.opcode() == Some("LOP3")
                && user.immediate() == Some(1 << 31)
                && user.bits(72, 8) == MASKED_XOR
                && test.members[&user.offset].contains(&load.offset)
        };
        (80..90).contains(&self.code.function().arch().number())
            && load.opcode() != Some("LDG")
            && self.members(test).any(masks_it)
    }

    fn is_work(&self, instruction: &Instruction, test: &Slice) -> bool {
        let is_guarded = instruction.guard().is_some();
        match Operation::of(instruction) {
            Operation::Arithmetic => !test.members.contains_key(&instruction.offset),
            Operation::Load { .. } => !self.has_steady_address(instruction),
            // A wait may spill a register, or note that it has given up.
            Operation::Store => {
                let is_aside = is_guarded || Space::of(instruction) == Space::Local;
                !(is_aside && self.has_steady_address(instruction))
            }
            Operation::Atomic(_) => self.wait_of(instruction, test).is_none(),
            Operation::Call => !is_guarded,
            Operation::Other | Operation::LowerRegisters(_) => true,
            _ => false,
        }
    }

    fn spin(&self, own_blocks: &[usize], test: &Slice) -> Option<Spin> {
        let reads = own_blocks.iter().flat_map(|&block| {
            let waits = self.code.instructions_of(block).iter();
            waits.filter_map(move |read| Some((self.wait_of(read, test)?, read.offset, block)))
        });
        let reads: Vec<_> = reads.collect();
        if reads.is_empty() {
            return None;
        }
        let works =
            |&block: &usize| self.code.instructions_of(block).iter().any(|i| self.is_work(i, test));
        let busy: BTreeSet<usize> = self.blocks.iter().copied().filter(works).collect();
        let is_idle = |block| !busy.contains(&block);
        // An unmarked load may be a bound that the compiler could not hoist past a store or barrier.
        let is_bare = busy.is_empty()
            && !self.instructions().any(|i| {
                Operation::of(i) == Operation::Barrier || {
                    Operation::of(i) == Operation::Store
                        && Space::of(i) != Space::Local
                        && i.guard().is_none()
                }
            });
        // Of several reads, the one on the shortest round is awaited. The others check for an abort.
        let candidates = reads.into_iter().filter_map(|((rank, wait), anchor, block)| {
            let round = *self.distances(block, true, is_idle).get(&block)?;
            (round <= LONGEST_ROUND && (rank < 3 || is_bare)).then_some((
                rank.min(2),
                round,
                rank,
                anchor,
                wait,
                block,
            ))
        });
        let (.., anchor, wait, block) = candidates.min()?;
        let behind = self.distances(block, false, is_idle);
        let mut blocks: Vec<usize> = self.distances(block, true, is_idle).into_keys().collect();
        blocks.retain(|block| behind.contains_key(block));
        blocks.sort_unstable();
        Some(Spin { wait, anchor, blocks, does_nothing_else: busy.is_empty() })
    }

    fn endlessness(&self, test: &Slice, branches: &[&Instruction]) -> Option<Certainty> {
        // The decoder may not know all that any other instruction writes, or where it leads.
        let is_understood = |instruction: &Instruction| {
            use Operation::{
                Arithmetic, Barrier, Control, Load, Logic, Reconverge, Sample, Store, WarpSync,
            };
            matches!(
                Operation::of(instruction),
                Logic
                    | Arithmetic
                    | Control
                    | Sample
                    | Load { .. }
                    | Store
                    | Barrier
                    | WarpSync
                    | Reconverge
            )
        };
        if !self.instructions().all(is_understood) {
            return None;
        }
        if self.exits.is_empty() {
            // One that keeps looking at shared state is a server, which may be meant never to end.
            let listens = |i: &Instruction| match Operation::of(i) {
                Operation::Load { is_strong } => is_strong || Space::of(i) == Space::Shared,
                _ => false,
            };
            return (!self.instructions().any(listens)).then_some(Certainty::Proved);
        }
        let is_pure =
            |i: &Instruction| matches!(Operation::of(i), Operation::Logic | Operation::Arithmetic);
        // `BRA.DIV` looks at the warp, and not at a predicate.
        let tests_predicates = |branch: &&Instruction| {
            let looks_at_warp = branch.opcode() == Some("BRA") && branch.bits(33, 1) == 1;
            !looks_at_warp && !conditions(branch).is_empty()
        };
        let is_fixed = !test.is_carried
            && self.members(test).all(is_pure)
            && branches.iter().all(tests_predicates);
        // A thread may yet be on its first and only round.
        is_fixed.then_some(Certainty::Likely)
    }
}
