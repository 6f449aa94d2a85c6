//! Tells a loop that waits from one that works.
//!
//! A loop waits if its exit depends on reading the same addresses again and again, and it can go
//! round without doing anything else. Neither `volatile` nor `YIELD` decides: some waits have
//! neither, and some work has both.

use std::collections::BTreeSet;

use pcmap_core::Offset;
use pcmap_sass::flow::{BlockId, LoopId};
use pcmap_sass::{
    Access, AccessKind, Atomic, Decoded, Flow, Register, Scalar, Space, Strength, Synchronization,
};

use super::body::{Body, ExitTest};
use super::operations::{Operation, address_registers, conditions, likely_space, space};
use super::probes::{Probe, ReadKind};
use super::section::Section;
use super::slices::Slice;
use crate::report::{Certainty, Wait};

/// Instructions in one round of a wait. A longer round computes something.
const LONGEST_ROUND: usize = 160;

#[derive(Debug)]
pub enum LoopKind {
    Spin(Spin),
    /// Nothing in it can change its exit test.
    Endless(Certainty),
    Working,
    /// It has an instruction that is not known, so it may wait or work.
    Unknown,
}

#[derive(Debug)]
pub struct Spin {
    pub probe: Probe,
    pub anchor: Offset,
    /// Those that a waiting thread passes, sorted. The rest run once it has what it waited for.
    pub blocks: Vec<BlockId>,
    /// The instructions among them that run only once the wait is over.
    pub predicated: Vec<Offset>,
    pub does_nothing_else: bool,
}

pub fn classify(section: &Section, index: LoopId) -> LoopKind {
    let body = Body::new(section, index);
    if !body.is_small() {
        return LoopKind::Working;
    }
    let test = body.exit_test();
    match body.spin(index, &test, Vec::new()).or_else(|| body.spin_around_work(index, &test)) {
        Some(spin) => LoopKind::Spin(spin),
        None if body.instructions().any(|it| it.flow() == Flow::Unknown) => LoopKind::Unknown,
        None => body.endlessness(&test).map_or(LoopKind::Working, LoopKind::Endless),
    }
}

