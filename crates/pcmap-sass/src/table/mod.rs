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

/// The forms of all words that start with the same 12 bits as this one.
pub(crate) fn forms_like(word: u128) -> &'static [Form] {
    // In two levels, so that a process touches little memory for the few keys that it meets.
    const GROUP: usize = 64;
    type Group = Box<[OnceLock<Vec<Form>>; GROUP]>;
    static PARSED: [OnceLock<Group>; KEYS / GROUP] = [const { OnceLock::new() }; KEYS / GROUP];
    let key = word as usize % KEYS;
    let group = PARSED[key / GROUP].get_or_init(|| Box::new([const { OnceLock::new() }; GROUP]));
    group[key % GROUP].get_or_init(|| {
        let parse = |row| Form::parse(key as u128, row).expect("a test parses every row");
        rows(FORMS, &format!("{key:03x} ")).map(parse).collect()
    })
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
pub fn is_opcode(name: &str) -> bool {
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
    rows(LISTS, &format!("{name} ")).next()
}

/// What follows `prefix` on each line of a sorted text that starts with it.
fn rows(text: &'static str, prefix: &str) -> impl Iterator<Item = &'static str> {
    let line_start = |at: usize| text[..at].rfind('\n').map_or(0, |end| end + 1);
    let (mut low, mut high) = (0, text.len());
    while low < high {
        let middle = low.midpoint(high);
        if &text[line_start(middle)..] < prefix { low = middle + 1 } else { high = middle }
    }
    text[low..].lines().map_while(move |line| line.strip_prefix(prefix))
}

#[cfg(test)]
mod tests;
