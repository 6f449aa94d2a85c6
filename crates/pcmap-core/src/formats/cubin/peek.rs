//! The names in a cubin, from as little of it as possible.
//!
//! The section table is last, but both string tables come first. Their end has to be told from the
//! bytes: the symbol table follows them, and starts with a null symbol.

use std::sync::LazyLock;

use memchr::memmem::Finder;

use super::{Cubin, TEXT_PREFIX};
use crate::formats::container::Payload;
use crate::io::text;
use crate::{Result, limits};

const ELF_HEADER_SIZE: usize = 0x40;
/// The first string table starts like this.
const TABLE_START: &[u8] = b"\0.shstrtab\0";
const SYMBOL_SIZE: usize = 24;

static NULL_SYMBOL: LazyLock<Finder> = LazyLock::new(|| Finder::new(&[0; SYMBOL_SIZE]));
static CODE_SECTION: LazyLock<Finder> =
    LazyLock::new(|| Finder::new(&format!("\0{TEXT_PREFIX}")).into_owned());

/// Every function and callee name in the image, and perhaps a few that were stripped from it.
pub fn names(payload: &Payload) -> Result<Vec<String>> {
    let has_usual_layout = |prefix: &[u8]| prefix[ELF_HEADER_SIZE..].starts_with(TABLE_START);
    let is_long_enough = |prefix: &[u8]| prefix.len() >= ELF_HEADER_SIZE + TABLE_START.len();
    let mut search = EndSearch { searched: ELF_HEADER_SIZE };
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
        text::lossy(&rest[..memchr::memchr(0, rest).unwrap_or(rest.len())])
    };
    let sections = CODE_SECTION.find_iter(tables).map(|at| string_at(at + 1 + TEXT_PREFIX.len()));
    let callees =
        memchr::memchr_iter(b'$', tables).filter(|&at| tables[at - 1] == 0).map(string_at);
    let mut names: Vec<_> = sections.chain(callees).collect();
    let longest = names.iter().map(|name| name.len()).max().unwrap_or(0);
    limits::check_name(longest)?;
    names.sort_unstable();
    names.dedup();
    Ok(names.into_iter().map(String::from).collect())
}

/// Looks at each byte of a growing prefix about once.
struct EndSearch {
    searched: usize,
}

impl EndSearch {
    /// Padding between the tables may be as long as a null symbol, but text follows it.
    fn advance(&mut self, prefix: &[u8]) -> Option<usize> {
        let last_start = prefix.len().checked_sub(2 * SYMBOL_SIZE)?;
        while self.searched <= last_start {
            let rest = &prefix[self.searched..last_start + SYMBOL_SIZE];
            let Some(at) = NULL_SYMBOL.find(rest) else { break };
            self.searched += at;
            let next = &prefix[self.searched + SYMBOL_SIZE..][..SYMBOL_SIZE];
            if next.iter().any(|byte| (1..b' ').contains(byte)) {
                return Some(self.searched);
            }
            self.searched += next.iter().take_while(|&&byte| byte == 0).count().max(1);
        }
        self.searched = self.searched.max(last_start);
        None
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_tables_end_at_the_null_symbol_whatever_the_second_one_starts_with() {
        let tables =
            [&b"\0.shstrtab\0"[..], &[0; 40], b"\0.note.nv.tkinfo\0.text._Z6kernelPi\0"].concat();
        let image = [&tables[..], &[0; SYMBOL_SIZE], b"\x32\0\0\0\x03", &[0; 99]].concat();
        let mut search = EndSearch { searched: 0 };
        let end = (0..image.len()).find_map(|len| search.advance(&image[..len]));
        assert!((tables.len() - 1..=tables.len() + 4).contains(&end.unwrap()));
    }
}