impl Body<'_> {
    /// The wait that this instruction makes if it is repeated.
    fn wait_of(&self, instruction: &Decoded, test: &ExitTest<'_>) -> Option<Probe> {
        let section = self.section;
        let dedicated = |wait| Some(Probe::new(ReadKind::Dedicated, wait, Space::Shared));
        match Operation::of(instruction) {
            Operation::Wait(Wait::RegisterPool) => dedicated(Wait::RegisterPool),
            _ if !test.slice.contains(instruction) => None,
            Operation::Wait(Wait::TensorMemory) => dedicated(Wait::TensorMemory),
            Operation::Load { .. } => match section.space_of(instruction) {
                Space::Local => None,
                _ if !self.has_invariant_address(instruction) => None,
                _ if self.tests_a_phase(instruction, test) => dedicated(Wait::Mbarrier),
                space => section.probe(instruction, None).or(Some(Probe::new(
                    ReadKind::Plain,
                    Wait::Poll,
                    space,
                ))),
            },
            Operation::Atomic(_) if self.is_undone(instruction) => {
                Some(Probe::new(ReadKind::Strong, Wait::Poll, likely_space(instruction)))
            }
            _ => {
                let probe = section.probe(instruction, section.callee(instruction))?;
                let is_repeated = self.are_invariant(instruction, section.operands(instruction));
                let is_update = probe.wait == Wait::None
                    || probe.wait == Wait::Lock && self.takes_a_loaded_value(instruction);
                (is_repeated && !is_update).then_some(probe)
            }
        }
    }

    /// An atomic whose operand was loaded in the same loop is an update that retries, and no lock.
    fn takes_a_loaded_value(&self, atomic: &Decoded) -> bool {
        let mut address = address_registers(atomic);
        if Operation::of(atomic) == Operation::Call {
            address = vec![Register::General(4), Register::General(5)];
        }
        let mut data = self.section.operands(atomic);
        data.retain(|register| {
            matches!(register, Register::General(_)) && !address.contains(register)
        });
        let is_fresh = |i: &Decoded| {
            Operation::of(i).reads_memory() && self.section.space_of(i) != Space::Local
        };
        self.members(&self.slice_of(atomic, data)).any(is_fresh)
    }

    /// Before sm_90 an mbarrier wait is a plain load, and a comparison of its phase.
    fn tests_a_phase(&self, load: &Decoded, test: &ExitTest<'_>) -> bool {
        let compares_it = |user: &Decoded| {
            user.compares_phase() && test.slice.members.contains_edge(user.offset, load.offset)
        };
        // A grid's barrier flips a top bit too, but reads it with a wider scope.
        space(load) != Space::Global
            && load.effects().strength().is_none_or(|strength| strength <= Strength::Sm)
            && self.members(&test.slice).any(compares_it)
    }

    fn is_work(&self, instruction: &Decoded, test: &ExitTest<'_>) -> bool {
        let is_guarded = instruction.guard().is_some();
        let is_on_stack = || self.section.space_of(instruction) == Space::Local;
        match Operation::of(instruction) {
            Operation::Atomic(_) | Operation::Other if self.is_undone(instruction) => false,
            Operation::Math => !test.slice.contains(instruction),
            Operation::Load { .. } => !self.has_invariant_address(instruction),
            // A wait may spill a register, pass a flag on, or note that it has given up.
            Operation::Store => {
                let is_relay = test.branches.contains(&instruction);
                let is_aside = is_guarded && !self.has_barrier() || is_relay || is_on_stack();
                !(is_aside && self.has_invariant_address(instruction))
            }
            Operation::Atomic(_) => self.wait_of(instruction, test).is_none(),
            Operation::Call => match self.section.callee(instruction) {
                Some(callee) if !callee.does_work => {
                    let is_atomic =
                        callee.probe.is_some_and(|probe| probe.kind == ReadKind::Atomic);
                    is_atomic && self.wait_of(instruction, test).is_none()
                        || callee.computes && !test.slice.contains(instruction)
                }
                _ => !is_guarded,
            },
            Operation::Other => true,
            _ => false,
        }
    }

    /// A search that sets the flag which stops it is not waiting for anyone.
    fn ends_itself(&self, read: &Decoded) -> bool {
        let section = self.section;
        let is_same_address = |store: &&Decoded| {
            Operation::of(store) == Operation::Store && section.share_address(store, read)
        };
        let follows_from_computing = |store: &Decoded| {
            let mut block = section.flow.block_at(store.offset);
            let leading = std::iter::from_fn(|| {
                let &[before] = &section.flow.blocks[block?].predecessors[..] else { return None };
                block = Some(before);
                Some(self.branch_of(before))
            });
            let decider = store.guard().map(|_| store).or_else(|| leading.take(8).flatten().next());
            decider.is_some_and(|decider| {
                let slice = self.slice_of(decider, conditions(decider));
                self.members(&slice).all(|i| Operation::of(i).is_pure())
            })
        };
        self.instructions().filter(is_same_address).any(follows_from_computing)
    }

    /// A loop whose work is all predicated on a word that it polls goes round idle until that changes.
    fn spin_around_work<'b>(&'b self, index: LoopId, test: &ExitTest<'b>) -> Option<Spin> {
        let is_poll = |it: &Decoded| {
            let probe = self.section.probe(it, None);
            probe.is_some_and(|probe| probe.wait == Wait::Poll) && self.has_invariant_address(it)
        };
        self.instructions().find(|it| is_poll(it))?;
        let (mut predicated, mut guards) = (Vec::new(), Slice::default());
        for work in self.instructions().filter(|it| it.guard().is_some() && it.flow() == Flow::Next)
        {
            let slice = self.slice_of(work, conditions(work));
            if !slice.is_carried && self.members(&slice).any(is_poll) {
                predicated.push(work.offset);
                guards = slice;
            }
        }
        let test = ExitTest { slice: guards, branches: test.branches.clone() };
        (!predicated.is_empty()).then(|| self.spin(index, &test, predicated))?
    }

    /// Whether its atomic additions to one word cancel out, as a failed try of a semaphore does.
    fn is_undone(&self, atomic: &Decoded) -> bool {
        let graph = self.section.values();
        let addend = |it: &Decoded| match it.effects().accesses.first()? {
            Access {
                kind: AccessKind::Atomic(Atomic::Add),
                data: [Some(Scalar::Register(addend)), _],
                ..
            } => self.section.share_address(it, atomic).then(|| graph.operand(it.offset, *addend)),
            _ => None,
        };
        let addends = || Vec::from_iter(self.instructions().filter_map(addend));
        addend(atomic).is_some()
            && matches!(addends()[..], [a, b] if graph.are_opposite(a, b))
            && self.has_invariant_address(atomic)
    }

    fn spin(&self, index: LoopId, test: &ExitTest<'_>, predicated: Vec<Offset>) -> Option<Spin> {
        let section = self.section;
        let reads = self.blocks.iter().flat_map(|&block| {
            let reads = section.instructions_of(block).iter();
            reads.filter_map(move |read| Some((self.wait_of(read, test)?, read, block)))
        });
        let reads: Vec<_> = reads
            .filter(|(probe, read, _)| probe.wait != Wait::Poll || !self.ends_itself(read))
            .collect();
        if reads.is_empty() {
            return None;
        }
        let is_work = |it: &Decoded| !predicated.contains(&it.offset) && self.is_work(it, test);
        let works = |&block: &BlockId| section.instructions_of(block).iter().any(is_work);
        let busy: BTreeSet<BlockId> = self.blocks.iter().copied().filter(works).collect();
        let is_idle = |block| !busy.contains(&block);
        let has_barrier = self.has_barrier();
        // An unmarked load may be a bound that the compiler could not hoist past a store or barrier.
        let stores = |i: &Decoded| {
            Operation::of(i) == Operation::Store && section.space_of(i) != Space::Local
        };
        let is_bare = busy.is_empty()
            && !has_barrier
            && !self.instructions().any(|i| stores(i) && i.guard().is_none());
        // ptxas puts a `YIELD` in a loop over a `volatile`. Nothing else marks one in shared memory.
        let yields = self.instructions().any(|i| {
            use Synchronization::{Sleep, Yield};
            matches!(i.effects().synchronization, Some(Yield | Sleep { .. }))
        });
        let behind_header = self.distances(self.header, false, is_idle);
        let from_header = self.distances(self.header, true, is_idle);
        // Of several reads, the one on the shortest round is awaited. The others check for an abort.
        let candidates = reads.into_iter().filter_map(|(probe, read, block)| {
            let is_inner = section.flow.blocks[block].innermost_loop != Some(index);
            let is_sound = match probe.kind {
                _ if (is_inner || has_barrier) && !busy.is_empty() => false,
                // Compared with a counter, it is a bound that an unoptimized build reads again.
                ReadKind::Plain => {
                    is_bare
                        && !is_inner
                        && !self.is_bound(read, test)
                        && (yields || !test.slice.is_carried)
                }
                _ => true,
            };
            let back = if block == self.header { 0 } else { *behind_header.get(&block)? };
            let round = from_header.get(&block)? + back;
            // NCCL has both reads, each under its own guard. The ordinary one is the usual one.
            let is_multicast = read.is_multicast_load();
            let order = (
                is_inner,
                probe.kind.min(ReadKind::Strong),
                round,
                probe.kind,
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
        Some(Spin { probe, anchor, blocks, does_nothing_else: busy.is_empty(), predicated })
    }

    /// Whether the comparison that takes this load also takes a value that feeds on itself.
    fn is_bound(&self, load: &Decoded, test: &ExitTest<'_>) -> bool {
        let mut comparisons = self.members(&test.slice).filter(|i| i.compares_integers());
        comparisons.any(|comparison| {
            let mut numbers = self.section.operands(comparison);
            numbers.retain(|register| !register.is_predicate());
            let slice = self.slice_of(comparison, numbers);
            slice.contains(load) && slice.has_cycle()
        })
    }

    fn endlessness(&self, test: &ExitTest<'_>) -> Option<Certainty> {
        // What any other instruction does may end the loop in a way that no register shows.
        let is_understood = |instruction: &Decoded| match Operation::of(instruction) {
            Operation::Wait(wait) => matches!(wait, Wait::Barrier | Wait::WarpSync),
            Operation::Atomic(_) | Operation::Call | Operation::Other => false,
            _ => true,
        };
        if !self.instructions().all(is_understood) {
            return None;
        }
        if self.exits.is_empty() {
            // One that keeps looking at shared state is a server, which may be meant never to end.
            let listens = |i: &Decoded| self.section.probe(i, None).is_some();
            return (!self.instructions().any(listens)).then_some(Certainty::Proved);
        }
        let is_pure = |i: &Decoded| Operation::of(i).is_pure();
        let tests_predicates =
            |branch: &&Decoded| !branch.effects().depends_on_warp && !conditions(branch).is_empty();
        let is_fixed = !test.slice.is_carried
            && self.members(&test.slice).all(is_pure)
            && test.branches.iter().all(tests_predicates);
        // No proof: the test may pass in the first round.
        is_fixed.then_some(Certainty::Likely)
    }
}
