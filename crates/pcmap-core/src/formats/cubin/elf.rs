//! A cubin's sections, symbols and relocations, in one form for 32 and 64 bits.

use std::ops::Range;

use object::LittleEndian as LE;
use object::elf::{
    FileHeader32, FileHeader64, SHT_NOBITS, SHT_REL, SHT_RELA, SHT_STRTAB, SHT_SYMTAB,
    SHT_SYMTAB_SHNDX, STT_FUNC,
};
use object::read::elf::{FileHeader, Rel, Rela, SectionHeader, Sym};

use crate::io::text;
use crate::{Error, Result, limits};

const ENTRY_POINT: u8 = 0x10;

#[derive(Clone, Debug)]
pub(super) struct Section {
    pub name: String,
    /// Nonzero once the driver has loaded it.
    pub address: u64,
    /// In the image. Not yet checked against its size.
    pub range: Range<u64>,
    /// For a relocation section: the section that it patches, and whether it has addends.
    pub relocates: Option<(usize, bool)>,
}

#[derive(Clone, Debug)]
pub(super) struct Symbol {
    pub name: String,
    pub section: Option<usize>,
    /// From the start of its section, in a loaded image too.
    pub offset: u64,
    pub size: u64,
    pub is_function: bool,
    pub is_kernel: bool,
    pub is_local: bool,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Relocation {
    pub offset: u64,
    pub kind: u32,
    pub symbol: usize,
    /// `None` where the addend is in the bytes that are patched.
    pub addend: Option<i64>,
}

fn unreadable(what: &'static str) -> impl Fn(object::Error) -> Error {
    move |cause| Error::damaged(format!("its {what} cannot be read ({cause})"))
}

/// Copies names out of a string table. Entries may overlap, so their total needs a bound too.
struct NameCopier {
    budget: u64,
}

impl NameCopier {
    fn for_image(data: &[u8]) -> Self {
        Self { budget: 4 * data.len() as u64 }
    }

    fn copy(&mut self, name: &[u8]) -> Result<String> {
        limits::check_name(name.len())?;
        let left = self.budget.checked_sub(name.len() as u64);
        self.budget = left.ok_or_else(|| Error::damaged("its names overlap"))?;
        Ok(text::lossy(name).into_owned())
    }
}

/// Calls a generic function for the image's ELF class.
macro_rules! for_class {
    ($data:expr, $function:ident($($argument:expr),*)) => {
        if $data.get(4) == Some(&1) {
            $function::<FileHeader32<LE>>($($argument),*)
        } else {
            $function::<FileHeader64<LE>>($($argument),*)
        }
    };
}

/// Where the section names are. It needs only the ELF header and the section table.
pub(super) fn section_names_range(data: &[u8]) -> Result<Range<u64>> {
    fn find<Elf: FileHeader<Endian = LE>>(data: &[u8]) -> object::Result<Range<u64>> {
        let elf = Elf::parse(data)?;
        let names = elf.section_headers(LE, data)?.get(elf.section_strings_index(LE, data)?.0);
        let (start, size) = names.and_then(|names| names.file_range(LE)).unwrap_or_default();
        Ok(start..start.saturating_add(size))
    }
    for_class!(data, find(data)).map_err(unreadable("section table"))
}

/// Where the last table of symbols or strings ends. It too needs only the section table.
pub(super) fn names_end(data: &[u8]) -> Option<u64> {
    fn find<Elf: FileHeader<Endian = LE>>(data: &[u8]) -> Option<u64> {
        let sections = Elf::parse(data).ok()?.section_headers(LE, data).ok()?.iter();
        let kinds = [SHT_STRTAB, SHT_SYMTAB, SHT_SYMTAB_SHNDX];
        let tables = sections.filter(|section| kinds.contains(&section.sh_type(LE)));
        let ranges = tables.filter_map(|table| table.file_range(LE));
        ranges.map(|(start, size)| start.saturating_add(size)).max()
    }
    for_class!(data, find(data))
}

pub(super) fn sections(data: &[u8]) -> Result<Vec<Section>> {
    fn read<Elf: FileHeader<Endian = LE>>(data: &[u8]) -> Result<Vec<Section>> {
        let table = Elf::parse(data)
            .and_then(|elf| elf.sections(LE, data))
            .map_err(unreadable("section table"))?;
        let mut names = NameCopier::for_image(data);
        let convert = |section: &Elf::SectionHeader| {
            let (kind, start) = (section.sh_type(LE), section.sh_offset(LE).into());
            let size = if kind == SHT_NOBITS { 0 } else { section.sh_size(LE).into() };
            Ok(Section {
                name: names
                    .copy(table.section_name(LE, section).map_err(unreadable("section names"))?)?,
                address: section.sh_addr(LE).into(),
                range: start..u64::saturating_add(start, size),
                relocates: (kind == SHT_REL || kind == SHT_RELA)
                    .then(|| (section.sh_info(LE) as usize, kind == SHT_RELA)),
            })
        };
        table.iter().map(convert).collect()
    }
    for_class!(data, read(data))
}

pub(super) fn symbols(data: &[u8], sections: &[Section]) -> Result<Vec<Symbol>> {
    fn read<Elf: FileHeader<Endian = LE>>(
        data: &[u8],
        sections: &[Section],
    ) -> Result<Vec<Symbol>> {
        let table = Elf::parse(data)
            .and_then(|elf| elf.sections(LE, data)?.symbols(LE, data, SHT_SYMTAB))
            .map_err(unreadable("symbol table"))?;
        let mut names = NameCopier::for_image(data);
        let convert = |(index, symbol): (object::SymbolIndex, &Elf::Sym)| {
            let section = table.symbol_section(LE, symbol, index).ok().flatten();
            let section = section.map(|index| index.0).filter(|&index| index < sections.len());
            let value: u64 = symbol.st_value(LE).into();
            let address = section.map_or(0, |index| sections[index].address);
            Ok(Symbol {
                name: names
                    .copy(table.symbol_name(LE, symbol).map_err(unreadable("symbol names"))?)?,
                section,
                offset: value.checked_sub(address).unwrap_or(value),
                size: symbol.st_size(LE).into(),
                is_function: symbol.st_type() == STT_FUNC,
                is_kernel: symbol.st_other().0 & ENTRY_POINT != 0,
                is_local: symbol.is_local(),
            })
        };
        table.enumerate().map(convert).collect()
    }
    for_class!(data, read(data, sections))
}

/// Decodes `table`, a relocation section of the image `data`.
pub(super) fn relocations(data: &[u8], table: &[u8], has_addends: bool) -> Vec<Relocation> {
    fn rows<T: object::Pod>(table: &[u8]) -> &[T] {
        object::slice_from_bytes(table, table.len() / size_of::<T>()).map_or(&[], |(rows, _)| rows)
    }
    fn read<Elf: FileHeader<Endian = LE>>(table: &[u8], has_addends: bool) -> Vec<Relocation> {
        let with_addend = |row: &Elf::Rela| Relocation {
            offset: row.r_offset(LE).into(),
            kind: row.r_type(LE, false).0,
            symbol: row.r_sym(LE, false) as usize,
            addend: Some(row.r_addend(LE).into()),
        };
        let without = |row: &Elf::Rel| Relocation {
            offset: row.r_offset(LE).into(),
            kind: row.r_type(LE).0,
            symbol: row.r_sym(LE) as usize,
            addend: None,
        };
        if has_addends {
            rows(table).iter().map(with_addend).collect()
        } else {
            rows(table).iter().map(without).collect()
        }
    }
    for_class!(data, read(table, has_addends))
}
