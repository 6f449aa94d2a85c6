//! Turns a floating-point instruction of either side into a [`Real`].

use pcmap_sass::values::{FloatOperation, FloatOperator, Operator, Precision};
use pcmap_sass::{Operand, OperandKind, Register, Sign};
use smallvec::SmallVec;

use super::{Half, Kind, Number, Real, ZERO};
use crate::recover::align::graph::arithmetic::Term;
use crate::recover::align::graph::convention::variable;
use crate::recover::align::graph::ptx_opcode::Opcode;
use crate::recover::align::graph::sample::Word;

impl Number {
    pub(super) fn plain(upper: Half, lower: Half) -> Self {
        Self { upper, lower, is_absolute: false, is_negated: false }
    }

    fn constant(bits: u64, is_double: bool) -> Self {
        let [lower, upper] = [bits, bits >> 32].map(|it| Half::Fixed(Word::constant(it as u32)));
        if is_double { Self::plain(upper, lower) } else { Self::plain(lower, ZERO) }
    }
}

impl Real {
    /// `None` if it is not described, as for half precision.
    pub(in crate::recover::align) fn of_ptx(opcode: &Opcode, terms: &[Term]) -> Option<Self> {
        use FloatOperator::*;
        let is_whole = |bits| opcode.types.iter().all(|it| it.is_float && bits == it.bits);
        let combination = opcode.combination().unwrap_or(Operator::And);
        let is_double = opcode.types.last()?.bits == 64;
        let kind = match opcode.name() {
            "cvt" if opcode.has("f32") && opcode.has("f64") => Kind::Step(Convert),
            "cvt" if opcode.types.iter().all(|it| it.is_float) => {
                match [opcode.types[0].bits, opcode.types.last()?.bits] {
                    [32, 16] if !opcode.widens_bfloat() => Kind::Step(Widen { is_upper: false }),
                    [16, 32] => Kind::Step(Narrow),
                    _ => return None,
                }
            }
            _ if !is_whole(32) && !is_whole(64) || opcode.is_packed() => return None,
            "add" | "sub" => Kind::Step(Add),
            "mul" | "fma" | "mad" => Kind::Step(Multiply { exponent: 0 }),
            "rcp" => Kind::Step(Reciprocal),
            "rsqrt" => Kind::Step(ReciprocalRoot),
            "div" => Kind::Divide,
            "sqrt" if !opcode.has("approx") => Kind::Root,
            "setp" => Kind::Step(match opcode.test() {
                Some(test) => Compare(test, combination),
                None => AreNumbers(opcode.has("num"), combination),
            }),
            _ => return None,
        };
        let number = |term: &Term| match *term {
            Term::Number(bits) => Number::constant(bits, is_double),
            Term::Read { first, words: 2, .. } if is_double => {
                Number::plain(Half::Read(first.saturating_add(1)), Half::Read(first))
            }
            Term::Read { first, .. } => Number::plain(Half::Read(first), ZERO),
        };
        let count = if opcode.name() == "setp" { 2 } else { 3 };
        let mut numbers: SmallVec<[Number; 3]> = terms.iter().take(count).map(number).collect();
        numbers.last_mut()?.is_negated = opcode.name() == "sub";
        let predicate = match terms.get(count) {
            Some(&Term::Read { first, is_negated, .. }) => Some((Half::Read(first), is_negated)),
            _ => None,
        };
        Some(Self { kind, is_double, numbers, predicate })
    }

    /// With its operation's reads, and what that takes from a constant bank.
    pub(in crate::recover::align) fn of_sass(
        float: FloatOperation,
        reads: &[u32],
        banked: [Word; 2],
    ) -> Option<Self> {
        let is_double = float.precision != Precision::Single;
        let read = |register: Option<Register>| {
            let at = reads.iter().position(|&it| Some(it) == register.map(variable));
            at.map_or(ZERO, |at| Half::Read(at as u8))
        };
        let number = |operand: &Operand| {
            let stored = |[first, second]: [Half; 2]| match float.precision {
                Precision::Double => Number::plain(second, first),
                Precision::Single | Precision::UpperWord => Number::plain(first, ZERO),
            };
            let immediate = |value: f64| match is_double {
                true => Number::constant(value.to_bits(), true),
                false => Number::constant((value as f32).to_bits().into(), false),
            };
            let number = match operand.kind {
                OperandKind::Register(name) => {
                    stored([0, 1].map(|word| read(name.register().and_then(|it| it.plus(word)))))
                }
                OperandKind::Constant { .. } => stored(banked.map(Half::Fixed)),
                OperandKind::Integer(magnitude) => immediate(magnitude as f64),
                // A NaN's text lacks its bits, which may be half of a double.
                OperandKind::Float(it) if !it.value().is_nan() => immediate(it.value()),
                _ => return None,
            };
            let is_negated = operand.sign == Sign::Negated;
            Some(Number { is_absolute: operand.is_absolute, is_negated, ..number })
        };
        let predicate = float.predicate.map(|guard| match guard.register() {
            Some(register) => (read(Some(register)), guard.is_negated),
            None => (ZERO, false),
        });
        let numbers = float.operands.iter().map(number).collect::<Option<_>>()?;
        Some(Self { kind: Kind::Step(float.operator), is_double, numbers, predicate })
    }
}
