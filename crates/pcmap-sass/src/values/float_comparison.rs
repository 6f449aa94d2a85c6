//! The shape of a floating-point comparison, for comparing code. Its outcome is never worked out.

use super::operator::{Operator, Test};
use crate::effects::Roles;
use crate::{Guard, Instruction, Register, Sign};

/// It says nothing of signs, of NaN or of operands that are no registers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct FloatComparison {
    pub operands: [Option<Register>; 2],
    pub test: Test,
    /// How the outcome is joined with another predicate, unless that is `PT`.
    pub combined: Option<(Operator, Guard)>,
}

impl FloatComparison {
    pub fn of(instruction: &Instruction) -> Option<Self> {
        let roles = Roles::of(instruction)?;
        let ("FSETP" | "DSETP", [a, b, other]) = (roles.opcode, roles.inputs) else { return None };
        let test = Test::named(instruction.modifiers().next()?.trim_end_matches('U'))?;
        let operators = [("OR", Operator::Or), ("XOR", Operator::Xor)];
        let operator =
            operators.into_iter().find(|it| roles.has(it.0)).map_or(Operator::And, |it| it.1);
        let other = Guard::new(other.register_name()?, other.sign != Sign::Plain);
        let combined = other.map(|other| (operator, other));
        Some(Self { operands: [a.register(), b.register()], test, combined })
    }
}
