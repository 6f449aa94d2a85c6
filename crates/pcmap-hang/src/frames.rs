//! What a thread is doing, from its PC and its stack.

use std::collections::BTreeMap;

use pcmap_core::internal::{ArchExt, is_compiler_made};
use pcmap_core::{Offset, VirtualPc};
use pcmap_sass::{Decoded, INSTRUCTION_SIZE};

use crate::code::{Activity, BlockedPc, BlockedPcs};
use crate::program::{LoadedPc, Program};
use crate::report::Wait;
use crate::snapshot::{FaultKind, Launch, Snapshot};

/// A launch, a PC and a stack.
pub type BacktraceKey = (usize, Option<VirtualPc>, u32);

/// A thread's PC and stack, as far as the code is at hand.
#[derive(Debug)]
pub struct Backtrace {
    /// `None` in the driver's own code too, as in `printf` or a failed `assert`.
    pub own: Option<LoadedPc>,
    /// Innermost first.
    pub calls: Vec<LoadedPc>,
}

/// The frame of a backtrace that waits, or else the innermost.
#[derive(Debug)]
pub struct StackFrame {
    pub activity: Activity,
    /// The threads' own PC, or else a call on their stack.
    pub pc: LoadedPc,
    /// The threads are in a callee of `pc`, so their registers are not those of its code.
    pub is_in_callee: bool,
    /// `pc` is the trap or the `assert` that the wait leads to when it gives up.
    pub has_timed_out: bool,
    /// The calls that lead to `pc`, innermost first.
    pub callers: Vec<LoadedPc>,
}

impl Backtrace {
    pub fn at(
        snapshot: &Snapshot,
        program: &mut Program<'_>,
        (launch, pc, stack): BacktraceKey,
    ) -> Self {
        let Launch { device, module, .. } = snapshot.launches[launch];
        let own = pc.and_then(|pc| program.place(device, module, pc));
        let step = snapshot.devices[device]
            .arch
            .and_then(|arch| arch.instruction_size())
            .unwrap_or(INSTRUCTION_SIZE);
        let returns = snapshot.stacks.get(stack as usize).into_iter().flatten();
        let call = |address: &VirtualPc| {
            program.place(device, module, VirtualPc(address.0.wrapping_sub(step)))
        };
        let mut calls: Vec<LoadedPc> = returns.filter_map(call).collect();
        // A transcript has no stacks, but such a routine often has just one caller.
        if let Some(routine) =
            own.as_ref().filter(|own| calls.is_empty() && is_in_compiler_routine(own))
            && let [only] = routine.code.calls_of_routine_at(routine.offset)[..]
        {
            calls.push(routine.at(only));
        }
        Self { own, calls }
    }

    pub fn frame(&self, blocked_pcs: &BlockedPcs, is_warp_split: bool) -> Option<StackFrame> {
        let own = self.own.as_ref()?;
        let activity = own.code.activity_at(own.offset, blocked_pcs, is_warp_split);
        let is_waiting = match activity.wait {
            Wait::None | Wait::Unknown => false,
            Wait::Loop => activity.endless.is_some(),
            // A single try may be a function of its own.
            Wait::Mbarrier => own.code.spin_at(own.offset).is_some(),
            _ => true,
        };
        let here = || StackFrame {
            activity,
            pc: own.clone(),
            is_in_callee: false,
            has_timed_out: false,
            callers: self.calls.clone(),
        };
        Some((!is_waiting).then(|| self.wait_of_a_caller(own)).flatten().unwrap_or_else(here))
    }

    /// For threads that a trap or an `assert` has stopped: the wait that they gave up.
    pub fn timed_out(&self, kind: FaultKind) -> Option<StackFrame> {
        let trap = self.own.as_ref().and_then(trap_near);
        let calls = self.calls.iter().cloned().zip(1..);
        let mut stops = trap.clone().map(|trap| (trap, 0)).into_iter().chain(calls);
        (kind == FaultKind::Assertion || kind == FaultKind::Stop && trap.is_some()).then_some(())?;
        // The innermost test decides. A function with none only reports the failure.
        let (pc, depth) = stops.find(|(pc, _)| !pc.code.deciders(pc.offset).is_empty())?;
        let mut deciders = pc.code.deciders(pc.offset).into_iter();
        Some(StackFrame {
            activity: deciders.find_map(|decider| pc.code.wait_given_up_by(decider))?,
            pc: pc.clone(),
            is_in_callee: depth > 0,
            has_timed_out: true,
            callers: self.calls[depth..].to_vec(),
        })
    }

    /// A wait's test, or its sleep, may be a function of its own.
    fn wait_of_a_caller(&self, own: &LoadedPc) -> Option<StackFrame> {
        for (depth, call) in self.calls.iter().enumerate() {
            if let Some(activity) = call.code.spin_at(call.offset) {
                let callers = self.calls[depth + 1..].to_vec();
                return Some(StackFrame {
                    activity,
                    pc: call.clone(),
                    is_in_callee: true,
                    has_timed_out: false,
                    callers,
                });
            }
        }
        // A transcript has no stacks. Then a routine that only one wait calls is part of that wait,
        // whose first try may stand before its loop.
        let calls = self.calls.is_empty().then(|| own.code.calls_of_routine_at(own.offset))?;
        let spins =
            Vec::from_iter(calls.iter().filter_map(|&call| Some((call, own.code.spin_at(call)?))));
        let (&[(call, activity)], ..=2) = (&spins[..], calls.len()) else { return None };
        Some(StackFrame {
            activity,
            pc: own.at(call),
            is_in_callee: true,
            has_timed_out: false,
            callers: Vec::new(),
        })
    }
}

impl StackFrame {
    /// The instruction that waits.
    pub fn anchor(&self) -> LoadedPc {
        self.pc.at(self.activity.anchor)
    }

    pub fn instruction(&self) -> Option<&Decoded> {
        self.pc.code.section.at(self.activity.anchor)
    }

    /// Threads that stand after a barrier may have passed it, and a guard may let them skip it.
    pub fn may_not_be_held(&self) -> bool {
        self.pc.offset != self.activity.anchor
            || self.instruction().is_some_and(|barrier| barrier.guard().is_some())
    }
}

/// For each opcode, whether the warps that it blocks report it or the next: by majority.
pub fn blocked_pcs<'a>(places: impl Iterator<Item = &'a LoadedPc>) -> BlockedPcs {
    let mut leads: BTreeMap<&str, i64> = BTreeMap::new();
    for (opcode, shown) in places.filter_map(|it| it.code.blocked_pc_shown_at(it.offset)) {
        *leads.entry(opcode).or_default() += if shown == BlockedPc::TheNext { 1 } else { -1 };
    }
    leads.retain(|_, lead| *lead != 0);
    let shown = |lead| if lead > 0 { BlockedPc::TheNext } else { BlockedPc::ThatInstruction };
    leads.into_iter().map(|(opcode, lead)| (opcode, shown(lead))).collect()
}

/// The trap at this place, or just before it: a warp may have stepped past one.
pub fn trap_near(place: &LoadedPc) -> Option<LoadedPc> {
    let is_trap = |&offset: &Offset| {
        let instruction = place.code.section.at(offset);
        instruction.is_some_and(Decoded::is_trap)
    };
    let before = Offset(place.offset.0.saturating_sub(INSTRUCTION_SIZE));
    [place.offset, before].into_iter().find(is_trap).map(|offset| place.at(offset))
}

pub fn is_in_compiler_routine(place: &LoadedPc) -> bool {
    is_compiler_made(place.code.function().symbol_at(place.offset))
}
