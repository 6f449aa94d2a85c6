//! One row of the table: which words it holds for, and how it spells them.

use std::fmt::Write;
use std::ops::RangeInclusive;

use crate::Offset;
use crate::effects::may_end_block;
use crate::float::Format;
use crate::instruction::Float;
use crate::print::{write_hex, write_register};
use crate::register::{File, RegisterName};

/// Stalls, scoreboards and reuse flags.
pub(super) const SCHEDULING: u128 = (1 << 126) - (1 << 105);
const GUARD: u128 = 0xf << 12;
/// Without it the reuse flags mean something else, which compilers don't use on arithmetic.
const YIELD_FLAG: u128 = 1 << 109;
const REUSE_FLAGS: u128 = 0xf << 122;

#[derive(Debug)]
pub(crate) struct Form {
    pub opcode: &'static str,
    /// The kind of its guard, if bits 12 to 15 are one.
    pub guard: Option<File>,
    /// Whether bits 32 to 63 are one number, or two halves.
    pub has_immediate: bool,
    /// False if control surely goes on to the next instruction.
    pub may_end_block: bool,
    pub(super) fixed: u128,
    pub(super) value: u128,
    pub(super) parts: Vec<Part>,
    /// The indexes of the parts that some words have no text for.
    partial: Vec<usize>,
}

