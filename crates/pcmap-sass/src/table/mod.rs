//! The forms of all instructions, which `scripts/derive-sass-table` writes.
//!
//! A row of `forms.txt` is a word's lowest 12 bits, the architectures that the row holds for, the
//! other fixed bits (from bit 12 up, in hex) and a template:
//!
//! ```text
//! 213 70-121 0 @P IABS <R 16-23>, <R 32-39><123:/.reuse>
//! ```
//!
//! | in a template | stands for |
//! |---|---|
//! | `@P`, `@UP` | the guard, in bits 12 to 15 |
//! | `<R 16-23>` | a register, and the bits of its number. Also `UR`, `P`, `UP`, `B` and `SB` |
//! | `<x 34-81s*4 +pc +16>` | a hex number: the sum of its terms. `s` marks a signed one |
//! | `<f32 32-63>` | a float. Also `f16`, `bf16`, and `f64` for a double's upper half |
//! | `<P 81-83 !7>` | the row does not hold if those bits have this value, in hex |
//! | `<73,75:.A/?//.D>` | the text that those bits select. `?` and any past the end are not known |
//! | `<73-75=name>` | the same, with the texts under that name in `lists.txt` |
//! | `; 32-37` at the end | bits that the text does not show |
//!
//! Every other bit must be as the row has it, but for those that only schedule the instruction.
//! Both files are sorted, so a row is found and parsed only when a word needs it.

mod form;

use std::sync::{LazyLock, OnceLock};

pub(crate) use self::form::{Form, register_name};

const FORMS: &str = include_str!("forms.txt");
const LISTS: &str = include_str!("lists.txt");
const KEYS: usize = 1 << 12;

/// One architecture's forms for the words that start with the same 12 bits as this one.
pub(crate) fn forms_like(sm: u32, word: u128) -> &'static [Form] {
    type ByKey = Box<[OnceLock<Box<[Form]>>]>;
    static BY_SM: [OnceLock<ByKey>; 256] = [const { OnceLock::new() }; 256];
    let Some(by_key) = BY_SM.get(sm as usize) else { return &[] };
    let by_key = by_key.get_or_init(|| (0..KEYS).map(|_| OnceLock::new()).collect());
    let key = word % KEYS as u128;
    by_key[key as usize].get_or_init(|| {
        let is_derived = architectures().any(|known| known == sm);
        let own = rows_like(word).filter(|(listed, _)| is_derived && form::lists(listed, sm));
        own.map(|(_, row)| Form::parse(key, row).expect("a test parses every row")).collect()
    })
}

/// The opcodes that such a word has on any architecture.
pub(crate) fn opcodes_like(word: u128) -> impl Iterator<Item = &'static str> {
    rows_like(word).filter_map(|(_, row)| Some(form::opcode_in(row.split_once(' ')?.1)))
}

/// Each row's architectures, and the rest of it.
fn rows_like(word: u128) -> impl Iterator<Item = (&'static str, &'static str)> {
    rows(FORMS, format!("{:03x} ", word % KEYS as u128)).filter_map(|row| row.split_once(' '))
}

/// The architectures that the table was derived for.
pub fn architectures() -> impl Iterator<Item = u32> + Clone {
    static NUMBERS: LazyLock<Vec<u32>> = LazyLock::new(|| {
        let listed = FORMS.lines().find_map(|line| line.strip_prefix("# Architectures: "));
        listed.unwrap_or_default().split(' ').filter_map(|number| number.parse().ok()).collect()
    });
    NUMBERS.iter().copied()
}

/// Whether any architecture has an opcode of this name. The first call reads the whole table.
pub(crate) fn is_opcode(name: &str) -> bool {
    static OPCODES: LazyLock<Vec<&str>> = LazyLock::new(|| {
        let rows = FORMS.lines().filter(|line| !line.starts_with('#'));
        let mut opcodes: Vec<_> =
            rows.filter_map(|row| Some(form::opcode_in(row.splitn(4, ' ').nth(3)?))).collect();
        opcodes.dedup();
        opcodes
    });
    OPCODES.contains(&name)
}

fn list(name: &str) -> Option<&'static str> {
    rows(LISTS, format!("{name} ")).next()
}

/// What follows `prefix` on each line of a sorted text that starts with it.
fn rows(text: &'static str, prefix: String) -> impl Iterator<Item = &'static str> {
    let line_start = |at: usize| text[..at].rfind('\n').map_or(0, |end| end + 1);
    let (mut low, mut high) = (0, text.len());
    while low < high {
        let middle = low.midpoint(high);
        if text[line_start(middle)..] < *prefix { low = middle + 1 } else { high = middle }
    }
    text[low..].lines().map_while(move |line| line.strip_prefix(&prefix))
}

#[cfg(test)]
mod tests;
