//! Whether two builds of a function are the same code, which makes one's lines exact for both.

use std::collections::{HashMap, HashSet};

use crate::Offset;
use crate::function::{CodeRelocation, Function};
use crate::names::twin_key;

/// Equal bytes, but for the operands that a linker or loader patches in either.
pub fn is_same_code(ours: &Function, theirs: &Function) -> bool {
    if ours.code.is_empty()
        || ours.size() != theirs.size()
        || ours.arch().number() != theirs.arch().number()
    {
        return false;
    }
    let Some(width) = ours.arch().instruction_size() else { return ours.code == theirs.code };
    if has_other_targets(ours, theirs) {
        return false;
    }
    let relocations = ours.relocations.iter().chain(&theirs.relocations);
    let patched: HashSet<u64> = relocations.map(|patch| patch.offset.0 / width).collect();
    let pairs = ours.code.chunks(width as usize).zip(theirs.code.chunks(width as usize));
    (0..).zip(pairs).all(|(index, (our_word, their_word))| {
        our_word == their_word
            || patched.contains(&index)
                && operation(ours, index * width) == operation(theirs, index * width)
    })
}

/// Whether an operand that both leave to be patched names different variables or functions.
fn has_other_targets(ours: &Function, theirs: &Function) -> bool {
    // The compiler's own symbols, such as those of strings, are numbered anew by each link.
    let is_users = |patch: &&CodeRelocation| {
        !patch.symbol.is_empty()
            && !["$", ".", "__unnamed"].iter().any(|it| patch.symbol.starts_with(it))
    };
    let place = |patch: &CodeRelocation| (patch.offset, patch.kind);
    let named: HashMap<_, _> = ours
        .relocations
        .iter()
        .filter(is_users)
        .map(|patch| (place(patch), &patch.symbol))
        .collect();
    theirs.relocations.iter().filter(is_users).any(|patch| {
        named.get(&place(patch)).is_some_and(|symbol| twin_key(symbol) != twin_key(&patch.symbol))
    })
}

/// What a relocation leaves of an instruction. One kind turns a `YIELD` into a `NOP`.
fn operation(function: &Function, offset: u64) -> Option<(&'static str, Option<String>)> {
    let instruction = function.decode(Offset(offset))?;
    let opcode = instruction.opcode().map(|name| if name == "YIELD" { "NOP" } else { name })?;
    Some((opcode, instruction.guard().map(|guard| guard.to_string())))
}
