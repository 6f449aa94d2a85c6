//! The filler that ends a function: a branch to itself, then NOPs up to the alignment.

use super::decode;
use crate::{Arch, Offset};

#[derive(PartialEq)]
enum Kind {
    Nop,
    SelfBranch,
    Other,
}

/// How many of the last instructions are padding. `None` before sm_50.
pub fn padding(arch: Arch, code: &[u8]) -> Option<u64> {
    let classify = match arch.number() {
        70.. => volta_kind,
        50.. => maxwell_kind,
        _ => return None,
    };
    let mut count = 0;
    for offset in arch.instruction_offsets(code.len() as u64).rev() {
        match classify(arch, code, offset)? {
            Kind::Nop => count += 1,
            Kind::SelfBranch => return Some(count + 1),
            Kind::Other => break,
        }
    }
    Some(count)
}

fn volta_kind(arch: Arch, code: &[u8], offset: Offset) -> Option<Kind> {
    let instruction = decode(arch.into(), code, offset)?;
    Some(match instruction.opcode() {
        Some("NOP") => Kind::Nop,
        Some("BRA")
            if instruction.target() == Some(offset) && !instruction.effects().is_conditional() =>
        {
            Kind::SelfBranch
        }
        _ => Kind::Other,
    })
}

fn maxwell_kind(_: Arch, code: &[u8], offset: Offset) -> Option<Kind> {
    let word = u64::from_le_bytes(*code.get(offset.0 as usize..)?.first_chunk()?);
    Some(match word {
        0x50b0_0000_0007_0f00 => Kind::Nop,
        // The first of three instructions is addressed by its control word, 8 bytes earlier.
        0xe240_0fff_ff07_000f if offset.0 % 32 == 8 => Kind::SelfBranch,
        0xe240_0fff_ff87_000f => Kind::SelfBranch,
        _ => Kind::Other,
    })
}
