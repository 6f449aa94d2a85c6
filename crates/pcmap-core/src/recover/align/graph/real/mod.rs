//! What floating-point instructions compute, in PTX and in SASS, on [`Residue`]s.

mod lowering;
mod residue;

use pcmap_sass::values::FloatOperator::{self, *};
use pcmap_sass::values::Operator;
use smallvec::SmallVec;

use self::residue::Bits;
pub use self::residue::{Residue, SIGN};
use super::sample::{Word, mix};

#[derive(Clone, Copy, Debug)]
enum Half {
    /// An index into the operation's reads.
    Read(u8),
    Fixed(Word),
}

const HALF_MAGNITUDE: u32 = 0x7fff;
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

enum Outcome {
    Computed(Residue),
    /// One of its operands.
    Passed(Bits),
    Halves(u32),
    Test(bool, Operator),
}

impl Real {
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
        constants.map(|it| it.0.hash()).fold(0, u32::wrapping_add)
    }

    /// Returns whether it only compares or passes on, so that the other side is sure to agree.
    pub fn evaluate(&self, reads: &[Word], results: &mut [Word]) -> bool {
        let operands = self.operands(reads);
        let predicate = self.predicate.map_or(Word::constant(1), |(half, is_negated)| {
            let word = half.word(reads);
            Word { number: word.number & 1 ^ u32::from(is_negated), ..word }
        });
        let inputs = operands.iter().fold(predicate.inputs, |all, it| all | it.1);
        let (numbers, is_exact) = match self.outcome(operands, predicate.number == 1) {
            Outcome::Passed(Bits { upper, lower, .. }) => ([lower, upper], true),
            Outcome::Test(holds, combination) => {
                for (index, result) in (0..).zip(results) {
                    let number =
                        combination.evaluate(&[u32::from(holds) ^ index, predicate.number]);
                    *result = Word { number: number.unwrap_or(0), inputs };
                }
                return true;
            }
            Outcome::Halves(word) => ([0, word], false),
            Outcome::Computed(residue) => {
                let tag = operands.iter().map(|it| it.0.hash()).fold(0, u32::wrapping_add);
                let upper = residue.word(tag);
                ([mix(upper & !SIGN), upper], false)
            }
        };
        for (result, number) in results.iter_mut().rev().zip(numbers.into_iter().rev()) {
            *result = Word { number, inputs };
        }
        is_exact
    }

    fn outcome(&self, operands: [(Bits, u32); 3], predicate: bool) -> Outcome {
        use Outcome::*;
        let all @ [a, b, c] = operands.map(|it| it.0);
        let given = &all[..self.numbers.len().min(3)];
        let is_zero = |index: usize| operands[index].1 == 0 && all[index].upper & !SIGN == 0;
        let is_one = |index: usize| operands[index].1 == 0 && all[index].residue() == Residue::ONE;
        let step = match self.kind {
            Kind::Step(step) => step,
            Kind::Divide => return Computed(a.residue() * b.residue().reciprocal()),
            Kind::Root => return Computed(root(a.residue(), self.is_double)),
        };
        match step {
            // So SASS changes a sign.
            Add if is_zero(0) => Passed(b),
            Add if is_zero(1) => Passed(a),
            Add => Computed(a.residue() + b.residue()),
            // ptxas drops such a product.
            Multiply { exponent: 0 } if is_zero(2) && is_one(0) => Passed(b),
            Multiply { exponent: 0 } if is_zero(2) && is_one(1) => Passed(a),
            Multiply { exponent } => {
                Computed((a.residue() * b.residue()).scaled(exponent.into()) + c.residue())
            }
            Reciprocal => Computed(a.residue().reciprocal()),
            ReciprocalRoot => Computed(estimate(a.residue())),
            // Any factor keeps it apart from its operand.
            Convert => Computed(a.residue() * Residue::of(0x1357_9bdf)),
            Widen { is_upper } => {
                let word = given.last().map_or(0, |it| it.upper);
                Computed(Residue::of(mix(word >> (16 * u32::from(is_upper)) & HALF_MAGNITUDE)))
            }
            Narrow => {
                Halves(given.iter().fold(0, |word, it| word << 16 | it.hash() & HALF_MAGNITUDE))
            }
            Select => Passed(if predicate { a } else { b }),
            Compare(test, combination) => Test(test.holds(a.order(), b.order()), combination),
            AreNumbers(holds, combination) => Test(holds, combination),
        }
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
