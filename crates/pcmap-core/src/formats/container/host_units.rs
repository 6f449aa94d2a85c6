//! Which compiler made each fatbin of a host file, and from which source, by the host's symbols.
//!
//! A source's local symbols follow a symbol with its name. nvcc puts a `fatbinData` on each fatbin,
//! and clang a `__cuda_fatbin_wrapper` on the structure that points to it.

use std::collections::HashMap;

use object::elf::{ET_REL, FileHeader64, SHT_SYMTAB, STT_FILE};
use object::read::archive::ArchiveFile;
use object::read::elf::{FileHeader, Rela, SectionHeader, SectionTable, Sym, SymbolTable};
use object::{Endianness, ReadCache, ReadRef, SectionIndex, SymbolIndex};
use serde::{Deserialize, Serialize};

use super::Format;
use super::host::{LINK_INPUTS, LINKED};
use crate::io::span::Span;
use crate::notes::Producer;

const WRAPPERS: &[u8] = b".nvFatBinSegment";
/// Where a wrapper has its fatbin's address.
const POINTER_IN_WRAPPER: u64 = 8;

type Header = FileHeader64<Endianness>;

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct HostUnit {
    pub producer: Option<Producer>,
    /// The source's name without its extension, which nvcc does not record.
    pub stem: Option<String>,
    pub extension: Option<String>,
    /// The major version of the clang that made it.
    pub clang: Option<u32>,
}

#[derive(Debug, Default)]
pub struct HostUnits {
    /// By the fatbin's offset in the file.
    units: HashMap<u64, HostUnit>,
}

struct Object<'data, R: ReadRef<'data>> {
    data: R,
    endian: Endianness,
    is_linked: bool,
    sections: SectionTable<'data, Header, R>,
    symbols: SymbolTable<'data, Header, R>,
}

impl HostUnits {
    /// What can't be read is left unknown.
    pub fn read(file: &Span, format: Format) -> Self {
        let mut found = Self::default();
        match format {
            Format::HostElf => _ = found.add_object(file),
            Format::Archive => {
                let data = &ReadCache::new(file.reader());
                let members = ArchiveFile::parse(data).into_iter().flat_map(|it| it.members());
                for (start, size) in members.map_while(|member| Some(member.ok()?.file_range())) {
                    found.add_object(&file.clamped(start, size));
                }
            }
            _ => {}
        }
        found
    }

    pub fn at(&self, fatbin: u64) -> HostUnit {
        self.units.get(&fatbin).cloned().unwrap_or_default()
    }

    fn add_object(&mut self, file: &Span) -> Option<()> {
        let data = &ReadCache::new(file.reader());
        let header = Header::parse(data).ok()?;
        let endian = header.endian().ok()?;
        let sections = header.sections(endian, data).ok()?;
        let symbols = sections.symbols(endian, data, SHT_SYMTAB).ok()?;
        let is_linked = header.e_type(endian) != ET_REL;
        let object = Object { data, endian, is_linked, sections, symbols };
        let comment = object.comment();
        let clang = comment.as_ref().and_then(|text| text.split_once("clang version "));
        let version = clang.and_then(|(_, version)| version.split('.').next()?.parse().ok());
        let units = object.units(version).into_iter();
        self.units.extend(units.map(|(offset, unit)| (file.start().wrapping_add(offset), unit)));
        Some(())
    }
}

