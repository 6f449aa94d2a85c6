//! What the instructions alone say of a PC: whether a thread there waits, and on what.

mod body;
mod callees;
mod exit_condition;
mod loops;
mod operations;
mod paths;
mod probes;
mod section;
mod signals;
mod slices;
mod timeouts;

use std::collections::BTreeMap;
use std::sync::{Arc, OnceLock};

use pcmap_core::Offset;
use pcmap_core::internal::{Function, Prepared};
use pcmap_sass::flow::LoopId;
use pcmap_sass::{Decoded, Flow, INSTRUCTION_SIZE, Register, Space};

pub use exit_condition::ExitCondition;
pub use operations::{Operation, access_size};
pub use paths::RegisterCounts;
pub use section::Section;
pub use signals::{Signal, SignalKind, stored_operand};

use self::body::Body;
use self::callees::CallReader;
use self::loops::{LoopKind, Spin};
use self::signals::Signals;
use crate::report::{Certainty, Wait};

/// A function and its loops. It holds nothing that depends on where it was loaded.
#[derive(Debug)]
pub struct DecodedFunction {
    pub prepared: Arc<Prepared>,
    pub section: Section,
    /// One for each loop of the section, made on first use.
    loop_kinds: Vec<OnceLock<LoopKind>>,
    signals: OnceLock<Signals>,
}

/// Which PC a warp reports while an instruction blocks it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum BlockedPc {
    ThatInstruction,
    TheNext,
}

/// By opcode, for those that a snapshot shows it of.
pub type BlockedPcs = BTreeMap<&'static str, BlockedPc>;

/// What a thread at some PC is doing.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Activity {
    pub wait: Wait,
    /// The instruction that waits: for a loop, the one that polls, or else its backward branch.
    pub anchor: Offset,
    /// What it reads is known to be in shared memory.
    pub is_shared: bool,
    /// How sure it is that nothing can end this loop.
    pub endless: Option<Certainty>,
}

impl Activity {
    pub fn plain(wait: Wait, anchor: Offset) -> Self {
        Self { wait, anchor, is_shared: wait == Wait::Mbarrier, endless: None }
    }
}

impl DecodedFunction {
    /// `function_named` gives the other functions of the image, which this one may call.
    pub fn new(prepared: Arc<Prepared>, function_named: &dyn Fn(&str) -> Option<Function>) -> Self {
        let section = Section::of(&prepared.function);
        let mut reader = CallReader::new(function_named);
        let calls = section.instructions.iter().filter(|i| i.flow() == Flow::Call);
        let callees = calls.filter_map(|call| {
            Some((call.offset, reader.callee(&prepared.function, &section, call)?))
        });
        let callees = callees.collect();
        let section = section.with_callees(callees);
        let loop_kinds = section.flow.loops.iter().map(|_| OnceLock::new()).collect();
        Self { prepared, section, loop_kinds, signals: OnceLock::new() }
    }

    pub fn signals(&self) -> &Signals {
        self.signals.get_or_init(|| Signals::of(&self.section))
    }

    pub fn function(&self) -> &Function {
        &self.prepared.function
    }

    /// The opcode that would hold a thread at `offset`, and by which [`BlockedPc`], if only one would.
    pub fn blocked_pc_shown_at(&self, offset: Offset) -> Option<(&'static str, BlockedPc)> {
        let (blocker, shown) = match self.blockers_at(offset) {
            _ if self.spin_at(offset).is_some() => return None,
            [Some(here), None] => (here, BlockedPc::ThatInstruction),
            [None, Some(before)] => (before, BlockedPc::TheNext),
            _ => return None,
        };
        Some((self.section.at(blocker.anchor)?.opcode()?, shown))
    }

    pub fn activity_at(
        &self,
        offset: Offset,
        blocked_pcs: &BlockedPcs,
        is_warp_split: bool,
    ) -> Activity {
        if self.section.instructions.is_empty() {
            return Activity::plain(Wait::Unknown, offset);
        }
        let [here, before] = self.blockers_at(offset);
        let reports_next = |blocker: &Activity| {
            let opcode = self.section.at(blocker.anchor).and_then(Decoded::opcode);
            // Public transcripts show lanes at a warp sync, and warps after a barrier.
            let usual = blocker.wait == Wait::Barrier;
            opcode.and_then(|it| blocked_pcs.get(it)).map_or(usual, |&it| it == BlockedPc::TheNext)
        };
        let blocked = match (here, before) {
            // A warp that is all in one place has nothing to sync with.
            (Some(_), Some(sync)) if sync.wait == Wait::WarpSync && !is_warp_split => here,
            // Lanes that are apart from their warp have not come through a barrier with it.
            (Some(sync), Some(_))
                if sync.wait == Wait::WarpSync && is_warp_split && !reports_next(&sync) =>
            {
                here
            }
            (Some(_), Some(before)) if reports_next(&before) => Some(before),
            // Nor have they come through a sync with it, if that is all that could hold them here.
            (Some(here), Some(sync)) if sync.wait == Wait::WarpSync && reports_next(&here) => {
                Some(sync)
            }
            _ => here.or(before),
        };
        let spin = self.spin_at(offset);
        spin.or_else(|| self.endless_loop_at(offset)).or(blocked).unwrap_or_else(|| {
            match self.section.flow.loops_at(offset).next() {
                Some(index) if matches!(self.loop_kind(index), LoopKind::Unknown) => {
                    Activity { wait: Wait::Unknown, ..self.looping(index, None) }
                }
                Some(index) => self.looping(index, None),
                None => Activity::plain(Wait::None, offset),
            }
        })
    }

