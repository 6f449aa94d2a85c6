//! Comparisons, and moves and logic of predicates.

use super::{Evaluation, Outputs, compare_words, is_set, words};
use crate::values::Operator::*;
use crate::values::Value::{self, Known, Unknown};
use crate::values::operator::{Test, not, select};
use crate::{Operand, Register};

impl Evaluation<'_> {
    pub(super) fn predicate_logic(
        &mut self,
        operands: [&Operand; 3],
        table: &Operand,
    ) -> Option<Outputs> {
        self.only(&["LUT"])?;
        let table = table.integer()?;
        let mut rows: Vec<Value> = (0..8).map(|row| Known((table >> row & 1) as u32)).collect();
        for operand in operands.into_iter().rev() {
            let test = self.predicate(operand)?;
            rows = rows
                .chunks(2)
                .map(|it| select(test.clone(), it[1].clone(), it[0].clone()))
                .collect();
        }
        Some(Outputs { words: Vec::new(), predicates: rows })
    }

    /// Under `.EX` the last operand is the outcome for the lower words.
    pub(super) fn set_predicates(&mut self) -> Option<Outputs> {
        let [a, b, other, lower @ ..] = self.roles.inputs else { return None };
        let test = Test::named(self.roles.instruction.modifiers().next()?)?;
        let lower = match lower {
            [] if !self.roles.has("EX") => None,
            [lower] if self.roles.has("EX") => Some(self.predicate(lower)?),
            _ => return None,
        };
        let (a, b) = (self.wide(a, self.width())?, self.wide(b, self.width())?);
        let outcome = compare_words(test, self.is_signed(), &a, &b, lower);
        let other = self.predicate(other)?;
        let combine = |outcome: Value| match () {
            () if self.roles.has("AND") => select(other.clone(), outcome, Known(0)),
            () if self.roles.has("OR") => select(other.clone(), Known(1), outcome),
            () if self.roles.has("XOR") => select(other.clone(), not(outcome.clone()), outcome),
            () => Unknown,
        };
        Some(Outputs {
            words: Vec::new(),
            predicates: [outcome.clone(), not(outcome)].map(combine).to_vec(),
        })
    }

    /// The bit where a byte that `.B1` or the like selects begins.
    fn byte_start(selector: &str) -> Option<u32> {
        ["", "B1", "B2", "B3"]
            .iter()
            .zip([0, 8, 16, 24])
            .find_map(|(it, start)| (*it == selector).then_some(start))
    }

    pub(super) fn pack_predicates(
        &mut self,
        file: &Operand,
        rest: &Operand,
        mask: &Operand,
    ) -> Option<Value> {
        let start =
            Self::byte_start(self.roles.instruction.modifiers().next().unwrap_or_default())?;
        let mask = u32::try_from(mask.integer()?).ok().filter(|&mask| mask < 0x80)?;
        let predicate =
            if file.is_named("PR") { Register::Predicate } else { Register::UniformPredicate };
        let mut parts = vec![And.apply([self.word(rest)?, Known(!(mask << start))])];
        for number in (0..7).filter(|number| mask >> number & 1 == 1) {
            let bit = (self.read)(predicate(number));
            parts.push(ShiftLeft.apply([bit, Known(start + u32::from(number))]));
        }
        Some(Add.apply(parts))
    }

    pub(super) fn unpack_predicates(
        &mut self,
        source: &Operand,
        mask: Option<&Operand>,
    ) -> Option<Outputs> {
        self.only(&[]).filter(|()| mask.is_none_or(|mask| mask.integer().is_some()))?;
        let start = Self::byte_start(source.suffix.trim_start_matches('.'))?;
        let word = source.register_name()?.register().map_or(Known(0), &mut *self.read);
        words((0..7).map(|number| is_set(And.apply([word.clone(), Known(1 << (start + number))]))))
    }
}
