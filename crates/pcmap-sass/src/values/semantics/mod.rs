//! What each integer, address and predicate instruction computes.
//!
//! An instruction with a modifier or an operand that is not described here gives unknown results.

mod arithmetic;
mod bits;
mod predicates;
mod sources;

use super::Operator::*;
use super::Source;
use super::Value::{self, Known, Unknown};
use super::operator::{Test, compare, not, select};
use crate::effects::Roles;
use crate::{Constant, Decoded, Guard, Operand, OperandKind, Register, Sign};

/// The value of each register that it writes when it takes effect. `read` gives those that it reads.
pub(super) fn results(
    decoded: &Decoded,
    read: &mut dyn FnMut(Register) -> Value,
) -> Vec<(Register, Value)> {
    let mut results: Vec<_> = decoded.writes().iter().map(|register| (register, Unknown)).collect();
    let Some(roles) = decoded.instruction().and_then(Roles::of) else { return results };
    let mut evaluation = Evaluation { decoded, roles, read };
    let Outputs { words, predicates } = evaluation.outputs().unwrap_or_default();
    let first = roles.results.iter().find(|result| !result.is_predicate());
    let data = (0..).map_while(|word| match first? {
        all if all.is_named("PR") => Some(Register::Predicate(word)),
        all if all.is_named("UPR") => Some(Register::UniformPredicate(word)),
        first => first.register()?.plus(word),
    });
    let tests = roles.results.iter().filter(|result| result.is_predicate()).zip(predicates);
    let tests = tests.filter_map(|(result, value)| Some((result.register()?, value)));
    for (register, value) in words.into_iter().zip(data).map(|(a, b)| (b, a)).chain(tests) {
        if let Some(slot) = results.iter_mut().find(|(written, _)| *written == register) {
            slot.1 = value;
        }
    }
    results
}

/// The same for an instruction that the loader patches.
pub(super) fn relocated(writer: &Decoded) -> Vec<(Register, Value)> {
    let is_move =
        matches!(writer.opcode(), Some("MOV" | "UMOV")) && writer.writes().iter().count() == 1;
    let patched = Value::Source(Source::Relocation { at: writer.offset });
    writer.writes().iter().filter(|_| is_move).map(|register| (register, patched.clone())).collect()
}

/// Whether the register may change even if this thread skips the instruction, as in `@P0 R2UR`.
pub(super) fn other_lanes_may_write(decoded: &Decoded, register: Register) -> bool {
    let guard = decoded.guard().and_then(Guard::register);
    register.file().is_uniform() && guard.is_some_and(|guard| !guard.file().is_uniform())
}

#[derive(Default)]
struct Outputs {
    /// Of the result that is no predicate.
    words: Vec<Value>,
    predicates: Vec<Value>,
}

fn words(words: impl IntoIterator<Item = Value>) -> Option<Outputs> {
    Some(Outputs { words: words.into_iter().collect(), predicates: Vec::new() })
}

/// A sum of one or two words, and what it carries out.
struct Sum {
    columns: Vec<Vec<Value>>,
}

impl Sum {
    fn new(width: u8) -> Self {
        Self { columns: vec![Vec::new(); width.into()] }
    }

    fn add(&mut self, words: impl IntoIterator<Item = Value>) {
        self.columns.iter_mut().zip(words).for_each(|(column, word)| column.push(word));
    }

    /// The hardware negates by inverting and adding 1, which shows in the carry.
    fn add_signed(&mut self, sign: Sign, words: Vec<Value>) {
        self.add(words.into_iter().map(|word| invert_if(sign != Sign::Plain, word)));
        self.add((sign == Sign::Negated).then_some(Known(1)));
    }

    fn finish(self) -> (Vec<Value>, Value) {
        let mut carry = Known(0);
        let word = |mut column: Vec<Value>| {
            column.push(carry.clone());
            carry = Carry.apply(column.clone());
            Add.apply(column)
        };
        (self.columns.into_iter().map(word).collect(), carry)
    }
}

fn invert_if(is_inverted: bool, word: Value) -> Value {
    if is_inverted { Not.apply([word]) } else { word }
}

fn sign_of(word: Value) -> Value {
    ShiftRight { is_signed: true }.apply([word, Known(31)])
}

/// `length` bits from bit `start`, extended to a word.
fn field(word: Value, start: u32, length: u32, is_signed: bool) -> Value {
    let raised = ShiftLeft.apply([word, Known(32 - length - start)]);
    ShiftRight { is_signed }.apply([raised, Known(32 - length)])
}

fn is_set(word: Value) -> Value {
    compare(Test::NotEqual, word, Known(0))
}

/// Of numbers of one or two words.
fn compare_words(
    test: Test,
    is_signed: bool,
    a: &[Value],
    b: &[Value],
    lower: Option<Value>,
) -> Value {
    let top = a.len() - 1;
    let step = |lower, (index, (a, b)): (usize, (&Value, &Value))| {
        let outcome =
            Compare { test, is_signed: is_signed && index == top }.apply([a.clone(), b.clone()]);
        Some(match lower {
            Some(lower) => select(compare(Test::Equal, a.clone(), b.clone()), lower, outcome),
            None => outcome,
        })
    };
    a.iter().zip(b).enumerate().fold(lower, step).unwrap_or(Unknown)
}

