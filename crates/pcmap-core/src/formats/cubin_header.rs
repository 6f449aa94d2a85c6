//! A cubin's ELF header: enough to tell one, its architecture and where it ends.

use std::ops::Range;

use object::elf::{EM_CUDA, ET_CORE, FileHeader32, FileHeader64};
use object::read::elf::{FileHeader, SectionHeader};
use object::{LittleEndian as LE, ReadCache};

use crate::Arch;
use crate::io::span::Span;

#[derive(Clone, Debug)]
pub struct CubinHeader {
    /// From ABI 8 on, the suffix may be recorded only in the sections.
    pub arch: Arch,
    pub is_64_bit: bool,
    /// `(12, 4)` for CUDA 12.4. Later cubins have it in a note.
    pub release: Option<(u32, u32)>,
    /// Runs to the end of the file where section 0 holds the count.
    pub section_table: Range<u64>,
    program_table_end: u64,
}

impl CubinHeader {
    pub fn parse(head: &[u8]) -> Option<Self> {
        Self::parse_as::<FileHeader64<LE>>(head)
            .or_else(|| Self::parse_as::<FileHeader32<LE>>(head))
    }

    fn parse_as<Elf: FileHeader<Endian = LE>>(head: &[u8]) -> Option<Self> {
        let elf = Elf::parse(head).ok()?;
        if elf.e_machine(LE) != EM_CUDA || elf.e_type(LE) == ET_CORE {
            return None;
        }
        let flags = elf.e_flags(LE).0;
        let is_abi_8 = elf.e_ident().abi_version >= 8;
        let (number, suffix_bit) =
            if is_abi_8 { (flags >> 8 & 0xff, 8) } else { (flags & 0xff, 0x800) };
        let has_suffix = number >= 90 && flags & suffix_bit != 0;
        let table_end =
            |start: u64, count: u64, size: u16| start.saturating_add(count * u64::from(size));
        let sections_at = elf.e_shoff(LE).into();
        let sections_end = match elf.e_shnum(LE) {
            0 => u64::MAX,
            count => table_end(sections_at, count.into(), elf.e_shentsize(LE)),
        };
        let version = elf.e_version(LE);
        Some(Self {
            arch: Arch::new(number, has_suffix.then_some('a')),
            is_64_bit: elf.is_class_64(),
            release: (!is_abi_8 && version >= 20).then_some((version / 10, version % 10)),
            section_table: sections_at..sections_end,
            program_table_end: table_end(
                elf.e_phoff(LE).into(),
                elf.e_phnum(LE).into(),
                elf.e_phentsize(LE),
            ),
        })
    }

    /// The size of the cubin at the start of `rest`: where its last table or section ends.
    pub fn file_size(&self, rest: &Span) -> Option<u64> {
        let contents_end = if self.is_64_bit {
            contents_end::<FileHeader64<LE>>(rest)
        } else {
            contents_end::<FileHeader32<LE>>(rest)
        };
        Some(contents_end?.max(self.program_table_end))
    }
}

fn contents_end<Elf: FileHeader<Endian = LE>>(rest: &Span) -> Option<u64> {
    let data = &ReadCache::new(rest.reader());
    let elf = Elf::parse(data).ok()?;
    let sections = elf.section_headers(LE, data).ok()?;
    let table_end = elf.e_shoff(LE).into() + size_of_val(sections) as u64;
    let ranges = sections.iter().filter_map(|section| section.file_range(LE));
    // Shared memory and the like declare a size that the file does not hold.
    let ends =
        ranges.map(|(start, size)| start.saturating_add(size)).filter(|&end| end <= rest.len());
    Some(ends.fold(table_end, u64::max))
}
