//! One vocabulary for SASS and PTX instructions, so that one matcher serves both.

use pcmap_sass::{Class, Decoded};
use smallvec::SmallVec;

use super::arithmetic::Arithmetic;
use super::real::Real;
use super::sample::Word;
use super::token::Token;

/// How an instruction is spelled.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Form {
    /// A hash of its opcode.
    pub family: u32,
    /// The same with its modifiers.
    pub variant: u32,
    /// SASS: it runs on the uniform datapath.
    pub is_uniform: bool,
    /// SASS: ptxas adds it last, so it has the line of the instruction before it. Such are spills, a
    /// device function's epilogue, and a `NOP` that waits for a slow unit.
    pub inherits_line: bool,
    /// It works on 64 bits, so in SASS it is often two instructions.
    pub is_wide: bool,
}

/// A predicate, a stack slot, or 32 bits of a register: a small dense number.
pub type Variable = u32;

#[derive(Clone, Copy, Debug)]
pub struct Guard {
    pub variable: Variable,
    pub is_negated: bool,
}

/// The low half of an address.
#[derive(Clone, Copy, Debug, Default)]
pub struct Address {
    /// Indexes into the reads, each with its factor. A factor of 0 stands for none.
    pub terms: [(u8, u8); 2],
    pub offset: u32,
}

/// How an operation's results follow from what it reads.
#[derive(Clone, Debug, Default)]
pub enum Formula {
    /// They are not worked out.
    #[default]
    Opaque,
    /// Each word is the one that it reads in the same place.
    Copy,
    Fixed([Word; 2]),
    /// Each word holds `size` bytes, from this offset into the arguments on.
    Arguments {
        offset: u32,
        size: u32,
    },
    /// The same from its address on.
    Load {
        size: u32,
    },
    /// With how far into their memory the kernel's arguments start.
    Sass(Box<Decoded>, u32),
    Ptx(Box<Arithmetic>),
    Real(Box<Real>),
}

/// What tells the words of a vector apart, for the instructions that read or compute them.
#[derive(Clone, Copy, Debug, Default)]
pub enum Slots {
    #[default]
    None,
    /// Of a tensor core, a texture or a call.
    Results,
    /// It splits a word.
    Halves,
    /// Each word is `size` bytes further from `offset`.
    Loaded { offset: i32, size: u8 },
    /// The same for its reads from the `first` on.
    Stored { offset: i32, size: u8, first: u8 },
}

/// An instruction in the terms that SASS and PTX share.
#[derive(Clone, Debug, Default)]
pub struct Operation {
    pub class: Class,
    pub form: Form,
    pub tokens: SmallVec<[Token; 4]>,
    pub reads: SmallVec<[Variable; 4]>,
    /// What it reads straight from a constant bank, where PTX would have a register.
    pub banked: [Word; 2],
    pub guard: Option<Guard>,
    pub writes: SmallVec<[Variable; 4]>,
    /// How many of its writes, at their end, are predicates.
    pub predicates: u8,
    /// The indexes of the operations that it may branch to.
    pub jumps: SmallVec<[u32; 2]>,
    /// Whether control never falls through to the next operation.
    pub stops: bool,
    /// SASS: it calls the routine that divides or takes the root of unusual floating-point numbers.
    pub is_slow_path: bool,
    pub slots: Slots,
    pub address: Option<Address>,
    pub formula: Formula,
}

impl Operation {
    /// How many of its writes are no predicates.
    pub fn data_words(&self) -> usize {
        self.writes.len().saturating_sub(self.predicates.into())
    }

    /// The token that one word of its result gives to those that read it.
    pub(super) fn slot_written(&self, word: usize) -> Option<Token> {
        match self.slots {
            Slots::Results => Some(Token::result_slot(word)),
            Slots::Halves => Some(Token::modifier(["low half", "high half"].get(word)?)),
            Slots::Loaded { offset, size } => Some(Token::memory_slot(offset, word, size, false)),
            Slots::None | Slots::Stored { .. } => None,
        }
    }

    /// The token that one of its reads gives to what computed it.
    pub(super) fn slot_read(&self, read: usize) -> Option<Token> {
        let Slots::Stored { offset, size, first } = self.slots else { return None };
        Some(Token::memory_slot(offset, read.checked_sub(first.into())?, size, true))
    }
}
