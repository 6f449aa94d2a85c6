//! The names in a cubin, from as little of it as possible.
//!
//! ptxas puts the section table last, but both string tables first. Their end has to be told from
//! the bytes: the symbol table follows them, and starts with a null symbol.

use std::ops::ControlFlow;

use foldhash::HashSet;

use super::load::LIKELY_TABLES;
use super::{Cubin, TEXT_PREFIX, elf};
use crate::formats::container::Payload;
use crate::io::text;
use crate::{Result, limits};

const ELF_HEADER_SIZE: usize = 0x40;
/// The first string table starts like this.
const TABLE_START: &[u8] = b"\0.shstrtab\0";
const SYMBOL_SIZE: usize = 24;

/// Every function and callee name in the image, and perhaps a few that were stripped from it.
pub fn names(payload: &Payload) -> Result<Vec<String>> {
    let mut layout = None;
    let last_seen = payload.scan(|bytes| {
        layout = layout.take().or_else(|| Layout::of(bytes));
        layout.as_mut().map_or(ControlFlow::Continue(0), |layout| layout.read(bytes))
    })?;
    let names = match layout {
        Some(Layout::StringsFirst(strings)) => strings.into_names(),
        Some(Layout::SectionsFirst(_)) => Cubin::parse(last_seen).ok().map(|it| it.symbol_names()),
        Some(Layout::Other) | None => None,
    };
    names.map_or_else(|| Ok(Cubin::read_tables(payload)?.0.symbol_names()), Ok)
}

/// What follows the ELF header, and how far the reading of it has got.
enum Layout {
    StringsFirst(Strings),
    /// As in some of cuBLAS's images. It holds where the names end, once the sections tell.
    SectionsFirst(Option<u64>),
    Other,
}

impl Layout {
    /// `None` if the prefix is too short to tell.
    fn of(prefix: &[u8]) -> Option<Self> {
        Some(match prefix.get(ELF_HEADER_SIZE..)?.get(..TABLE_START.len())? {
            TABLE_START => Self::StringsFirst(Strings::default()),
            null_section if null_section.iter().all(|&byte| byte == 0) => Self::SectionsFirst(None),
            _ => Self::Other,
        })
    }

    fn read(&mut self, bytes: &[u8]) -> ControlFlow<(), usize> {
        match self {
            Self::StringsFirst(strings) => strings.read(bytes),
            Self::SectionsFirst(end) => {
                *end = end.or_else(|| elf::names_end(bytes));
                let len = bytes.len() as u64;
                let is_enough = end.is_some_and(|end| len >= end) || len >= LIKELY_TABLES;
                if is_enough { ControlFlow::Break(()) } else { ControlFlow::Continue(0) }
            }
            Self::Other => ControlFlow::Break(()),
        }
    }
}

/// Gathers names from the string tables as they pass. They can be megabytes, and repeat each name
/// a dozen times, so they are not kept.
struct Strings {
    names: HashSet<Vec<u8>>,
    /// How much of the ELF header is still to come.
    header: usize,
    /// The zeros since the last string.
    zeros: usize,
    has_ended: bool,
}

impl Default for Strings {
    fn default() -> Self {
        Self { names: HashSet::default(), header: ELF_HEADER_SIZE, zeros: 0, has_ended: false }
    }
}

impl Strings {
    fn read(&mut self, bytes: &[u8]) -> ControlFlow<(), usize> {
        let mut rest = &bytes[std::mem::take(&mut self.header)..];
        loop {
            let zeros = rest.iter().take_while(|&&byte| byte == 0).count();
            (self.zeros, rest) = (self.zeros + zeros, &rest[zeros..]);
            // Padding between the tables may be as long as a null symbol, but text follows it.
            if self.zeros >= SYMBOL_SIZE {
                let Some(next) = rest.get(..SYMBOL_SIZE) else { break };
                self.has_ended = next.iter().any(|byte| (1..b' ').contains(byte));
            }
            let end = memchr::memchr(0, rest);
            if self.has_ended || end.unwrap_or(rest.len()) as u64 > limits::NAME_LENGTH {
                return ControlFlow::Break(());
            }
            let Some(end) = end else { break };
            self.add(&rest[..end]);
            (self.zeros, rest) = (0, &rest[end..]);
        }
        ControlFlow::Continue(bytes.len() - rest.len())
    }

    fn add(&mut self, string: &[u8]) {
        let callee = string.starts_with(b"$").then_some(string);
        if let Some(name) = string.strip_prefix(TEXT_PREFIX.as_bytes()).or(callee)
            && !self.names.contains(name)
        {
            self.names.insert(name.to_vec());
        }
    }

    /// `None` if the end of the tables was not found.
    fn into_names(self) -> Option<Vec<String>> {
        let mut names: Vec<_> = self.names.into_iter().map(text::into_lossy).collect();
        names.sort_unstable();
        self.has_ended.then_some(names)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::io::span::Span;

    #[test]
    fn an_image_that_starts_with_its_sections_is_read_to_the_end_of_its_names() {
        let usual = std::fs::read(pcmap_testkit::fixture("dump/pull.sm_90.cubin")).unwrap();
        let range = Cubin::parse(usual.clone().into()).unwrap().header.section_table;
        let mut table = usual[range.start as usize..range.end as usize].to_vec();
        for section in table.chunks_mut(64).skip(1) {
            let offset = section[24..].first_chunk_mut().unwrap();
            *offset = (u64::from_le_bytes(*offset) + range.end - range.start).to_le_bytes();
        }
        let mut moved = [&usual[..ELF_HEADER_SIZE], &table, &usual[ELF_HEADER_SIZE..]].concat();
        moved[40..48].copy_from_slice(&(ELF_HEADER_SIZE as u64).to_le_bytes());

        let mut layout = Layout::of(&moved).unwrap();
        let enough = (0..moved.len()).find(|&len| layout.read(&moved[..len]).is_break()).unwrap();
        moved.truncate(enough);
        let [mut found, expected] =
            [moved, usual].map(|image| names(&Payload::plain(Span::of_bytes(image))).unwrap());
        found.sort();
        assert_eq!(found, expected);
    }

    #[test]
    fn the_tables_end_at_the_null_symbol_however_the_bytes_arrive() {
        let image = [
            &[b'$'; ELF_HEADER_SIZE][..],
            b"\0.shstrtab\0.text._Z6kernelPi\0.rel.text.other\0",
            &[0; 40],
            b"\0.note.nv.tkinfo\0.text._Z6kernelPi\0$_Z6kernelPi$get\0",
            &[0; SYMBOL_SIZE],
            b"\x32\0\0\0\x03\0$symbol\0",
            &[0; 99],
        ]
        .concat();
        for step in 1..image.len() {
            let (mut strings, mut start) = (Strings::default(), 0);
            for end in (ELF_HEADER_SIZE..image.len()).step_by(step).chain([image.len()]) {
                let ControlFlow::Continue(done) = strings.read(&image[start..end]) else { break };
                start += done;
            }
            assert_eq!(strings.into_names().unwrap(), ["$_Z6kernelPi$get", "_Z6kernelPi"]);
        }
    }
}