impl<'data, R: ReadRef<'data>> Object<'data, R> {
    fn comment(&self) -> Option<String> {
        let (_, section) = self.sections.section_by_name(self.endian, b".comment")?;
        Some(String::from_utf8_lossy(section.data(self.endian, self.data).ok()?).into_owned())
    }

    /// Each with its fatbin's offset.
    fn units(&self, clang: Option<u32>) -> Vec<(u64, HostUnit)> {
        let Self { endian, sections, symbols, .. } = self;
        let [linked, inputs, wrappers] = [LINKED, LINK_INPUTS, WRAPPERS]
            .map(|name| Some(sections.section_by_name(*endian, name)?.0));
        // Each name costs a read, so only those in these sections are looked at.
        let name_of = |index| symbols.symbol_name(*endian, symbols.symbol(index).ok()?).ok();
        let (mut units, mut pointers, mut file) = (Vec::new(), HashMap::new(), None);
        for (index, symbol) in symbols.enumerate().take_while(|(_, symbol)| symbol.is_local()) {
            file = if symbol.st_type() == STT_FILE { Some(index) } else { file };
            let Some((section, value)) = self.place_of(index) else { continue };
            let file_name = || file.and_then(name_of).and_then(|name| str::from_utf8(name).ok());
            if [linked, inputs].contains(&Some(section)) && name_of(index) == Some(b"fatbinData") {
                let stem = file_name().and_then(nvcc_stem).map(str::to_owned);
                let unit = HostUnit { producer: Some(Producer::Nvcc), stem, ..HostUnit::default() };
                units.extend(self.offset_of(section, value).map(|offset| (offset, unit)));
            } else if wrappers == Some(section) && name_of(index) == Some(b"__cuda_fatbin_wrapper")
            {
                let name = file_name().and_then(|path| path.rsplit('/').next()?.rsplit_once('.'));
                let (stem, extension) = name.map(|(a, b)| (a.to_owned(), b.to_owned())).unzip();
                let unit = HostUnit { producer: Some(Producer::Clang), stem, extension, clang };
                pointers.insert(value.wrapping_add(POINTER_IN_WRAPPER), unit);
            }
        }
        if let Some(wrappers) = wrappers.filter(|_| !pointers.is_empty()) {
            let targets = self.targets(wrappers, &pointers);
            for (pointer, unit) in pointers {
                let offset = |section| self.offset_of(section, *targets.get(&pointer)?);
                let found = [linked, inputs].into_iter().flatten().find_map(offset);
                units.extend(found.map(|offset| (offset, unit)));
            }
        }
        units
    }

    fn place_of(&self, index: SymbolIndex) -> Option<(SectionIndex, u64)> {
        let symbol = self.symbols.symbol(index).ok()?;
        let section = self.symbols.symbol_section(self.endian, symbol, index).ok()??;
        Some((section, symbol.st_value(self.endian)))
    }

    /// Where in the object a symbol's value is, if it is within that section.
    fn offset_of(&self, section: SectionIndex, value: u64) -> Option<u64> {
        let section = self.sections.section(section).ok()?;
        let base = if self.is_linked { section.sh_addr(self.endian) } else { 0 };
        let within = value.checked_sub(base).filter(|it| *it < section.sh_size(self.endian))?;
        section.sh_offset(self.endian).checked_add(within)
    }

    /// What each pointer holds: a relocation's addend, or else what is stored there.
    fn targets<T>(&self, wrappers: SectionIndex, pointers: &HashMap<u64, T>) -> HashMap<u64, u64> {
        let endian = self.endian;
        let stored = |pointer: &u64| {
            let at = self.offset_of(wrappers, *pointer)?;
            let bytes = self.data.read_bytes_at(at, 8).ok()?;
            Some((*pointer, u64::from_le_bytes(bytes.try_into().ok()?)))
        };
        let mut targets: HashMap<_, _> = pointers.keys().filter_map(stored).collect();
        let tables = self.sections.iter().filter(|table| {
            let applies_to = table.info_link(endian);
            applies_to == wrappers || self.is_linked && applies_to == SectionIndex(0)
        });
        // An object has one such table, and so has a linked file.
        let table = tables.filter_map(|table| table.rela(endian, self.data).ok()?).next();
        for relocation in table.iter().flat_map(|(relocations, _)| *relocations) {
            let at = relocation.r_offset(endian);
            if pointers.contains_key(&at) {
                let symbol = relocation.symbol(endian, false).filter(|_| !self.is_linked);
                let base = symbol.and_then(|it| self.place_of(it)).map_or(0, |(_, value)| value);
                targets.insert(at, base.wrapping_add_signed(relocation.r_addend(endian)));
            }
        }
        targets
    }
}

/// The `STEM` of `tmpxft_00001234_00000000-6_STEM.cudafe1.cpp`. A device link's has another name.
fn nvcc_stem(file: &str) -> Option<&str> {
    let name = file.strip_suffix(".cudafe1.cpp")?;
    let stem = name.strip_prefix("tmpxft_").map_or(Some(name), |it| it.splitn(3, '_').nth(2))?;
    stem.split(".compute_").next()
}