fn select_words(test: &Value, a: Vec<Value>, b: Vec<Value>) -> Vec<Value> {
    a.into_iter().zip(b).map(|(a, b)| select(test.clone(), a, b)).collect()
}

struct Evaluation<'a> {
    decoded: &'a Decoded,
    roles: Roles<'a>,
    read: &'a mut dyn FnMut(Register) -> Value,
}

impl Evaluation<'_> {
    fn outputs(&mut self) -> Option<Outputs> {
        let (roles, width) = (self.roles, self.width());
        match (roles.opcode, roles.inputs) {
            // `R2UR P0, UR4, R0` is for values that differ between lanes, and takes one lane's.
            ("MOV", [a]) if roles.results.len() == 1 => {
                self.only(&["64"])?;
                words(self.wide(a, width)?)
            }
            ("FSEL", [a, b, _]) if (a.sign, b.sign) != (Sign::Plain, Sign::Plain) => None,
            ("SEL" | "FSEL", [a, b, test]) => {
                self.only(&["64"])?;
                let test = self.predicate(test)?;
                words(select_words(&test, self.wide(a, width)?, self.wide(b, width)?))
            }
            ("IADD3" | "IADD" | "VIADD", _) => self.add(),
            ("IMAD" | "IMUL", _) => self.multiply(),
            ("IDP", [a, b, c]) => words([self.dot_product(a, b, c)?]),
            ("VABSDIFF", [a, b, c]) => words([self.add_distance(a, b, c)?]),
            ("LEA", _) => self.shift_and_add(),
            ("SHF", [low, count, high]) => words([self.shift(low, count, high)?]),
            ("LOP3", [a, b, c, table, other]) => self.logic([a, b, c], table, other),
            ("PLOP3", [a, b, c, table, ..]) => self.predicate_logic([a, b, c], table),
            ("ISETP", _) => self.set_predicates(),
            ("IMNMX" | "VIMNMX" | "VIMNMX3" | "VIADDMNMX", _) => self.bound(),
            ("IABS" | "POPC" | "BREV" | "FLO", [a]) => words([self.unary(a)?]),
            ("SGXT" | "BMSK", [a, b]) => words([self.bit_field(a, b)?]),
            ("PRMT", [a, selector, b]) => {
                self.only(&[])?;
                words([Permute.apply([self.word(a)?, self.word(b)?, self.word(selector)?])])
            }
            ("P2R", [file, rest, mask]) => words([self.pack_predicates(file, rest, mask)?]),
            ("R2P", [source, mask @ ..]) => self.unpack_predicates(source, mask.first()),
            ("HFMA2", [a, b, high, low]) => words([self.pair_of_halves([a, b], [high, low])?]),
            ("S2R" | "CS2R", [register]) => self.special_register(register),
            ("LDC", [place]) => self.load_constant(place).or_else(|| self.load()),
            _ => self.load(),
        }
    }

    /// `None` if it has any other modifier.
    fn only(&self, modifiers: &[&str]) -> Option<()> {
        self.roles.instruction.modifiers().all(|it| modifiers.contains(&it)).then_some(())
    }

    fn width(&self) -> u8 {
        1 + u8::from(self.roles.has_any(&["64", "S64", "U64"]))
    }

    fn is_signed(&self) -> bool {
        !self.roles.has_any(&["U32", "U64"])
    }

    /// An operand's words, and the sign that is still to be applied to them.
    fn signed(&mut self, operand: &Operand, width: u8) -> Option<(Sign, Vec<Value>)> {
        (operand.suffix.is_empty() && !operand.is_absolute && !operand.is_predicate())
            .then_some(())?;
        if let Some(integer) = operand.integer() {
            let words = [integer as u32, (integer >> 32) as u32].map(Known);
            return Some((Sign::Plain, words.into_iter().take(width.into()).collect()));
        }
        let word = |word: u8| match (&operand.kind, Constant::of(operand)) {
            (OperandKind::Register(name), _) => {
                let register = name.register().and_then(|first| first.plus(word));
                Some(register.map_or(Known(0), &mut *self.read))
            }
            (_, Some(Constant { bank, offset, index: None })) => {
                Some(self.constant(bank, i64::from(offset) + 4 * i64::from(word)))
            }
            _ => None,
        };
        Some((operand.sign, (0..width).map(word).collect::<Option<_>>()?))
    }

    fn wide(&mut self, operand: &Operand, width: u8) -> Option<Vec<Value>> {
        let (sign, words) = self.signed(operand, width)?;
        let mut sum = Sum::new(width);
        sum.add_signed(sign, words);
        Some(sum.finish().0)
    }

    fn word(&mut self, operand: &Operand) -> Option<Value> {
        self.wide(operand, 1)?.pop()
    }

    fn predicate(&mut self, operand: &Operand) -> Option<Value> {
        let name = operand.register_name()?;
        let value = match (operand.is_predicate(), operand.suffix.as_str()) {
            (true, "") => name.register().map_or(Known(1), &mut *self.read),
            (false, ".SIGN") => is_set(sign_of(name.register().map_or(Known(0), &mut *self.read))),
            _ => return None,
        };
        Some(if operand.sign == Sign::Plain { value } else { not(value) })
    }
}
