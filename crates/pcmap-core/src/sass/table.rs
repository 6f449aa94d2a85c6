//! Looks opcodes up in `table.txt`, which `scripts/derive-sass-table.py` writes.
//!
//! A row is a key (bits 0-11, with bit 91 above them), a mask of [`ARCHITECTURES`], the mnemonic
//! and its operand fields. A field is named by its kind and lowest bit:
//!
//! | name | holds |
//! |---|---|
//! | `R24`, `U24`, `P87`, `Q87` | a general, uniform, predicate or uniform predicate register |
//! | `~P64` | a predicate whose number is stored inverted |
//! | `[R24]`, `[U64]`, `[40]` | a register or the offset of an address |
//! | `i`, `c` | a 32-bit immediate, a constant-bank reference |
//! | `?76` | the row applies only if that bit is set |

use std::sync::LazyLock;

use super::register::File;
use crate::Arch;

const ARCHITECTURES: [u32; 12] = [70, 72, 75, 80, 86, 87, 89, 90, 100, 103, 110, 120];
/// The columns from sm_90 on: what an unknown architecture is taken to descend from.
const RECENT: std::ops::Range<usize> = 7..ARCHITECTURES.len();
const KEYS: usize = 0x2000;

#[derive(Debug, PartialEq, Eq)]
pub(super) struct Opcode {
    pub name: &'static str,
    /// By lowest bit.
    pub fields: Vec<Field>,
    pub has_uniform_guard: bool,
    pub has_immediate: bool,
    pub has_constant: bool,
    /// The lowest bit of an address's offset, which runs to bit 63.
    pub address_offset: Option<u8>,
    architectures: u16,
    required_bits: u128,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Field {
    pub file: File,
    pub bit: u8,
    pub in_address: bool,
    pub is_inverted: bool,
}

struct Table {
    /// By key.
    rows: Vec<Opcode>,
    /// Where each key's rows start.
    starts: Vec<u16>,
}

static TABLE: LazyLock<Table> = LazyLock::new(|| {
    let mut table = Table { rows: Vec::new(), starts: Vec::with_capacity(KEYS + 1) };
    for line in include_str!("table.txt").lines().filter(|line| !line.starts_with('#')) {
        let (key, row) = parse_row(line).expect("the table is well formed");
        table.starts.resize(key + 1, table.rows.len() as u16);
        table.rows.push(row);
    }
    table.starts.resize(KEYS + 1, table.rows.len() as u16);
    table
});

fn parse_row(line: &'static str) -> Option<(usize, Opcode)> {
    let mut words = line.split(' ');
    let key = usize::from_str_radix(words.next()?, 16).ok()?;
    let mut row = Opcode {
        architectures: u16::from_str_radix(words.next()?, 16).ok()?,
        name: words.next()?,
        fields: Vec::new(),
        has_uniform_guard: false,
        has_immediate: false,
        has_constant: false,
        address_offset: None,
        required_bits: 0,
    };
    for word in words {
        let bare = word.trim_matches(['[', ']', '~']);
        match (word, File::from_letter(bare.as_bytes()[0])) {
            ("i", _) => row.has_immediate = true,
            ("c", _) => row.has_constant = true,
            ("Q12", _) => row.has_uniform_guard = true,
            _ if word.starts_with('?') => row.required_bits = 1 << word[1..].parse::<u8>().ok()?,
            (_, None) => row.address_offset = Some(bare.parse().ok()?),
            (_, Some(file)) => {
                let bit = bare[1..].parse().ok()?;
                row.fields.retain(|field| (field.bit, field.file) != (bit, file));
                let (in_address, is_inverted) = (word.starts_with('['), word.starts_with('~'));
                row.fields.push(Field { file, bit, in_address, is_inverted });
            }
        }
    }
    row.fields.sort_by_key(|field| field.bit);
    Some((key, row))
}

/// The table's column for an architecture, or for the one that shares its instruction set.
fn column(arch: Arch) -> Option<usize> {
    let number = match arch.number() {
        88 => 86,
        101 => 110,
        121 => 120,
        number => number,
    };
    ARCHITECTURES.iter().position(|&known| known == number)
}

pub(super) fn look_up(arch: Arch, word: u128) -> Option<&'static Opcode> {
    let key = (word & 0xfff | (word >> 91 & 1) << 12) as usize;
    let rows = &TABLE.rows[TABLE.starts[key].into()..TABLE.starts[key + 1].into()];
    let in_column = |column: usize| {
        let mut rows = rows.iter().filter(|row| row.architectures >> column & 1 == 1);
        rows.find(|row| word & row.required_bits == row.required_bits)
    };
    if let Some(column) = column(arch) {
        return in_column(column);
    }
    // Codes are reused over the years, so it takes several architectures with one meaning and
    // none with another.
    let mut recent = RECENT.filter_map(in_column);
    let (first, second) = (recent.next()?, recent.next()?);
    (first.name == second.name && recent.all(|row| row.name == first.name)).then_some(second)
}

/// Whether any architecture has an opcode of this name.
pub(super) fn has_opcode(name: &str) -> bool {
    TABLE.rows.iter().any(|row| row.name == name)
}