#[derive(Debug)]
pub(super) enum Part {
    Text(&'static str),
    Choice { bits: Vec<Term>, mask: u128, texts: Vec<Option<&'static str>> },
    Number(Number),
}

#[derive(Debug)]
pub(super) struct Number {
    kind: Kind,
    terms: Vec<Term>,
    constant: i128,
    is_relative: bool,
    mask: u128,
    /// Settings of its bits that the form does not hold for.
    excluded: Vec<u128>,
}

#[derive(Clone, Copy, Debug)]
enum Kind {
    Register(File),
    /// Decimal, after a prefix.
    Numbered(&'static str),
    Hex,
    Float(Format),
}

/// A run of bits, read as a number and multiplied.
#[derive(Clone, Copy, Debug)]
pub(super) struct Term {
    low: u32,
    width: u32,
    is_signed: bool,
    weight: i64,
}

impl Term {
    fn parse(text: &str) -> Option<Self> {
        let (bits, weight) = text.split_once('*').unwrap_or((text, "1"));
        let range = parse_range(bits.trim_end_matches('s'))?;
        let (low, width) = (*range.start(), range.end() + 1 - range.start());
        let term =
            Self { low, width, is_signed: bits.ends_with('s'), weight: weight.parse().ok()? };
        (width <= u64::BITS).then_some(term)
    }

    fn mask(self) -> u128 {
        ((1 << self.width) - 1) << self.low
    }

    fn value(self, word: u128) -> i128 {
        let unused = u64::BITS - self.width;
        let top = ((word >> self.low) as u64) << unused;
        let bits: i128 = if self.is_signed {
            (top.cast_signed() >> unused).into()
        } else {
            (top >> unused).into()
        };
        bits * i128::from(self.weight)
    }
}

fn parse_range(text: &str) -> Option<RangeInclusive<u32>> {
    let (first, last) = text.split_once('-').unwrap_or((text, text));
    Some(first.parse().ok()?..=last.parse().ok()?)
}

/// Whether `sm` is among architectures such as `70-103,110`.
pub(super) fn lists(architectures: &str, sm: u32) -> bool {
    architectures.split(',').filter_map(parse_range).any(|range| range.contains(&sm))
}

/// `73,75-76` as one number, with the first bit lowest.
fn parse_bits(text: &str) -> Option<Vec<Term>> {
    let mut place = 0;
    let term = |text| {
        let term = Term { weight: 1 << place, ..Term::parse(text)? };
        place += term.width;
        Some(term)
    };
    text.split(',').map(term).collect()
}

fn mask_of(terms: &[Term]) -> u128 {
    terms.iter().fold(0, |mask, term| mask | term.mask())
}

fn sum(terms: &[Term], word: u128) -> i128 {
    terms.iter().map(|term| term.value(word)).sum()
}

/// Which text of a choice these bits of a word select. Most often none is set.
fn selected(bits: &[Term], set: u128) -> usize {
    if set == 0 { 0 } else { sum(bits, set) as usize }
}

impl Number {
    fn parse(text: &'static str) -> Option<Self> {
        let mut words = text.split(' ');
        let kind = match words.next()? {
            "R" => Kind::Register(File::General),
            "UR" => Kind::Register(File::Uniform),
            "P" => Kind::Register(File::Predicate),
            "UP" => Kind::Register(File::UniformPredicate),
            prefix @ ("B" | "SB") => Kind::Numbered(prefix),
            "x" => Kind::Hex,
            "f16" => Kind::Float(Format::HALF),
            "bf16" => Kind::Float(Format::BFLOAT),
            "f32" => Kind::Float(Format::SINGLE),
            "f64" => Kind::Float(Format::UPPER_DOUBLE),
            _ => return None,
        };
        let mut number = Self {
            kind,
            terms: Vec::new(),
            constant: 0,
            is_relative: false,
            mask: 0,
            excluded: Vec::new(),
        };
        for word in words {
            match word {
                "+pc" => number.is_relative = true,
                _ if word.starts_with('!') => {
                    let setting = u128::from_str_radix(&word[1..], 16).ok()?;
                    number.excluded.push(setting << number.mask.trailing_zeros());
                }
                _ if word.starts_with(['+', '-']) => number.constant = word.parse().ok()?,
                _ => number.terms.push(Term::parse(word)?),
            }
            number.mask = mask_of(&number.terms);
        }
        Some(number)
    }

    /// `None` for a number that no operand can be.
    fn write(&self, out: &mut String, sm: u32, word: u128, offset: Offset) -> Option<()> {
        let start = if self.is_relative { i128::from(offset.0) } else { 0 };
        let value = start + self.constant + sum(&self.terms, word);
        match self.kind {
            Kind::Register(file) => write_register(out, register_name(sm, file, value)?),
            Kind::Numbered(prefix) => write!(out, "{prefix}{}", u8::try_from(value).ok()?),
            // An address leaves out an offset of 0.
            Kind::Hex if value == 0 && out.ends_with('+') => {
                out.pop();
                Ok(())
            }
            Kind::Hex => {
                out.write_str(if value < 0 { "-" } else { "" }).ok()?;
                write_hex(out, value.unsigned_abs().try_into().ok()?)
            }
            Kind::Float(format) => {
                let float = Float::decode(format, value as u32);
                write!(out, "{float}{}", if float.is_followed_by_space() { " " } else { "" })
            }
        }
        .ok()
    }
}

pub(crate) fn register_name(sm: u32, file: File, number: i128) -> Option<RegisterName> {
    let constant = match file {
        File::Predicate | File::UniformPredicate => 7,
        File::Uniform if sm < 100 => 63,
        File::Uniform | File::General => 255,
    };
    if number >= constant {
        return (number == constant).then_some(RegisterName::Constant(file));
    }
    file.register(number.try_into().ok()?).map(RegisterName::Numbered)
}

impl Part {
    /// From what stands between `<` and `>`.
    fn parse(text: &'static str) -> Option<Self> {
        if !text.starts_with(|first: char| first.is_ascii_digit()) {
            return Number::parse(text).map(Self::Number);
        }
        let (bits, texts) = match text.split_once('=') {
            Some((bits, name)) => (bits, super::list(name)?),
            None => text.split_once(':')?,
        };
        let bits = parse_bits(bits)?;
        let mut texts: Vec<_> =
            texts.split('/').map(|text| (text != "?").then_some(text)).collect();
        let mask = mask_of(&bits);
        texts.resize(1 << mask.count_ones(), None);
        Some(Self::Choice { bits, mask, texts })
    }

    fn mask(&self) -> u128 {
        match self {
            Self::Text(_) => 0,
            Self::Choice { mask, .. } => *mask,
            Self::Number(number) => number.mask,
        }
    }

    fn is_immediate(&self) -> bool {
        match self {
            Self::Number(Number { kind: Kind::Float(_), .. }) => true,
            Self::Number(number) => {
                number.mask == u128::from(u32::MAX) << 32 && !number.is_relative
            }
            _ => false,
        }
    }

    fn is_partial(&self) -> bool {
        match self {
            Self::Text(_) => false,
            Self::Choice { texts, .. } => texts.contains(&None),
            Self::Number(number) => !number.excluded.is_empty(),
        }
    }

    fn admits(&self, word: u128) -> bool {
        match self {
            Self::Text(_) => true,
            Self::Choice { bits, mask, texts } => texts[selected(bits, word & mask)].is_some(),
            Self::Number(number) => !number.excluded.contains(&(word & number.mask)),
        }
    }
}

/// The kind of a template's guard, and the rest of it.
fn split_guard(template: &str) -> (Option<File>, &str) {
    match template.split_once(' ') {
        Some(("@P", rest)) => (Some(File::Predicate), rest),
        Some(("@UP", rest)) => (Some(File::UniformPredicate), rest),
        _ => (None, template),
    }
}

pub(super) fn opcode_in(template: &str) -> &str {
    split_guard(template).1.split(['.', ' ', '<']).next().unwrap_or_default()
}

impl Form {
    /// `row` is without its key and its architectures.
    pub(super) fn parse(key: u128, row: &'static str) -> Option<Self> {
        let (value, rest) = row.split_once(' ')?;
        let (template, ignored) = match rest.split_once(" ; ") {
            Some((template, bits)) => (template, mask_of(&parse_bits(bits)?)),
            None => (rest, 0),
        };
        let (guard, mut rest) = split_guard(template);
        let mut parts = Vec::new();
        while let Some((text, after)) = rest.split_once('<') {
            let (slot, after) = after.split_once('>')?;
            parts.extend([Part::Text(text), Part::parse(slot)?]);
            rest = after;
        }
        parts.push(Part::Text(rest));
        parts.retain(|part| !matches!(part, Part::Text("")));
        let free = SCHEDULING | ignored | if guard.is_some() { GUARD } else { 0 };
        let fixed = !parts.iter().fold(free, |free, part| free | part.mask());
        Some(Self {
            opcode: opcode_in(template),
            guard,
            has_immediate: parts.iter().any(Part::is_immediate),
            may_end_block: may_end_block(opcode_in(template)),
            fixed,
            value: (u128::from_str_radix(value, 16).ok()? << 12 | key) & fixed,
            partial: (0..parts.len()).filter(|&index| parts[index].is_partial()).collect(),
            parts,
        })
    }

    #[inline]
    pub fn holds(&self, word: u128) -> bool {
        word & self.fixed == self.value
            && self.partial.iter().all(|&index| self.parts[index].admits(word))
            && (word & YIELD_FLAG != 0 || word & REUSE_FLAGS == 0 || self.hides(REUSE_FLAGS))
    }

    /// Whether its text shows none of these bits.
    pub fn hides(&self, bits: u128) -> bool {
        self.parts.iter().all(|part| part.mask() & bits == 0)
    }

    /// Writes all but the guard of a word that it holds for.
    pub fn write(&self, out: &mut String, sm: u32, word: u128, offset: Offset) -> Option<()> {
        self.parts.iter().try_for_each(|part| match part {
            Part::Text(text) => out.write_str(text).ok(),
            // Most are empty, and a copy of nothing still costs a call.
            Part::Choice { bits, mask, texts } => match texts[selected(bits, word & mask)]? {
                "" => Some(()),
                text => out.write_str(text).ok(),
            },
            Part::Number(number) => number.write(out, sm, word, offset),
        })?;
        out.truncate(out.trim_ascii_end().len());
        Some(())
    }
}
