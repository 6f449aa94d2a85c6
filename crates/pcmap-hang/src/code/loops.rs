//! Tells a loop that waits from one that works.
//!
//! A loop waits if its exit depends on reading the same addresses again and again, and it can go
//! round without doing anything else. Neither `volatile` nor `YIELD` decides: some waits have
//! neither, and some work has both.

use std::collections::BTreeSet;

use pcmap_core::Offset;
use pcmap_sass::flow::{BlockId, LoopId};
use pcmap_sass::{Decoded, Register};

use super::body::{Body, ExitTest, conditions};
use super::dataflow::address_registers;
use super::probes::{Probe, Rank};
use super::{Listing, Operation, Space};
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
    pub probe: Probe,
    pub anchor: Offset,
    /// Those that a waiting thread passes, sorted. The rest run once it has what it waited for.
    pub blocks: Vec<BlockId>,
    pub does_nothing_else: bool,
}

pub fn classify(listing: &Listing, index: LoopId) -> LoopKind {
    let body = Body::new(listing, index);
    if body.instructions().count() > LARGEST_LOOP {
        return LoopKind::Working;
    }
    let test = body.exit_test();
    match body.spin(index, &test) {
        Some(spin) => LoopKind::Spin(spin),
        None => body.endlessness(&test).map_or(LoopKind::Working, LoopKind::Endless),
    }
}

impl ExitTest<'_> {
    fn depends_on(&self, instruction: &Decoded) -> bool {
        self.slice.members.contains_key(&instruction.offset)
    }
}

