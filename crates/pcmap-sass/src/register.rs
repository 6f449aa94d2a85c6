//! Registers, and the predicates that instructions run under.

use std::fmt;

/// A kind of register.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum File {
    General,
    /// One for the whole warp.
    Uniform,
    Predicate,
    UniformPredicate,
}

impl File {
    pub fn is_predicate(self) -> bool {
        matches!(self, Self::Predicate | Self::UniformPredicate)
    }

    pub fn is_uniform(self) -> bool {
        matches!(self, Self::Uniform | Self::UniformPredicate)
    }

    /// `None` past the last that holds state.
    pub fn register(self, number: u8) -> Option<Register> {
        match self {
            Self::General => (number < 255).then_some(Register::General(number)),
            Self::Uniform => (number < 255).then_some(Register::Uniform(number)),
            Self::Predicate => (number < 7).then_some(Register::Predicate(number)),
            Self::UniformPredicate => (number < 7).then_some(Register::UniformPredicate(number)),
        }
    }

    pub(crate) fn prefix(self) -> &'static str {
        match self {
            Self::General => "R",
            Self::Uniform => "UR",
            Self::Predicate => "P",
            Self::UniformPredicate => "UP",
        }
    }

    /// The name of the one that always holds 0, or true.
    pub(crate) fn constant_name(self) -> &'static str {
        match self {
            Self::General => "RZ",
            Self::Uniform => "URZ",
            Self::Predicate => "PT",
            Self::UniformPredicate => "UPT",
        }
    }
}

/// A register that holds state. `RZ`, `URZ`, `PT` and `UPT` hold none: see [`RegisterName`].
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

    /// The numbers of those in which the calling convention passes arguments, and returns results.
    pub const ARGUMENTS: std::ops::Range<u8> = 4..16;
    pub const RESULTS: std::ops::Range<u8> = 4..8;
    pub const RETURN_ADDRESS: std::ops::Range<u8> = 20..22;
    pub const STACK_POINTER: Self = Self::General(1);

    pub fn all() -> impl Iterator<Item = Self> {
        let files = [File::General, File::Uniform, File::Predicate, File::UniformPredicate];
        files.into_iter().flat_map(|file| (0..=u8::MAX).map_while(move |it| file.register(it)))
    }

    /// Whether a function that follows the calling convention may leave another value in it.
    pub fn is_caller_saved(self) -> bool {
        !matches!(self, Self::General(1 | 2 | 16..))
    }

    /// A dense number, for tables.
    pub fn index(self) -> usize {
        match self {
            Self::General(number) => number.into(),
            Self::Uniform(number) => 256 + usize::from(number),
            Self::Predicate(number) => 512 + usize::from(number),
            Self::UniformPredicate(number) => 520 + usize::from(number),
        }
    }

    pub fn file(self) -> File {
        match self {
            Self::General(_) => File::General,
            Self::Uniform(_) => File::Uniform,
            Self::Predicate(_) => File::Predicate,
            Self::UniformPredicate(_) => File::UniformPredicate,
        }
    }

    pub fn number(self) -> u8 {
        let (Self::General(number)
        | Self::Uniform(number)
        | Self::Predicate(number)
        | Self::UniformPredicate(number)) = self;
        number
    }

    pub fn is_predicate(self) -> bool {
        self.file().is_predicate()
    }

    /// The register `count` further on: the upper half of a pair, for 1.
    pub fn plus(self, count: u8) -> Option<Self> {
        self.file().register(self.number().checked_add(count)?)
    }
}

impl fmt::Display for Register {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}{}", self.file().prefix(), self.number())
    }
}

/// A register as an instruction names it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum RegisterName {
    Numbered(Register),
    /// `RZ` and `URZ` read as 0, and `PT` and `UPT` as true. What is written to them is lost.
    Constant(File),
}

impl RegisterName {
    pub fn register(self) -> Option<Register> {
        match self {
            Self::Numbered(register) => Some(register),
            Self::Constant(_) => None,
        }
    }

    pub fn file(self) -> File {
        match self {
            Self::Numbered(register) => register.file(),
            Self::Constant(file) => file,
        }
    }
}

/// A predicate that must hold for an instruction to take effect.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Guard {
    pub predicate: RegisterName,
    pub is_negated: bool,
}

impl Guard {
    /// `None` for a plain `PT`, which guards nothing.
    pub(crate) fn new(predicate: RegisterName, is_negated: bool) -> Option<Self> {
        (is_negated || predicate.register().is_some()).then_some(Self { predicate, is_negated })
    }

    /// `None` for `@!PT`.
    pub fn register(self) -> Option<Register> {
        self.predicate.register()
    }

    pub fn is_never(self) -> bool {
        self.register().is_none()
    }
}
