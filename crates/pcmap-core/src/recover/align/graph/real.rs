//! What floating-point instructions compute, in PTX and in SASS, on [`Residue`]s.

use pcmap_sass::values::{FloatOperation, FloatOperator, Operator, Precision};
use pcmap_sass::{Operand, OperandKind, Register, Sign};
use smallvec::SmallVec;

use super::arithmetic::Term;
use super::convention::variable;
use super::operation::Operation;
use super::ptx_opcode::Opcode;
use super::residue::{Bits, Residue, SIGN};
use super::sample::{Word, mix};

#[derive(Clone, Copy, Debug)]
enum Half {
    /// An index into the operation's reads.
    Read(u8),
    Fixed(Word),
}

const ZERO: Half = Half::Fixed(Word { number: 0, inputs: 0 });

#[derive(Clone, Copy, Debug)]
struct Number {
    upper: Half,
    lower: Half,
    is_absolute: bool,
    is_negated: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Kind {
    Step(FloatOperator),
    Divide,
    Root,
}

#[derive(Clone, Debug)]
pub struct Real {
    kind: Kind,
    /// Of its operands.
    is_double: bool,
    numbers: SmallVec<[Number; 3]>,
    /// What it selects by or is joined with, which is true if there is none.
    predicate: Option<(Half, bool)>,
}

impl Number {
    fn plain(upper: Half, lower: Half) -> Self {
        Self { upper, lower, is_absolute: false, is_negated: false }
    }

    fn constant(bits: u64, is_double: bool) -> Self {
        let [lower, upper] = [bits, bits >> 32].map(|it| Half::Fixed(Word::constant(it as u32)));
        if is_double { Self::plain(upper, lower) } else { Self::plain(lower, ZERO) }
    }
}

impl Real {
    /// `None` if it is not described, as for half precision.
    pub(super) fn of_ptx(opcode: &Opcode, terms: &[Term]) -> Option<Self> {
        use FloatOperator::*;
        let is_whole = |bits| opcode.types.iter().all(|it| it.is_float && bits == it.bits);
        let combination = opcode.combination().unwrap_or(Operator::And);
        let is_double = opcode.types.last()?.bits == 64;
        let kind = match opcode.name() {
            "cvt" if opcode.has("f32") && opcode.has("f64") => Kind::Step(Convert),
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

    /// `operation` has its reads, and what it takes from a constant bank.
    pub(super) fn of_sass(float: FloatOperation, operation: &Operation) -> Option<Self> {
        let is_double = float.precision != Precision::Single;
        let read = |register: Option<Register>| {
            let at = operation.reads.iter().position(|&it| Some(it) == register.map(variable));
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
                OperandKind::Constant { .. } => stored(operation.banked.map(Half::Fixed)),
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

    /// Each with its inputs. Those that it lacks are 0.
    fn operands(&self, reads: &[Word]) -> [(Bits, u32); 3] {
        let absent = Number::plain(ZERO, ZERO);
        std::array::from_fn(|index| {
            let number = self.numbers.get(index).unwrap_or(&absent);
            let [upper, lower] = [number.upper, number.lower].map(|it| it.word(reads));
            let kept = if number.is_absolute { !SIGN } else { u32::MAX };
            let signed = upper.number & kept ^ if number.is_negated { SIGN } else { 0 };
            let bits = Bits { upper: signed, lower: lower.number, is_double: self.is_double };
            (bits, upper.inputs | lower.inputs)
        })
    }

    /// A hash of the constants that it compares with. ptxas keeps those, unlike an integer's bounds.
    pub fn bounds(&self, reads: &[Word]) -> u32 {
        let constants = self.operands(reads).into_iter().filter(|it| it.1 == 0);
        constants.fold(0, |sum, it| sum.wrapping_add(mix(it.0.upper & !SIGN)))
    }

    /// Returns whether it only compares or passes on, so that the other side is sure to agree.
    pub fn evaluate(&self, reads: &[Word], results: &mut [Word]) -> bool {
        use FloatOperator::*;
        let operands = self.operands(reads);
        let [a, b, c] = operands.map(|it| it.0);
        let predicate = self.predicate.map_or(Word::constant(1), |(half, is_negated)| {
            let word = half.word(reads);
            Word { number: word.number & 1 ^ u32::from(is_negated), ..word }
        });
        let inputs = operands.iter().fold(predicate.inputs, |all, it| all | it.1);
        let mut give = |[first, second]: [u32; 2]| {
            let words = [first, second].map(|number| Word { number, inputs });
            results.iter_mut().rev().zip(words).for_each(|(result, word)| *result = word);
        };
        let is_zero = |index: usize| operands[index].1 == 0 && operands[index].0.upper << 1 == 0;
        let passed = match self.kind {
            // So SASS changes a sign.
            Kind::Step(Add) if is_zero(0) => Some(b),
            Kind::Step(Add) if is_zero(1) => Some(a),
            Kind::Step(Select) => Some(if predicate.number == 1 { a } else { b }),
            _ => None,
        };
        if let Some(Bits { upper, lower, .. }) = passed {
            give([upper, lower]);
            return true;
        }
        let (x, y) = (a.residue(), || b.residue());
        let result = match self.kind {
            Kind::Step(Add | Select) => x + y(),
            Kind::Step(Multiply { exponent }) => (x * y()).scaled(exponent.into()) + c.residue(),
            Kind::Step(Reciprocal) => x.reciprocal(),
            Kind::Step(ReciprocalRoot) => estimate(x),
            // Any factor keeps it apart from its operand.
            Kind::Step(Convert) => x * Residue::of(0x1357_9bdf),
            Kind::Divide => x * y().reciprocal(),
            Kind::Root => root(x, self.is_double),
            Kind::Step(Compare(_, combination) | AreNumbers(_, combination)) => {
                let holds = match self.kind {
                    Kind::Step(Compare(test, _)) => test.holds(a.order(), b.order()),
                    _ => self.kind == Kind::Step(AreNumbers(true, combination)),
                };
                for (index, result) in (0..).zip(results) {
                    let number =
                        combination.evaluate(&[u32::from(holds) ^ index, predicate.number]);
                    *result = Word { number: number.unwrap_or(0), inputs };
                }
                return true;
            }
        };
        let tag = [a, b, c].iter().fold(0, |sum: u32, it| sum.wrapping_add(mix(it.upper & !SIGN)));
        let upper = result.word(tag);
        give([upper, mix(upper & !SIGN)]);
        false
    }
}

impl Half {
    fn word(self, reads: &[Word]) -> Word {
        match self {
            Self::Read(index) => reads.get(usize::from(index)).copied().unwrap_or_default(),
            Self::Fixed(word) => word,
        }
    }
}

/// Of a reciprocal root. Half of all residues have none, so this is a hash.
fn estimate(square: Residue) -> Residue {
    Residue::of(mix(square.word(0)))
}

/// By the steps that ptxas takes from the estimate.
fn root(square: Residue, is_double: bool) -> Residue {
    let mut inverse = estimate(square);
    let mut half = inverse.scaled(-1);
    if is_double {
        let error = Residue::ONE - square * inverse * inverse;
        inverse = inverse + (Residue::of(3) * error + Residue::of(4)).scaled(-3) * inverse * error;
        // It halves by taking 1 from the exponent.
        half = Bits { upper: inverse.word(0).wrapping_sub(1 << 20), lower: 0, is_double }.residue();
    }
    let root = square * inverse;
    root + (square - root * root) * half
}