impl Body<'_> {
    /// The wait that this instruction makes if it is repeated.
    fn wait_of(&self, instruction: &Decoded, test: &ExitTest<'_>) -> Option<Probe> {
        let listing = self.listing;
        let dedicated = |wait| Some(Probe::new(Rank::Dedicated, wait, Space::Shared));
        match Operation::of(instruction) {
            Operation::RaiseRegisters(_) => dedicated(Wait::RegisterPool),
            _ if !test.depends_on(instruction) => None,
            Operation::AllocateTensorMemory => dedicated(Wait::TensorMemory),
            Operation::Load { .. } => match listing.space_of(instruction) {
                Space::Local => None,
                _ if !self.has_steady_address(instruction) => None,
                _ if self.tests_a_phase(instruction, test) => dedicated(Wait::Mbarrier),
                space => listing.probe(instruction, None).or(Some(Probe::new(
                    Rank::Plain,
                    Wait::Poll,
                    space,
                ))),
            },
            _ => {
                let probe = listing.probe(instruction, listing.callee(instruction))?;
                let is_repeated = self.are_steady(instruction, listing.operands(instruction));
                let is_update = probe.wait == Wait::None
                    || probe.wait == Wait::Lock && self.is_fed_afresh(instruction);
                (is_repeated && !is_update).then_some(probe)
            }
        }
    }

    /// Fed by a fresh load, an atomic is an update that retries, as for a floating-point maximum.
    fn is_fed_afresh(&self, atomic: &Decoded) -> bool {
        let mut address = address_registers(atomic);
        if Operation::of(atomic) == Operation::Call {
            address = vec![Register::General(4), Register::General(5)];
        }
        let mut data = self.listing.operands(atomic);
        data.retain(|register| {
            matches!(register, Register::General(_)) && !address.contains(register)
        });
        let is_fresh = |i: &Decoded| {
            Operation::of(i).reads_memory() && self.listing.space_of(i) != Space::Local
        };
        self.members(&self.slice_of(atomic, data)).any(is_fresh)
    }

    /// Before sm_90 an mbarrier wait is a plain load, and a mask of the top bit against a parity.
    fn tests_a_phase(&self, load: &Decoded, test: &ExitTest<'_>) -> bool {
        const MASKED_XOR: u64 = 0x48;
        let table_of = |user: &Decoded| user.instruction()?.operands.iter().nth_back(1)?.integer();
        let masks_it = |user: &Decoded| {
            user.opcode() == Some("LOP3")
                && user.immediate() == Some(1 << 31)
                && table_of(user) == Some(MASKED_XOR)
                && test.slice.members[&user.offset].contains(&load.offset)
        };
        // A grid's barrier flips a top bit too, but reads it with a wider scope.
        let is_shared =
            load.effects().strength().is_none_or(|strength| strength <= pcmap_sass::Strength::Sm);
        (80..90).contains(&self.listing.arch)
            && load.opcode() != Some("LDG")
            && is_shared
            && self.members(&test.slice).any(masks_it)
    }

    fn is_work(&self, instruction: &Decoded, test: &ExitTest<'_>) -> bool {
        let is_guarded = instruction.guard().is_some();
        let is_on_stack = || self.listing.space_of(instruction) == Space::Local;
        match Operation::of(instruction) {
            Operation::Arithmetic => !test.depends_on(instruction),
            Operation::Load { .. } => !self.has_steady_address(instruction),
            // A wait may spill a register, pass a flag on, or note that it has given up.
            Operation::Store => {
                let is_relay = test.branches.contains(&instruction);
                let is_aside = is_guarded && !self.has_barrier() || is_relay || is_on_stack();
                !(is_aside && self.has_steady_address(instruction))
            }
            Operation::Atomic(_) => self.wait_of(instruction, test).is_none(),
            Operation::Call => match self.listing.callee(instruction) {
                Some(callee) if !callee.does_work => {
                    let is_atomic = callee.probe.is_some_and(|probe| probe.rank == Rank::Attempt);
                    is_atomic && self.wait_of(instruction, test).is_none()
                        || callee.computes && !test.depends_on(instruction)
                }
                _ => !is_guarded,
            },
            Operation::Other | Operation::LowerRegisters(_) => true,
            _ => false,
        }
    }

    /// A search that sets the flag which stops it is not waiting for anyone.
    fn ends_itself(&self, read: &Decoded) -> bool {
        let listing = self.listing;
        let origin = |i: &Decoded| listing.origin(i, *address_registers(i).first()?);
        let offset = |i: &Decoded| i.effects().memory().map(|memory| memory.offset);
        let is_same_place = |store: &&Decoded| {
            let is_same_base = match origin(read) {
                Some(base) => origin(store) == Some(base),
                None => {
                    store.effects().memory() == read.effects().memory()
                        && self.slice_of(read, address_registers(read)).members.is_empty()
                }
            };
            Operation::of(store) == Operation::Store
                && offset(store) == offset(read)
                && is_same_base
        };
        let follows_from_computing = |store: &Decoded| {
            let mut block = listing.flow.block_at(store.offset);
            let leading = std::iter::from_fn(|| {
                let &[before] = &listing.flow.blocks[block?].predecessors[..] else { return None };
                block = Some(before);
                Some(self.branch_of(before))
            });
            let decider = store.guard().map(|_| store).or_else(|| leading.take(8).flatten().next());
            decider.is_some_and(|decider| {
                let slice = self.slice_of(decider, conditions(decider));
                self.members(&slice)
                    .all(|i| matches!(Operation::of(i), Operation::Logic | Operation::Arithmetic))
            })
        };
        self.instructions().filter(is_same_place).any(follows_from_computing)
    }

    fn spin(&self, index: LoopId, test: &ExitTest<'_>) -> Option<Spin> {
        let listing = self.listing;
        let reads = self.blocks.iter().flat_map(|&block| {
            let reads = listing.instructions_of(block).iter();
            reads.filter_map(move |read| Some((self.wait_of(read, test)?, read, block)))
        });
        let reads: Vec<_> = reads
            .filter(|(probe, read, _)| probe.wait != Wait::Poll || !self.ends_itself(read))
            .collect();
        if reads.is_empty() {
            return None;
        }
        let works =
            |&block: &BlockId| listing.instructions_of(block).iter().any(|i| self.is_work(i, test));
        let busy: BTreeSet<BlockId> = self.blocks.iter().copied().filter(works).collect();
        let is_idle = |block| !busy.contains(&block);
        let has_barrier = self.has_barrier();
        // An unmarked load may be a bound that the compiler could not hoist past a store or barrier.
        let stores = |i: &Decoded| {
            Operation::of(i) == Operation::Store && listing.space_of(i) != Space::Local
        };
        let is_bare = busy.is_empty()
            && !has_barrier
            && !self.instructions().any(|i| stores(i) && i.guard().is_none());
        // ptxas has a loop over a `volatile` give way, which is all that marks one in shared memory.
        let gives_way =
            self.instructions().any(|i| matches!(i.opcode(), Some("YIELD" | "NANOSLEEP")));
        let behind_header = self.distances(self.header, false, is_idle);
        let from_header = self.distances(self.header, true, is_idle);
        // Of several reads, the one on the shortest round is awaited. The others check for an abort.
        let candidates = reads.into_iter().filter_map(|(probe, read, block)| {
            let is_inner = listing.flow.blocks[block].innermost_loop != Some(index);
            let is_sound = match probe.rank {
                _ if (is_inner || has_barrier) && !busy.is_empty() => false,
                // Compared with a counter, it is a bound that an unoptimized build reads again.
                Rank::Plain => {
                    is_bare
                        && !is_inner
                        && !self.is_bound(read, test)
                        && (gives_way || !test.slice.is_carried)
                }
                _ => true,
            };
            let back = if block == self.header { 0 } else { *behind_header.get(&block)? };
            let round = from_header.get(&block)? + back;
            // NCCL has both reads, each under its own guard. The ordinary one is the usual one.
            let is_multicast = read.opcode() == Some("LDGMC");
            let order = (
                is_inner,
                probe.rank.min(Rank::Strong),
                round,
                probe.rank,
                is_multicast,
                read.offset,
            );
            (is_sound && round <= LONGEST_ROUND).then_some((order, probe, read.offset))
        });
        let (_, probe, anchor) = candidates.min_by_key(|&(order, ..)| order)?;
        from_header.contains_key(&self.header).then_some(())?;
        let mut blocks: Vec<BlockId> =
            from_header.into_keys().filter(|block| behind_header.contains_key(block)).collect();
        blocks.sort_unstable();
        Some(Spin { probe, anchor, blocks, does_nothing_else: busy.is_empty() })
    }

    /// Whether the comparison that takes this load also takes a value that feeds on itself.
    fn is_bound(&self, load: &Decoded, test: &ExitTest<'_>) -> bool {
        let mut comparisons = self.members(&test.slice).filter(|i| i.opcode() == Some("ISETP"));
        comparisons.any(|comparison| {
            let mut numbers = self.listing.operands(comparison);
            numbers.retain(|register| !register.is_predicate());
            let slice = self.slice_of(comparison, numbers);
            slice.members.contains_key(&load.offset) && slice.has_cycle()
        })
    }

    fn endlessness(&self, test: &ExitTest<'_>) -> Option<Certainty> {
        use Operation::{
            Arithmetic, Barrier, Control, Load, Logic, Reconverge, Sample, Store, WarpSync,
        };
        // The decoder may not know all that any other instruction writes, or where it leads.
        let is_understood = |instruction: &Decoded| {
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
            let listens = |i: &Decoded| self.listing.probe(i, None).is_some();
            return (!self.instructions().any(listens)).then_some(Certainty::Proved);
        }
        let is_pure = |i: &Decoded| matches!(Operation::of(i), Logic | Arithmetic);
        let tests_predicates =
            |branch: &&Decoded| !branch.effects().depends_on_warp && !conditions(branch).is_empty();
        let is_fixed = !test.slice.is_carried
            && self.members(&test.slice).all(is_pure)
            && test.branches.iter().all(tests_predicates);
        // A thread may yet be on its first and only round.
        is_fixed.then_some(Certainty::Likely)
    }
}
