//! The shape of a floating-point instruction, for comparing code. It says nothing of rounding, of
//! saturation or of NaN.

use super::operator::{Operator, Test};
use crate::effects::Roles;
use crate::{Guard, Instruction, Operand, Sign};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FloatOperator {
    Add,
    /// The product times a power of two, plus any third operand.
    Multiply {
        exponent: i8,
    },
    Reciprocal,
    ReciprocalRoot,
    /// From single to double precision, or back.
    Convert,
    /// From the lower or the upper half of a word to a single.
    Widen {
        is_upper: bool,
    },
    /// From singles to the halves of a word. The last is the lower.
    Narrow,
    /// The first operand if the predicate holds.
    Select,
    /// With how the outcome is joined with the predicate.
    Compare(Test, Operator),
    /// Whether the operands are numbers, or whether they are not.
    AreNumbers(bool, Operator),
}

/// What an operand's register holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Precision {
    Single,
    /// The lower word, with the upper in the next register.
    Double,
    UpperWord,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct FloatOperation<'a> {
    pub operator: FloatOperator,
    pub precision: Precision,
    pub operands: &'a [Operand],
    /// `None` for `PT` too.
    pub predicate: Option<Guard>,
}

impl<'a> FloatOperation<'a> {
    pub fn of(instruction: &'a Instruction) -> Option<Self> {
        use FloatOperator::*;
        use Precision::*;
        let roles = Roles::of(instruction)?;
        let own = if roles.opcode.starts_with('D') { Double } else { Single };
        let modifier = |index| instruction.modifiers().nth(index).unwrap_or_default();
        let (operator, precision) = match (roles.opcode, roles.inputs) {
            ("FADD" | "DADD", [_, _]) => (Add, own),
            ("FMUL" | "DMUL", [_, _]) | ("FFMA" | "DFMA", [_, _, _]) => {
                let scales = [("D8", -3), ("D4", -2), ("D2", -1), ("M2", 1), ("M4", 2), ("M8", 3)];
                let scale = scales.into_iter().find(|it| roles.has(it.0));
                (Multiply { exponent: scale.map_or(0, |it| it.1) }, own)
            }
            ("MUFU", [_]) if !roles.has_any(&["F16", "F16_V2", "BF16_V2"]) => match modifier(0) {
                "RCP" => (Reciprocal, Single),
                "RCP64H" => (Reciprocal, UpperWord),
                "RSQ" => (ReciprocalRoot, Single),
                "RSQ64H" => (ReciprocalRoot, UpperWord),
                _ => return None,
            },
            ("F2F", [_]) if roles.has("F32") && roles.has("F64") => {
                let from = instruction.modifiers().filter(|it| matches!(*it, "F32" | "F64")).last();
                (Convert, if from == Some("F64") { Double } else { Single })
            }
            ("F2F", [_]) if roles.has("F32") && matches!(modifier(0), "F16" | "BF16") => {
                (Narrow, Single)
            }
            ("F2FP", [_, _]) if roles.has("PACK_AB") && !roles.has("TF32") => (Narrow, Single),
            ("HADD2", [zero, half]) if roles.has("F32") && zero.register().is_none() => {
                (Widen { is_upper: half.suffix.contains("H1") }, Single)
            }
            ("FSEL", [_, _, _]) => (Select, Single),
            ("FSETP" | "DSETP", [_, _, _]) => {
                let operators = [("OR", Operator::Or), ("XOR", Operator::Xor)];
                let operator = operators
                    .into_iter()
                    .find(|it| roles.has(it.0))
                    .map_or(Operator::And, |it| it.1);
                match modifier(0) {
                    name @ ("NUM" | "NAN") => (AreNumbers(name == "NUM", operator), own),
                    name => (Compare(Test::named(name.trim_end_matches('U'))?, operator), own),
                }
            }
            _ => return None,
        };
        let count = roles.inputs.iter().take_while(|it| !it.is_predicate()).count();
        let (operands, rest) = roles.inputs.split_at(count);
        let guard = |it: &Operand| Guard::new(it.register_name()?, it.sign != Sign::Plain);
        Some(Self { operator, precision, operands, predicate: rest.first().and_then(guard) })
    }
}
