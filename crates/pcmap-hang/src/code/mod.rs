//! What the instructions alone say of a PC: whether a thread there waits, and on what.

mod dataflow;
mod loops;
mod operations;
mod paths;

use std::sync::{Arc, OnceLock};

use pcmap_core::Offset;
use pcmap_core::function::Function;
use pcmap_core::resolve::Prepared;
use pcmap_core::sass::{ControlFlow, Instruction, decode_all};

pub use dataflow::Origin;
pub use operations::{Operation, Space, access_size};
pub use paths::RegisterCounts;

use self::loops::LoopKind;
use crate::report::{Certainty, Wait};

/// Bytes in an instruction, on every architecture that the decoder knows.
pub const STEP: u64 = 16;

/// A function, decoded. It holds nothing that depends on where it was loaded.
#[derive(Debug)]
pub struct Code {
    pub prepared: Arc<Prepared>,
    instructions: Vec<Instruction>,
    flow: ControlFlow,
    /// One for each loop of `flow`, made on first use.
    loop_kinds: Vec<OnceLock<LoopKind>>,
}

/// Which PC a warp reports while an instruction blocks it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reporting {
    ThatInstruction,
    TheNext,
}

/// What a thread at some PC is doing.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Activity {
    pub wait: Wait,
    /// The instruction that waits: for a loop, the one that polls, or else its backward branch.
    pub anchor: Offset,
    /// How sure it is that nothing can end this loop.
    pub endless: Option<Certainty>,
}

impl Activity {
    pub fn plain(wait: Wait, anchor: Offset) -> Self {
        Self { wait, anchor, endless: None }
    }
}

impl Code {
    pub fn new(prepared: Arc<Prepared>) -> Self {
        let function = &prepared.function;
        let instructions = decode_all(function.arch(), &function.code).collect();
        let flow = ControlFlow::of(function);
        let loop_kinds = flow.loops.iter().map(|_| OnceLock::new()).collect();
        Self { prepared, instructions, flow, loop_kinds }
    }

    pub fn function(&self) -> &Function {
        &self.prepared.function
    }

    /// `None` past the end, and before sm_70.
    pub fn at(&self, offset: Offset) -> Option<&Instruction> {
        self.instructions.get(usize::try_from(offset.0 / STEP).ok()?)
    }

    /// What a thread at `offset` shows of the [`Reporting`], if only one reading has it wait.
    pub fn reporting_shown_at(&self, offset: Offset) -> Option<Reporting> {
        match self.blockers_at(offset) {
            _ if self.spin_at(offset).is_some() => None,
            [Some(_), None] => Some(Reporting::ThatInstruction),
            [None, Some(_)] => Some(Reporting::TheNext),
            _ => None,
        }
    }

    /// `reporting` settles the matter only where two blocking instructions are adjacent.
    pub fn activity_at(
        &self,
        offset: Offset,
        reporting: Reporting,
        is_warp_split: bool,
    ) -> Activity {
        let [here, before] = self.blockers_at(offset);
        // A warp that is all in one place has nothing to sync with.
        let is_passed = !is_warp_split && before.is_some_and(|sync| sync.wait == Wait::WarpSync);
        let blocked = match reporting {
            _ if is_passed => here.or(before),
            Reporting::ThatInstruction => here.or(before),
            Reporting::TheNext => before.or(here),
        };
        let spin = self.spin_at(offset);
        spin.or_else(|| self.endless_loop_at(offset)).or(blocked).unwrap_or_else(|| {
            match self.flow.loops_at(offset).next() {
                Some(index) => self.looping(index, None),
                None => Activity::plain(Wait::None, offset),
            }
        })
    }

    /// The instruction at `offset` and the one before it, each if it can block.
    fn blockers_at(&self, offset: Offset) -> [Option<Activity>; 2] {
        [Some(offset.0), offset.0.checked_sub(STEP)].map(|at| {
            let instruction = self.at(Offset(at?))?;
            Some(Activity::plain(Operation::of(instruction).blocks_on()?, instruction.offset))
        })
    }

    fn loop_kind(&self, index: usize) -> &LoopKind {
        self.loop_kinds[index].get_or_init(|| loops::classify(self, index))
    }

    pub fn spin_at(&self, offset: Offset) -> Option<Activity> {
        let block = self.flow.block_at(offset)?;
        let mut found: Option<Activity> = None;
        for index in self.flow.loops_at(offset) {
            let LoopKind::Spin(spin) = self.loop_kind(index) else { continue };
            // Test-and-test-and-set polls the lock's word between its attempts to take it.
            let is_better = found.is_none_or(|inner| {
                inner.wait == Wait::Poll && spin.wait == Wait::Lock && spin.does_nothing_else
            });
            if is_better && spin.blocks.binary_search(&block).is_ok() {
                found = Some(Activity::plain(spin.wait, spin.anchor));
            }
        }
        found
    }

    fn endless_loop_at(&self, offset: Offset) -> Option<Activity> {
        self.flow.loops_at(offset).find_map(|index| match self.loop_kind(index) {
            LoopKind::Endless(certainty) => Some(self.looping(index, Some(*certainty))),
            _ => None,
        })
    }

    fn looping(&self, index: usize, endless: Option<Certainty>) -> Activity {
        let latches = self.flow.loops[index].latches.iter();
        let anchor = latches.map(|&latch| self.flow.blocks[latch].last()).max().unwrap_or_default();
        Activity { wait: Wait::Loop, anchor, endless }
    }

    fn instructions_of(&self, block: usize) -> &[Instruction] {
        let range = &self.flow.blocks[block].range;
        &self.instructions[(range.start.0 / STEP) as usize..(range.end.0 / STEP) as usize]
    }

    pub fn instructions(&self) -> &[Instruction] {
        &self.instructions
    }

    /// The calls, within this section, of the routine that holds `offset`.
    pub fn calls_of_routine_at(&self, offset: Offset) -> Vec<Offset> {
        let routine = self.function().routine_at(offset);
        let entry = routine.and_then(|routine| self.flow.block_at(routine.range.start));
        let calls =
            self.flow.blocks.iter().filter(|block| entry.is_some() && block.callee == entry);
        calls.map(|block| block.last()).collect()
    }
}
