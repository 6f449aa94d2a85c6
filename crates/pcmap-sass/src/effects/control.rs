//! Where control goes next.

use smallvec::SmallVec;

use super::Roles;
use super::opcodes::{Category, look_up, without_datapath};
use crate::{Guard, Offset, Sign};

/// Where control goes when an instruction takes effect.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Flow {
    Next,
    /// To [`super::Effects::target`].
    Branch,
    /// To a place that the instruction does not hold: `BRX` and `JMP`.
    IndirectBranch,
    Call,
    Return,
    /// The thread ends: `EXIT`, `KILL` or a trap.
    Exit,
    /// Anywhere, since the instruction is not known.
    Unknown,
}

/// False if control surely goes on to the next instruction, whatever the operands.
pub(crate) fn may_end_block(opcode: &str) -> bool {
    look_up(without_datapath(opcode)).is_none_or(|(category, ..)| category == Category::Control)
}

pub(super) fn flow(roles: &Roles<'_>) -> Flow {
    match roles.opcode {
        "BRA" => Flow::Branch,
        "BRX" | "BRXU" | "JMP" | "JMX" | "JMXU" => Flow::IndirectBranch,
        "CALL" => Flow::Call,
        "RET" | "RTT" => Flow::Return,
        "EXIT" | "KILL" => Flow::Exit,
        "BPT" if roles.has("TRAP") => Flow::Exit,
        _ => Flow::Next,
    }
}

pub(super) fn target(roles: &Roles<'_>) -> Option<Offset> {
    let is_direct =
        || roles.inputs.iter().all(|it| it.register_name().is_none() || it.is_predicate());
    let has_target = match roles.opcode {
        "BRA" | "BSSY" => true,
        "CALL" => roles.has("REL") && is_direct(),
        _ => false,
    };
    let last = roles.inputs.last().filter(|last| has_target && last.sign == Sign::Plain)?;
    last.integer().map(Offset)
}

pub(super) fn conditions(roles: &Roles<'_>, flow: Flow) -> SmallVec<[Guard; 2]> {
    let has_tests = flow != Flow::Next
        || matches!(roles.opcode, "BSSY" | "BSYNC" | "BREAK" | "WARPSYNC" | "NANOSLEEP" | "YIELD");
    let tests = roles.inputs.iter().filter(|input| has_tests && input.is_predicate());
    let tests =
        tests.filter_map(|test| Guard::new(test.register_name()?, test.sign != Sign::Plain));
    roles.instruction.guard.into_iter().chain(tests).collect()
}
