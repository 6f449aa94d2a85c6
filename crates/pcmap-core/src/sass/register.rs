//! Registers, guards and the short lists of them that an instruction reads or writes.

use std::fmt;

/// A register that holds state. `RZ`, `URZ`, `PT` and `UPT` hold none and never appear.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Register {
    General(u8),
    Uniform(u8),
    Predicate(u8),
    UniformPredicate(u8),
}

impl Register {
    /// One more than the largest [`Register::index`].
    pub const COUNT: usize = 528;

    /// A dense number, for tables.
    pub fn index(self) -> usize {
        match self {
            Self::General(number) => number.into(),
            Self::Uniform(number) => 256 + usize::from(number),
            Self::Predicate(number) => 512 + usize::from(number),
            Self::UniformPredicate(number) => 520 + usize::from(number),
        }
    }

    pub fn is_predicate(self) -> bool {
        matches!(self, Self::Predicate(_) | Self::UniformPredicate(_))
    }

    /// The register `count` further on: the upper half of a pair, for 1.
    pub fn plus(self, count: u8) -> Option<Self> {
        let (file, number) = match self {
            Self::General(number) => (File::General, number),
            Self::Uniform(number) => (File::Uniform, number),
            Self::Predicate(number) => (File::Predicate, number),
            Self::UniformPredicate(number) => (File::UniformPredicate, number),
        };
        file.register(number.checked_add(count)?)
    }
}

impl fmt::Display for Register {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::General(number) => write!(f, "R{number}"),
            Self::Uniform(number) => write!(f, "UR{number}"),
            Self::Predicate(number) => write!(f, "P{number}"),
            Self::UniformPredicate(number) => write!(f, "UP{number}"),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum File {
    General,
    Uniform,
    Predicate,
    UniformPredicate,
}

impl File {
    pub fn from_letter(letter: u8) -> Option<Self> {
        match letter {
            b'R' => Some(Self::General),
            b'U' => Some(Self::Uniform),
            b'P' => Some(Self::Predicate),
            b'Q' => Some(Self::UniformPredicate),
            _ => None,
        }
    }

    pub fn is_predicate(self) -> bool {
        matches!(self, Self::Predicate | Self::UniformPredicate)
    }

    pub fn is_uniform(self) -> bool {
        matches!(self, Self::Uniform | Self::UniformPredicate)
    }

    pub fn register(self, number: u8) -> Option<Register> {
        match self {
            Self::General => (number < 255).then_some(Register::General(number)),
            Self::Uniform => (number < 255).then_some(Register::Uniform(number)),
            Self::Predicate => (number < 7).then_some(Register::Predicate(number)),
            Self::UniformPredicate => (number < 7).then_some(Register::UniformPredicate(number)),
        }
    }
}

/// The predicate that an instruction runs under.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Guard {
    /// 7 is `PT`, which appears only negated: the instruction never runs.
    pub number: u8,
    pub is_uniform: bool,
    pub is_negated: bool,
}

impl Guard {
    /// From three bits of number and one of negation. `None` for plain `PT`.
    pub(super) fn from_bits(bits: u64, is_uniform: bool) -> Option<Self> {
        (bits != 7).then_some(Self { number: bits as u8 & 7, is_uniform, is_negated: bits > 7 })
    }

    /// `None` for `@!PT`.
    pub fn register(self) -> Option<Register> {
        if self.is_uniform { File::UniformPredicate } else { File::Predicate }.register(self.number)
    }

    pub fn is_never(self) -> bool {
        self.number == 7
    }
}

impl fmt::Display for Guard {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(if self.is_negated { "@!" } else { "@" })?;
        match self.register() {
            Some(register) => register.fmt(f),
            None => f.write_str(if self.is_uniform { "UPT" } else { "PT" }),
        }
    }
}

const MAX_OPERANDS: usize = 12;

/// The register operands of one instruction, in the order of their fields.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Registers([Option<(Register, u8)>; MAX_OPERANDS]);

impl Registers {
    pub(super) fn push(&mut self, first: Register, width: u8) {
        if let Some(slot) = self.0.iter_mut().find(|slot| slot.is_none()) {
            *slot = Some((first, width));
        }
    }

    /// Each operand's first register, and how many it spans: 2 for 64 bits.
    pub fn operands(self) -> impl Iterator<Item = (Register, u8)> + Clone {
        self.0.into_iter().map_while(|slot| slot)
    }

    /// Every register, the upper parts of wide operands included. One may come twice.
    pub fn iter(self) -> impl Iterator<Item = Register> + Clone {
        self.operands().flat_map(|(first, width)| (0..width).filter_map(move |n| first.plus(n)))
    }

    pub fn contains(self, register: Register) -> bool {
        self.iter().any(|other| other == register)
    }

    pub fn is_empty(self) -> bool {
        self.0[0].is_none()
    }
}
