//! Sums, products and bounds.

use super::{Evaluation, Outputs, Sum, compare_words, field, is_set, select_words, sign_of, words};
use crate::Operand;
use crate::values::Operator::*;
use crate::values::Value::{self, Known};
use crate::values::operator::{Test, compare, not, select};

impl Evaluation<'_> {
    /// Adds the operands, of which predicates are carries.
    fn add_all(&mut self, sum: &mut Sum, operands: &[Operand]) -> Option<()> {
        for operand in operands {
            if operand.is_predicate() {
                sum.add([self.predicate(operand)?]);
            } else {
                let (sign, words) = self.signed(operand, sum.columns.len() as u8)?;
                sum.add_signed(sign, words);
            }
        }
        Some(())
    }

    pub(super) fn add(&mut self) -> Option<Outputs> {
        self.only(&["X", "64", "32", "S32"])?;
        let mut sum = Sum::new(self.width());
        self.add_all(&mut sum, self.roles.inputs)?;
        let (words, carry) = sum.finish();
        let kept =
            self.roles.results.iter().filter(|it| it.is_predicate() && it.register().is_some());
        let is_term = |it: &&Operand| it.register_name().is_none() || it.register().is_some();
        let terms = self.roles.inputs.iter().filter(|it| !it.is_predicate()).filter(is_term);
        // Three terms can carry 2. Only the sum of the two predicates is then sure to be right.
        let predicates = match (kept.count(), terms.count()) {
            (2, _) => [0, 1].map(|n| compare(Test::Greater, carry.clone(), Known(n))).to_vec(),
            (_, ..=2) => vec![is_set(carry)],
            _ => Vec::new(),
        };
        Some(Outputs { words, predicates })
    }

    pub(super) fn multiply(&mut self) -> Option<Outputs> {
        self.only(&["MOV", "SHL", "IADD", "U32", "WIDE", "HI", "X"])?;
        let [a, b, rest @ ..] = self.roles.inputs else { return None };
        let factors = [self.word(a)?, self.word(b)?];
        let mut sum = Sum::new(1 + u8::from(self.roles.has_any(&["WIDE", "HI"])));
        let high = MultiplyHigh { is_signed: self.is_signed() }.apply(factors.clone());
        sum.add([Multiply.apply(factors), high]);
        self.add_all(&mut sum, rest)?;
        let (mut words, carry) = sum.finish();
        words.drain(..usize::from(self.roles.has("HI")));
        Some(Outputs { words, predicates: vec![is_set(carry)] })
    }

    /// `IDP.4A` multiplies bytes by bytes, and `IDP.2A` halves by the lower or upper two bytes.
    pub(super) fn dot_product(&mut self, a: &Operand, b: &Operand, c: &Operand) -> Option<Value> {
        self.only(&["4A", "2A", "LO", "HI", "U8", "S8", "U16", "S16"])?;
        let modifiers: Vec<_> = self.roles.instruction.modifiers().collect();
        let [a_is_signed, b_is_signed] = modifiers.last_chunk()?.map(|it| it.starts_with('S'));
        let bits = if self.roles.has("2A") { 16 } else { 8 };
        let first_byte = if self.roles.has("HI") { 2 } else { 0 };
        let (a, b) = (self.word(a)?, self.word(b)?);
        let products = (0..32 / bits).map(|index| {
            let a = field(a.clone(), bits * index, bits, a_is_signed);
            Multiply.apply([a, field(b.clone(), 8 * (first_byte + index), 8, b_is_signed)])
        });
        Some(Add.apply(products.chain([self.word(c)?])))
    }

    pub(super) fn add_distance(&mut self, a: &Operand, b: &Operand, c: &Operand) -> Option<Value> {
        self.only(&["U32"])?;
        let (is_signed, pair) = (self.is_signed(), [self.word(a)?, self.word(b)?]);
        let [least, most] = [Min { is_signed }, Max { is_signed }].map(|it| it.apply(pair.clone()));
        Some(Add.apply([most, Not.apply([least]), Known(1), self.word(c)?]))
    }

    /// `LEA d, a, b, count`, and `LEA.HI d, a, b, upper half of a, count` for the next word.
    pub(super) fn shift_and_add(&mut self) -> Option<Outputs> {
        self.only(&["HI", "X", "SX32"])?;
        let inputs = self.roles.inputs;
        let end = inputs.iter().position(Operand::is_predicate).unwrap_or(inputs.len());
        let [a, b, upper @ .., count] = &inputs[..end] else { return None };
        let ((sign, mut low), count) = (self.signed(a, 1)?, self.word(count)?);
        let low = low.pop()?;
        let shifted = match (self.roles.has("HI"), upper) {
            (false, []) => ShiftLeft.apply([low, count]),
            (true, []) if self.roles.has("SX32") => {
                FunnelLeft.apply([low.clone(), sign_of(low), count])
            }
            (true, [upper]) => FunnelLeft.apply([low, self.word(upper)?, count]),
            _ => return None,
        };
        let mut sum = Sum::new(1);
        sum.add_signed(sign, vec![shifted]);
        self.add_all(&mut sum, std::slice::from_ref(b))?;
        self.add_all(&mut sum, &inputs[end..])?;
        let (words, carry) = sum.finish();
        Some(Outputs { words, predicates: vec![is_set(carry)] })
    }

    /// The least of the operands if the predicate holds, and else the greatest.
    pub(super) fn bound(&mut self) -> Option<Outputs> {
        self.only(&["U32", "S32", "U64", "S64"])?;
        let inputs = self.roles.inputs;
        let (numbers, tests) = inputs.split_at(inputs.iter().position(Operand::is_predicate)?);
        if tests.len() > 1 && self.predicate(&tests[1])? != Known(0) {
            return None;
        }
        let (is_min, is_signed, width) =
            (self.predicate(&tests[0])?, self.is_signed(), self.width());
        let mut numbers: Vec<_> =
            numbers.iter().map(|it| self.wide(it, width)).collect::<Option<_>>()?;
        if self.roles.opcode == "VIADDMNMX" && numbers.len() == 3 {
            let sum = Add.apply(numbers.drain(..2).flatten());
            numbers.push(vec![sum]);
        }
        let pick = |a: Vec<Value>, b: Vec<Value>| {
            if width == 1 {
                let [least, most] = [Min { is_signed }, Max { is_signed }]
                    .map(|it| it.apply([&a[..], &b].concat()));
                return vec![select(is_min.clone(), least, most)];
            }
            let is_less = compare_words(Test::Less, is_signed, &a, &b, None);
            select_words(&select(is_min.clone(), is_less.clone(), not(is_less)), a, b)
        };
        words(numbers.into_iter().reduce(pick)?)
    }
}
