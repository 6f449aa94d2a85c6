//! What a thread has run since the instruction that faulted, and so which registers still tell of it.

use foldhash::HashMap;
use pcmap_core::Offset;
use pcmap_sass::flow::Passed;
use pcmap_sass::values::graph::NodeId;
use pcmap_sass::{Decoded, Flow, Register};

use crate::frames::StackFrame;
use crate::program::LoadedPc;
use crate::scene::Scene;

/// A run of an instruction that a thread may have repeated.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Round {
    Faulted,
    Latest,
}

#[derive(Debug, Default)]
pub struct Trail {
    /// The registers that hold what they did at the fault.
    pub intact: Vec<Register>,
    /// The register that holds each node, with the number that it had at the fault.
    pub holdings: HashMap<NodeId, Register>,
    /// Where the thread is in the function of the fault. `None` if it has returned.
    pub place: Option<Offset>,
    /// The call that it has returned from, and where it is in that function.
    pub call: Option<(LoadedPc, Offset)>,
    /// Lanes of the warp can't have parted or left on the way.
    pub is_straight: bool,
    pub passes_an_exit: bool,
    /// It is still in the call of the function that faulted.
    pub is_in_first_call: bool,
}

impl Trail {
    /// `None` if no path leads from `fault` to the thread.
    pub fn new(
        scene: &Scene<'_>,
        fault: &LoadedPc,
        frame: &StackFrame,
        round: Round,
    ) -> Option<Self> {
        let stack = Vec::from_iter([&frame.pc].into_iter().chain(&frame.callers));
        if stack.iter().any(|it| it.code.section.has_hidden_edges()) {
            return Some(Self { passes_an_exit: true, ..Self::default() });
        }
        let Some(depth) = stack.iter().position(|it| it.is_in_routine_of(fault)) else {
            return Some(Self::after_return(scene, fault, frame, round));
        };
        let (section, here) = (&fault.code.section, stack[depth].offset);
        let may_be_again = may_be_called_again(scene, &stack[depth..]);
        let Some(mut passed) = Passed::between(&section.flow, fault.offset, here) else {
            return may_be_again.then(|| Self { passes_an_exit: true, ..Self::default() });
        };
        if round == Round::Faulted {
            passed.add_loops_around(&section.flow, fault.offset);
        }
        let run = Vec::from_iter(passed.run.iter().filter_map(|&at| section.at(at)));
        let mut trail =
            Self { place: Some(here), is_in_first_call: !may_be_again, ..Self::along(&run) };
        if depth > 0 || frame.is_in_callee || may_be_again && round == Round::Faulted {
            return Some(Self { intact: Vec::new(), is_straight: false, ..trail });
        }
        let graph = section.values();
        let (then, now) = (
            graph.registers_at(section, fault.offset),
            graph.registers_since(section, here, &passed),
        );
        trail.intact.extend(now.iter().filter(|it| then.contains(it)).map(|it| it.0));
        // Of two that hold the same, the general register is the surer.
        trail.holdings = now.into_iter().rev().map(|(register, node)| (node, register)).collect();
        Some(trail)
    }

    fn along(run: &[&Decoded]) -> Self {
        let may_write = |it: &Decoded, register| {
            let writes = it.writes();
            it.flow() == Flow::Call || writes.is_partial() || writes.contains(register)
        };
        let is_intact = |&register: &Register| !run.iter().any(|it| may_write(it, register));
        Self {
            intact: Register::all().filter(is_intact).collect(),
            is_straight: run.iter().all(|it| matches!(it.flow(), Flow::Next | Flow::Return)),
            passes_an_exit: run.iter().any(|it| !matches!(it.flow(), Flow::Next | Flow::Return)),
            ..Self::default()
        }
    }

    /// The thread has left the function of the fault.
    fn after_return(scene: &Scene<'_>, fault: &LoadedPc, frame: &StackFrame, round: Round) -> Self {
        let (inner, outer) = (&fault.code.section, &frame.pc.code.section);
        let from_call = |call: LoadedPc| {
            let passed = Passed::between(&outer.flow, call.offset, frame.pc.offset)?;
            Some((call, passed))
        };
        let calls = scene.calls.callers(fault);
        let own = calls.iter().filter(|it| it.is_in_routine_of(&frame.pc)).cloned();
        let mut found = Vec::from_iter(own.filter_map(from_call));
        let lost = Self { passes_an_exit: true, ..Self::default() };
        let (Some((call, after)), true) = (found.pop(), found.is_empty()) else { return lost };
        let stack = Vec::from_iter([fault, &call].into_iter().chain(&frame.callers));
        let is_repeated = inner.flow.loops_at(fault.offset).next().is_some()
            || may_be_called_again(scene, &stack);
        if frame.is_in_callee || inner.has_hidden_edges() || is_repeated && round == Round::Faulted
        {
            return lost;
        }
        let returns = inner.instructions.iter().filter(|it| it.flow() == Flow::Return);
        let returns =
            returns.filter_map(|it| Passed::between(&inner.flow, fault.offset, it.offset));
        let before = returns.flat_map(|passed| passed.run).filter_map(|at| inner.at(at));
        let after = after.run.into_iter().filter(|&at| at != call.offset);
        let run = Vec::from_iter(before.chain(after.filter_map(|at| outer.at(at))));
        Self { call: Some((call, frame.pc.offset)), ..Self::along(&run) }
    }
}

/// Whether the innermost function of `stack` may have been called, and returned, before.
pub fn may_be_called_again(scene: &Scene<'_>, stack: &[&LoadedPc]) -> bool {
    let is_repeated = |pair: &[&LoadedPc]| {
        let (callee, call, flow) = (pair[0], pair[1], &pair[1].code.section.flow);
        let is_earlier = |other: &LoadedPc| {
            other.address() != call.address()
                && (!other.is_in_routine_of(call)
                    || Passed::between(flow, other.offset, call.offset).is_some())
        };
        flow.loops_at(call.offset).next().is_some()
            || scene.calls.callers(callee).iter().any(is_earlier)
    };
    let is_kernel = |it: &&LoadedPc| it.code.function().is_kernel && it.routine_start().0 == 0;
    !stack.last().is_some_and(is_kernel) || stack.windows(2).any(is_repeated)
}
