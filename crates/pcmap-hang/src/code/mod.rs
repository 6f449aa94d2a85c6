//! What the instructions alone say of a PC: whether a thread there waits, and on what.

mod body;
mod callees;
mod loops;
mod operations;
mod paths;
mod probes;
mod section;
mod slices;

use std::sync::{Arc, OnceLock};

use pcmap_core::Offset;
use pcmap_core::internal::{Function, Prepared};
use pcmap_sass::flow::LoopId;
use pcmap_sass::{Flow, INSTRUCTION_SIZE, Space};

pub use operations::{Operation, access_size};
pub use paths::RegisterCounts;
pub use section::Section;

use self::callees::CallReader;
use self::loops::LoopKind;
use crate::report::{Certainty, Wait};

/// A value that is the same on every path.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Origin {
    Immediate(u32),
    /// A word of a constant bank. Bank 0 holds the parameters, and bank 4 variables' addresses.
    Constant {
        bank: u8,
        offset: u32,
    },
    /// Half of a symbol's address, patched into the instruction.
    Symbol {
        name: String,
        addend: i64,
    },
}

/// A function and its loops. It holds nothing that depends on where it was loaded.
#[derive(Debug)]
pub struct DecodedFunction {
    pub prepared: Arc<Prepared>,
    pub section: Section,
    /// One for each loop of the section, made on first use.
    loop_kinds: Vec<OnceLock<LoopKind>>,
}

/// Which PC a warp reports while an instruction blocks it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum BlockedPc {
    ThatInstruction,
    TheNext,
}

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
        Self { prepared, section, loop_kinds }
    }

    pub fn function(&self) -> &Function {
        &self.prepared.function
    }

    /// Which [`BlockedPc`] would have a thread at `offset` wait, if only one would.
    pub fn blocked_pc_shown_at(&self, offset: Offset) -> Option<BlockedPc> {
        match self.blockers_at(offset) {
            _ if self.spin_at(offset).is_some() => None,
            [Some(_), None] => Some(BlockedPc::ThatInstruction),
            [None, Some(_)] => Some(BlockedPc::TheNext),
            _ => None,
        }
    }

    /// `blocked_pc` settles the matter only where two blocking instructions are adjacent.
    pub fn activity_at(
        &self,
        offset: Offset,
        blocked_pc: BlockedPc,
        is_warp_split: bool,
    ) -> Activity {
        let [here, before] = self.blockers_at(offset);
        // A warp that is all in one place has nothing to sync with.
        let is_passed = !is_warp_split && before.is_some_and(|sync| sync.wait == Wait::WarpSync);
        let blocked = match blocked_pc {
            _ if is_passed => here.or(before),
            BlockedPc::ThatInstruction => here.or(before),
            BlockedPc::TheNext => before.or(here),
        };
        let spin = self.spin_at(offset);
        spin.or_else(|| self.endless_loop_at(offset)).or(blocked).unwrap_or_else(|| {
            match self.section.flow.loops_at(offset).next() {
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

    /// Whether `offset` is in the loop that waits at `anchor`, if only in a part that does work.
    pub fn is_in_spin_of(&self, anchor: Offset, offset: Offset) -> bool {
        let is_its =
            |index| matches!(self.loop_kind(index), LoopKind::Spin(spin) if spin.anchor == anchor);
        self.section.flow.loops_at(offset).any(is_its)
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
