//! The fingerprints by which the two sides' values are compared.

use crate::recover::align::graph::real::SIGN;
use crate::recover::align::graph::sample::{Word, mix};

/// What a value of the target rests on, best first.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Trust {
    /// The launch alone.
    #[default]
    Own,
    /// A match of some earlier node, which may be wrong.
    Borrowed,
    /// A result that the reference does not have. That nothing equals it then means little.
    Blind,
}

/// Fingerprints of one node's first values. Constants and predicates have none, which is 0.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Prints {
    pub results: [u32; 4],
    pub operands: [u32; 8],
    pub address: u32,
    /// Of what its predicate tests: the one that it writes, or else that it branches or selects by.
    pub test: u32,
    pub trust: Trust,
}

pub fn print(word: Word) -> u32 {
    // Many small numbers are equal by chance, but seldom come from the same inputs too.
    let is_small = word.number.cast_signed().unsigned_abs() < 1 << 16;
    let salt = if is_small { mix(word.inputs) } else { 0 };
    // SASS has the negation of a float in the instruction that reads it.
    if word.inputs == 0 { 0 } else { mix(word.number & !SIGN ^ salt) | 1 }
}

pub fn address_print(address: Word) -> u32 {
    print(Word::derived(address.number, address.inputs))
}

pub fn common<const N: usize, const M: usize>(ours: &[u32; N], theirs: &[u32; M]) -> u8 {
    // With no early exit, each is one vector comparison.
    let is_among = |print: u32| theirs.iter().fold(false, |is_found, &it| is_found | (it == print));
    ours.iter().filter(|&&print| print != 0 && is_among(print)).count() as u8
}

impl Prints {
    pub fn result_count(&self) -> u8 {
        self.results.iter().filter(|&&print| print != 0).count() as u8
    }

    pub fn operand_count(&self) -> u8 {
        self.operands.iter().filter(|&&print| print != 0).count() as u8
    }

    /// Whether a result is one of its operands.
    pub fn passes_on(&self) -> bool {
        common(&self.results, &self.operands) > 0
    }
}
