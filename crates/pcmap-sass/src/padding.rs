//! The filler that ends a function: a branch to itself, then NOPs up to the alignment.

use crate::{Decoded, Sm, decode_all};

#[derive(PartialEq)]
enum Kind {
    Nop,
    SelfBranch,
    Other,
}

/// How many of the last instructions are padding. `None` before sm_50.
pub fn padding(sm: impl Into<Sm>, code: &[u8]) -> Option<u64> {
    match sm.into() {
        sm @ Sm(70..) => Some(count(decode_all(sm, code).map(|it| volta_kind(&it)))),
        Sm(50..) => {
            let words = code.as_chunks().0.iter().map(|&word| u64::from_le_bytes(word)).enumerate();
            let instructions = words.filter(|(index, _)| index % 4 != 0);
            Some(count(instructions.map(|(index, word)| maxwell_kind(index % 4, word))))
        }
        _ => None,
    }
}

fn count(kinds: impl DoubleEndedIterator<Item = Kind>) -> u64 {
    let mut kinds = kinds.rev().peekable();
    let nops = std::iter::from_fn(|| kinds.next_if_eq(&Kind::Nop)).count() as u64;
    nops + u64::from(kinds.next() == Some(Kind::SelfBranch))
}

fn volta_kind(instruction: &Decoded) -> Kind {
    let is_own_target = || instruction.target() == Some(instruction.offset);
    match instruction.opcode() {
        Some("NOP") => Kind::Nop,
        Some("BRA") if is_own_target() && !instruction.effects().is_conditional() => {
            Kind::SelfBranch
        }
        _ => Kind::Other,
    }
}

/// `slot` is the word's place in its bundle: a control word and three instructions.
fn maxwell_kind(slot: usize, word: u64) -> Kind {
    match word {
        0x50b0_0000_0007_0f00 => Kind::Nop,
        // A bundle's first instruction has the address of its control word.
        0xe240_0fff_ff07_000f if slot == 1 => Kind::SelfBranch,
        0xe240_0fff_ff87_000f => Kind::SelfBranch,
        _ => Kind::Other,
    }
}
