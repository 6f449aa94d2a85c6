//! What the instructions alone say of a PC: whether a thread there waits, and on what.

mod body;
mod callees;
mod dataflow;
mod listing;
mod loops;
mod operations;
mod paths;
mod probes;

use std::sync::{Arc, OnceLock};

use pcmap_core::Offset;
use pcmap_core::internal::{Function, Prepared};
use pcmap_sass::Flow;
use pcmap_sass::flow::LoopId;

pub use dataflow::Origin;
pub use listing::Listing;
pub use operations::{Operation, Space, access_size};
pub use paths::RegisterCounts;

use self::callees::CallReader;
use self::loops::LoopKind;
use crate::report::{Certainty, Wait};

/// Bytes in an instruction, on every architecture that the decoder knows.
pub const STEP: u64 = 16;

/// A function, decoded. It holds nothing that depends on where it was loaded.
#[derive(Debug)]
pub struct Code {
    pub prepared: Arc<Prepared>,
    pub listing: Listing,
    /// One for each loop of the listing, made on first use.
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

impl Code {
    /// `function_named` gives the other functions of the image, which this one may call.
    pub fn new(prepared: Arc<Prepared>, function_named: &dyn Fn(&str) -> Option<Function>) -> Self {
        let mut listing = Listing::of(&prepared.function);
        let mut reader = CallReader::new(function_named);
        let calls = listing.instructions.iter().filter(|i| i.flow() == Flow::Call);
        let callees = calls.filter_map(|call| {
            Some((call.offset, reader.callee(&prepared.function, &listing, call)?))
        });
        listing.callees = callees.collect();
        let loop_kinds = listing.flow.loops.iter().map(|_| OnceLock::new()).collect();
        Self { prepared, listing, loop_kinds }
    }

    pub fn function(&self) -> &Function {
        &self.prepared.function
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
            match self.listing.flow.loops_at(offset).next() {
                Some(index) => self.looping(index, None),
                None => Activity::plain(Wait::None, offset),
            }
        })
    }

    /// The instruction at `offset` and the one before it, each if it can block.
    fn blockers_at(&self, offset: Offset) -> [Option<Activity>; 2] {
        [Some(offset.0), offset.0.checked_sub(STEP)].map(|at| {
            let instruction = self.listing.at(Offset(at?))?;
            Some(Activity::plain(Operation::of(instruction).blocks_on()?, instruction.offset))
        })
    }

    fn loop_kind(&self, index: LoopId) -> &LoopKind {
        self.loop_kinds[index.index()].get_or_init(|| loops::classify(&self.listing, index))
    }

    pub fn spin_at(&self, offset: Offset) -> Option<Activity> {
        let block = self.listing.flow.block_at(offset)?;
        let mut found: Option<Activity> = None;
        for index in self.listing.flow.loops_at(offset) {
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
        self.listing.flow.loops_at(offset).any(is_its)
    }

    fn endless_loop_at(&self, offset: Offset) -> Option<Activity> {
        self.listing.flow.loops_at(offset).find_map(|index| match self.loop_kind(index) {
            LoopKind::Endless(certainty) => Some(self.looping(index, Some(*certainty))),
            _ => None,
        })
    }

    fn looping(&self, index: LoopId, endless: Option<Certainty>) -> Activity {
        let latches = self.listing.flow.loops[index].latches.iter();
        let anchor =
            latches.map(|&latch| self.listing.flow.blocks[latch].last()).max().unwrap_or_default();
        Activity { endless, ..Activity::plain(Wait::Loop, anchor) }
    }

    /// The calls, within this section, of the routine that holds `offset`.
    pub fn calls_of_routine_at(&self, offset: Offset) -> Vec<Offset> {
        let routine = self.function().routine_at(offset);
        let entry = routine.and_then(|routine| self.listing.flow.block_at(routine.range.start));
        let calls = self
            .listing
            .flow
            .blocks
            .iter()
            .filter(|block| entry.is_some() && block.callee == entry);
        calls.map(|block| block.last()).collect()
    }
}
