//! What each integer, address and predicate instruction computes.
//!
//! An instruction with a modifier or an operand that is not described here gives unknown results.

use super::Operator::*;
use super::Source;
use super::Value::{self, Known, Unknown};
use super::operator::{Test, compare, not, select};
use crate::effects::Roles;
use crate::float::Format;
use crate::{AccessKind, Category, Constant, Decoded, Operand, OperandKind, Register, Sign};

/// Special registers that are fixed for the life of a thread, by how their names start.
const STEADY_REGISTERS: [&str; 13] = [
    "SR_TID",
    "SR_CTAID",
    "SR_NTID",
    "SR_LANEID",
    "SR_EQMASK",
    "SR_LTMASK",
    "SR_LEMASK",
    "SR_GTMASK",
    "SR_GEMASK",
    "SR_CgaCtaId",
    "SR_CgaSize",
    "SR_SWIN",
    "SR_LWIN",
];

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
            ("MOV", [a]) => {
                self.only(&["64"])?;
                words(self.wide(a, width)?)
            }
            ("SEL", [a, b, test]) => {
                self.only(&["64"])?;
                let test = self.predicate(test)?;
                words(select_words(&test, self.wide(a, width)?, self.wide(b, width)?))
            }
            ("IADD3" | "IADD" | "VIADD", _) => self.add(),
            ("IMAD" | "IMUL", _) => self.multiply(),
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
            ("R2P", [source, mask]) => self.unpack_predicates(source, mask),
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

    fn constant(&self, bank: u8, offset: i64) -> Value {
        let Some(offset) = u16::try_from(offset).ok().map(u32::from) else { return Unknown };
        Value::Source(match offset.checked_sub(self.decoded.sm.first_argument()) {
            Some(offset) if bank == 0 => Source::Argument { offset },
            _ => Source::Constant { bank, offset },
        })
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

    fn add(&mut self) -> Option<Outputs> {
        self.only(&["X", "64"])?;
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

    fn multiply(&mut self) -> Option<Outputs> {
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

    /// `LEA d, a, b, count`, and `LEA.HI d, a, b, upper half of a, count` for the next word.
    fn shift_and_add(&mut self) -> Option<Outputs> {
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

    /// A count wraps under `.W`, and else stops at the width.
    fn count(&mut self, operand: &Operand, bits: u32) -> Option<Value> {
        let count = self.word(operand)?;
        Some(match self.roles.has("W") {
            true => And.apply([count, Known(bits - 1)]),
            false => Min { is_signed: false }.apply([count, Known(bits)]),
        })
    }

    fn shift(&mut self, low: &Operand, count: &Operand, high: &Operand) -> Option<Value> {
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

    fn logic(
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

    fn predicate_logic(&mut self, operands: [&Operand; 3], table: &Operand) -> Option<Outputs> {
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
    fn set_predicates(&mut self) -> Option<Outputs> {
        let [a, b, other, lower @ ..] = self.roles.inputs else { return None };
        let test = match self.roles.instruction.modifiers().next()? {
            "EQ" => Test::Equal,
            "NE" => Test::NotEqual,
            "LT" => Test::Less,
            "LE" => Test::LessOrEqual,
            "GT" => Test::Greater,
            "GE" => Test::GreaterOrEqual,
            _ => return None,
        };
        let lower = match lower {
            [] => None,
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

    /// The least of the operands if the predicate holds, and else the greatest.
    fn bound(&mut self) -> Option<Outputs> {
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

    fn unary(&mut self, a: &Operand) -> Option<Value> {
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
    fn bit_field(&mut self, a: &Operand, length: &Operand) -> Option<Value> {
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

    /// The bit where a byte that `.B1` or the like selects begins.
    fn byte_start(selector: &str) -> Option<u32> {
        ["", "B1", "B2", "B3"]
            .iter()
            .zip([0, 8, 16, 24])
            .find_map(|(it, start)| (*it == selector).then_some(start))
    }

    fn pack_predicates(&mut self, file: &Operand, rest: &Operand, mask: &Operand) -> Option<Value> {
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

    fn unpack_predicates(&mut self, source: &Operand, mask: &Operand) -> Option<Outputs> {
        self.only(&[]).and(mask.integer())?;
        let start = Self::byte_start(source.suffix.trim_start_matches('.'))?;
        let word = source.register_name()?.register().map_or(Known(0), &mut *self.read);
        words((0..7).map(|number| is_set(And.apply([word.clone(), Known(1 << (start + number))]))))
    }

    /// `HFMA2 R0, -RZ, RZ, 0, 1` is how ptxas moves a constant on an idle pipe.
    fn pair_of_halves(&self, [a, b]: [&Operand; 2], halves: [&Operand; 2]) -> Option<Value> {
        self.only(&["MMA"])?;
        let is_zero = |it: &Operand| it.register_name().is_some() && it.register().is_none();
        let is_move = is_zero(a) && is_zero(b) && (a.sign, b.sign) == (Sign::Negated, Sign::Plain);
        let [high, low] = halves.map(|half| match half.kind {
            OperandKind::Float(float) if is_move => float.encode(Format::HALF),
            _ => None,
        });
        Some(Known(high? << 16 | low?))
    }

    fn special_register(&self, register: &Operand) -> Option<Outputs> {
        let OperandKind::SpecialRegister(name) = &register.kind else { return None };
        let starts_with = |starts: &[&str]| starts.iter().any(|start| name.starts_with(start));
        if name == "SRZ" {
            return words([Known(0), Known(0)]);
        }
        if starts_with(&["SR_CLOCK", "SR_GLOBALTIMER"]) {
            return words(
                [0, 1].map(|word| Value::Source(Source::Clock { at: self.decoded.offset, word })),
            );
        }
        words(
            starts_with(&STEADY_REGISTERS)
                .then(|| Value::Source(Source::SpecialRegister(name.clone()))),
        )
    }

    /// `None` if the place is not known.
    fn load_constant(&mut self, place: &Operand) -> Option<Outputs> {
        self.only(&["U8", "S8", "U16", "S16", "64", "128"])?;
        let Constant { bank, offset, index } = Constant::of(place)?;
        let index = index.map_or(Some(0), |index| (self.read)(index).known())?;
        let start = i64::from(offset) + i64::from(index.cast_signed());
        let size = self.decoded.effects().accesses.first()?.size?;
        (start % i64::from(size) == 0).then_some(())?;
        if size >= 4 {
            return words(
                (0..size / 4).map(|word| self.constant(bank, start + 4 * i64::from(word))),
            );
        }
        let (word, below) = (self.constant(bank, start & !3), 8 * (start & 3) as u32);
        let raised = ShiftLeft.apply([word, Known(32 - 8 * size - below)]);
        let is_signed = self.roles.has_any(&["S8", "S16"]);
        words([ShiftRight { is_signed }.apply([raised, Known(32 - 8 * size)])])
    }

    fn load(&self) -> Option<Outputs> {
        let access = self.decoded.effects().accesses.first()?;
        let is_read = matches!(access.kind, AccessKind::Load | AccessKind::Atomic(_));
        // 256 bits go to two operands, and a matrix is spread over the lanes.
        let is_plain = !self.roles.has("256") && self.roles.opcode != "LDSM";
        let loaded = |word| Value::Source(Source::Load { at: self.decoded.offset, word });
        match self.roles.category {
            _ if !is_read || !is_plain => None,
            Category::Synchronization if access.kind == AccessKind::Load => {
                Some(Outputs { words: Vec::new(), predicates: vec![loaded(0)] })
            }
            Category::Memory | Category::Synchronization => words((0..4).map(loaded)),
            _ => None,
        }
    }
}
