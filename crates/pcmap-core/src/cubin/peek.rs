//! The names in a cubin, from as little of it as possible.
//!
//! The section table is last, but both string tables come first. Their end has to be told from the
//! bytes: the symbol table follows them, and starts with a null symbol.

use memchr::memmem;

use super::{Cubin, TEXT_PREFIX};
use crate::Result;
use crate::container::Payload;

const ELF_HEADER_SIZE: usize = 0x40;
/// Both string tables start like this.
const TABLE_START: &[u8] = b"\0.shstrtab\0";
const NULL_SYMBOL: [u8; 24] = [0; 24];

/// Every function and callee name in the image, and perhaps a few that were stripped from it.
pub fn names(payload: &Payload) -> Result<Vec<String>> {
    let has_usual_layout = |prefix: &[u8]| prefix[ELF_HEADER_SIZE..].starts_with(TABLE_START);
    let is_long_enough = |prefix: &[u8]| prefix.len() >= ELF_HEADER_SIZE + TABLE_START.len();
    let mut search = EndSearch::default();
    let prefix = payload.prefix_until(|prefix| {
        is_long_enough(prefix) && (!has_usual_layout(prefix) || search.advance(prefix).is_some())
    })?;
    let end = (is_long_enough(&prefix) && has_usual_layout(&prefix))
        .then(|| search.advance(&prefix))
        .flatten();
    let Some(end) = end else { return Ok(Cubin::read_tables(payload)?.0.symbol_names()) };

    let tables = &prefix[ELF_HEADER_SIZE..end];
    let string_at = |start: usize| {
        let rest = &tables[start..];
        String::from_utf8_lossy(&rest[..memchr::memchr(0, rest).unwrap_or(rest.len())])
    };
    let section_start = format!("\0{TEXT_PREFIX}");
    let sections =
        memmem::find_iter(tables, &section_start).map(|at| string_at(at + section_start.len()));
    let callees = memmem::find_iter(tables, b"\0$").map(|at| string_at(at + 1));
    let mut names: Vec<_> = sections.chain(callees).collect();
    names.sort_unstable();
    names.dedup();
    Ok(names.into_iter().map(String::from).collect())
}

/// Looks at each byte of a growing prefix about once.
#[derive(Default)]
struct EndSearch {
    searched: usize,
    is_in_second_table: bool,
}

impl EndSearch {
    fn advance(&mut self, prefix: &[u8]) -> Option<usize> {
        loop {
            let start = self.searched.max(ELF_HEADER_SIZE + 1);
            let needle = if self.is_in_second_table { &NULL_SYMBOL } else { TABLE_START };
            let Some(at) = memmem::find(&prefix[start..], needle) else {
                self.searched = start.max(prefix.len().saturating_sub(needle.len()));
                return None;
            };
            self.searched = start + at;
            if std::mem::replace(&mut self.is_in_second_table, true) {
                return Some(self.searched);
            }
        }
    }
}
