//! Shifts, logic and bit fields.

use super::{Evaluation, Outputs, is_set, sign_of};
use crate::Operand;
use crate::values::Operator::*;
use crate::values::Value::{self, Known};
use crate::values::operator::select;

impl Evaluation<'_> {
    /// A count wraps under `.W`, and else stops at the width.
    fn count(&mut self, operand: &Operand, bits: u32) -> Option<Value> {
        let count = self.word(operand)?;
        Some(match self.roles.has("W") {
            true => And.apply([count, Known(bits - 1)]),
            false => Min { is_signed: false }.apply([count, Known(bits)]),
        })
    }

    pub(super) fn shift(
        &mut self,
        low: &Operand,
        count: &Operand,
        high: &Operand,
    ) -> Option<Value> {
        self.only(&["L", "R", "W", "HI", "U32", "S32", "U64", "S64"])?;
        let (count, is_signed) =
            (self.count(count, 32 * u32::from(self.width()))?, self.is_signed());
        Some(match (self.roles.has("L"), self.roles.has("HI")) {
            (true, false) => ShiftLeft.apply([self.word(low)?, count]),
            (true, true) => FunnelLeft.apply([self.word(low)?, self.word(high)?, count]),
            (false, false) => {
                FunnelRight { is_signed }.apply([self.word(low)?, self.word(high)?, count])
            }
            (false, true) => ShiftRight { is_signed }.apply([self.word(high)?, count]),
        })
    }

    pub(super) fn logic(
        &mut self,
        [a, b, c]: [&Operand; 3],
        table: &Operand,
        other: &Operand,
    ) -> Option<Outputs> {
        self.only(&["LUT", "PAND"])?;
        let (a, b) = (self.word(a)?, self.word(b)?);
        let word = match table.integer()? as u8 {
            0xc0 => And.apply([a, b]),
            0xfc => Or.apply([a, b]),
            0x3c => Xor.apply([a, b]),
            0x33 => Not.apply([b]),
            table => Logic(table).apply([a, b, self.word(c)?]),
        };
        let (other, is_set) = (self.predicate(other)?, is_set(word.clone()));
        let test = match self.roles.has("PAND") {
            true => select(other, is_set, Known(0)),
            false => select(other, Known(1), is_set),
        };
        Some(Outputs { words: vec![word], predicates: vec![test] })
    }

    pub(super) fn unary(&mut self, a: &Operand) -> Option<Value> {
        self.only(&["U32", "SH"])?;
        let a = self.word(a)?;
        Some(match self.roles.opcode {
            "IABS" => {
                Max { is_signed: true }.apply([a.clone(), Add.apply([Not.apply([a]), Known(1)])])
            }
            "POPC" => CountOnes.apply([a]),
            "BREV" => ReverseBits.apply([a]),
            // `FLO` finds the highest bit that differs from the sign, and gives -1 for none.
            _ => {
                let a = if self.is_signed() { Xor.apply([a.clone(), sign_of(a)]) } else { a };
                let zeros = LeadingZeros.apply([a.clone()]);
                match self.roles.has("SH") {
                    true => select(is_set(a), zeros, Known(u32::MAX)),
                    false => Add.apply([Not.apply([zeros]), Known(32)]),
                }
            }
        })
    }

    /// `SGXT d, a, length` and `BMSK d, position, length`.
    pub(super) fn bit_field(&mut self, a: &Operand, length: &Operand) -> Option<Value> {
        self.only(&["U32", "W"])?;
        let length = self.count(length, 32)?;
        if self.roles.opcode == "BMSK" {
            let ones = Not.apply([ShiftLeft.apply([Known(u32::MAX), length])]);
            return Some(ShiftLeft.apply([ones, self.count(a, 32)?]));
        }
        let unused = Add.apply([Not.apply([length]), Known(33)]);
        let raised = ShiftLeft.apply([self.word(a)?, unused.clone()]);
        Some(ShiftRight { is_signed: self.is_signed() }.apply([raised, unused]))
    }
}