    /// The instruction at `offset` and the one before it, each if it can block.
    fn blockers_at(&self, offset: Offset) -> [Option<Activity>; 2] {
        [Some(offset.0), offset.0.checked_sub(INSTRUCTION_SIZE)].map(|at| {
            let instruction = self.section.at(Offset(at?))?;
            Some(Activity::plain(Operation::of(instruction).blocks_on()?, instruction.offset))
        })
    }

    fn loop_kind(&self, index: LoopId) -> &LoopKind {
        self.loop_kinds[index.index()].get_or_init(|| loops::classify(&self.section, index))
    }

    pub fn spin_at(&self, offset: Offset) -> Option<Activity> {
        let block = self.section.flow.block_at(offset)?;
        let mut found: Option<Activity> = None;
        for index in self.section.flow.loops_at(offset) {
            let LoopKind::Spin(spin) = self.loop_kind(index) else { continue };
            // Test-and-test-and-set polls the lock's word between its attempts to take it.
            let is_better = found.is_none_or(|inner| {
                inner.wait == Wait::Poll && spin.probe.wait == Wait::Lock && spin.does_nothing_else
            });
            if is_better && spin.blocks.binary_search(&block).is_ok() {
                found = Some(Activity {
                    is_shared: spin.probe.space == Space::Shared,
                    ..Activity::plain(spin.probe.wait, spin.anchor)
                });
            }
        }
        found
    }

    /// The loop that waits at `anchor`.
    fn spin_of(&self, anchor: Offset) -> Option<&Spin> {
        self.section.flow.loops_at(anchor).find_map(|index| match self.loop_kind(index) {
            LoopKind::Spin(spin) if spin.anchor == anchor => Some(spin),
            _ => None,
        })
    }

    /// Whether a thread that waits at `anchor` passes `offset` in each round.
    pub fn is_round_of(&self, anchor: Offset, offset: Offset) -> bool {
        let is_unguarded =
            || self.spin_of(anchor).is_some_and(|spin| !spin.predicated.contains(&offset));
        let block = self.section.flow.block_at(offset);
        self.spin_of(anchor).zip(block).is_some_and(|(spin, block)| spin.blocks.contains(&block))
            && is_unguarded()
    }

    pub fn written_in_round(&self, anchor: Offset) -> Vec<Register> {
        let blocks = self.spin_of(anchor).into_iter().flat_map(|spin| &spin.blocks);
        let round = blocks.flat_map(|&block| self.section.instructions_of(block));
        round
            .filter(|it| self.is_round_of(anchor, it.offset))
            .flat_map(|it| it.writes().iter())
            .collect()
    }

    pub fn exit_condition(&self, anchor: Offset) -> Option<ExitCondition> {
        ExitCondition::of(&self.section, &self.spin_of(anchor)?.blocks, self.section.at(anchor)?)
    }

    /// The instructions that decide whether the innermost loop around `offset` is left.
    pub fn exit_test_at(&self, offset: Offset) -> Vec<&Decoded> {
        let Some(index) = self.section.flow.loops_at(offset).next() else { return Vec::new() };
        let body = Body::new(&self.section, index);
        let mut members = Vec::from_iter(
            body.is_small().then(|| body.exit_test().slice).iter().flat_map(|it| body.members(it)),
        );
        members.sort_by_key(|member| member.offset);
        members
    }

    fn endless_loop_at(&self, offset: Offset) -> Option<Activity> {
        self.section.flow.loops_at(offset).find_map(|index| match self.loop_kind(index) {
            LoopKind::Endless(certainty) => Some(self.looping(index, Some(*certainty))),
            _ => None,
        })
    }

    fn looping(&self, index: LoopId, endless: Option<Certainty>) -> Activity {
        let latches = self.section.flow.loops[index].latches.iter();
        let anchor =
            latches.map(|&latch| self.section.flow.blocks[latch].last()).max().unwrap_or_default();
        Activity { endless, ..Activity::plain(Wait::Loop, anchor) }
    }

    /// The calls, within this section, of the routine that holds `offset`.
    pub fn calls_of_routine_at(&self, offset: Offset) -> Vec<Offset> {
        let routine = self.function().routine_at(offset);
        let entry = routine.and_then(|routine| self.section.flow.block_at(routine.range.start));
        let calls = self
            .section
            .flow
            .blocks
            .iter()
            .filter(|block| entry.is_some() && block.callee == entry);
        calls.map(|block| block.last()).collect()
    }
}
