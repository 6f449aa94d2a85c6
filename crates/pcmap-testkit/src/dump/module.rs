//! Gives a cubin load addresses, as the driver does.

use std::collections::HashMap;
use std::ops::Range;
use std::sync::Arc;

use object::elf::{self, FileHeader64};
use object::read::elf::{FileHeader, SectionHeader, Sym};
use object::{LittleEndian as LE, SectionIndex, SymbolIndex};

const R_CUDA_64: u32 = 2;
const REGISTER_COUNT_ATTRIBUTE: u8 = 0x2f;

/// A loaded cubin. Cloning copies no image.
#[derive(Clone, Debug)]
pub struct Module {
    pub plain: Arc<[u8]>,
    pub relocated: Arc<[u8]>,
    /// The 90 of `sm_90`.
    pub arch: u32,
    /// Holds its code and then its global variables.
    pub addresses: Range<u64>,
    symbols: Arc<HashMap<String, u64>>,
    registers: Arc<HashMap<String, u32>>,
}

impl Module {
    /// Places the first `.text` section at `base`. Instructions are left as they are.
    pub fn load(cubin: &[u8], base: u64) -> Self {
        Self::relocate(cubin, base).expect("a sound cubin")
    }

    /// The address of a kernel, a callee such as `$kernel$callee` or a global variable.
    pub fn address_of(&self, mangled: &str) -> u64 {
        *self.symbols.get(mangled).unwrap_or_else(|| panic!("no symbol is named {mangled}"))
    }

    pub fn has_symbol_at(&self, address: u64) -> bool {
        self.symbols.values().any(|own| *own == address)
    }

    pub fn registers_of(&self, mangled: &str) -> u32 {
        self.registers.get(mangled).copied().unwrap_or(32)
    }

    fn relocate(cubin: &[u8], base: u64) -> object::Result<Self> {
        let header = FileHeader64::<LE>::parse(cubin)?;
        let sections = header.sections(LE, cubin)?;
        let table = sections.symbols(LE, cubin, elf::SHT_SYMTAB)?;
        let mut image = cubin.to_vec();

        let mut next = base;
        let mut placed: HashMap<SectionIndex, u64> = HashMap::new();
        for prefix in [&b".text."[..], b".nv.global"] {
            for (index, section) in sections.enumerate() {
                if sections.section_name(LE, section)?.starts_with(prefix) {
                    placed.insert(index, next);
                    // nvdisasm 13.2 fails on an address in `.nv.global`'s header.
                    if prefix == b".text." {
                        put(&mut image, header.e_shoff(LE) as usize + index.0 * 64 + 16, next);
                    }
                    next += section.sh_size(LE).next_multiple_of(256);
                }
            }
        }

        let table_at = sections.section(table.section())?.sh_offset(LE) as usize;
        let mut moved: HashMap<usize, u64> = HashMap::new();
        let mut symbols = HashMap::new();
        for (index, symbol) in table.enumerate() {
            let section = table.symbol_section(LE, symbol, index)?;
            if let Some(start) = section.and_then(|section| placed.get(&section)) {
                let address = start + symbol.st_value(LE);
                put(&mut image, table_at + index.0 * 24 + 8, address);
                moved.insert(index.0, address);
                symbols.insert(text(table.symbol_name(LE, symbol)?), address);
            }
        }

        for section in sections.iter() {
            let name = sections.section_name(LE, section)?;
            let size = if name.starts_with(b".rela.") { 24 } else { 16 };
            let is_relocations = name.starts_with(b".rela.") || name.starts_with(b".rel.");
            if !is_relocations || section.link(LE) != table.section() {
                continue;
            }
            let target = sections.section(section.info_link(LE))?.sh_offset(LE) as usize;
            for entry in section.data(LE, cubin)?.chunks_exact(size) {
                let (at, info) = (target + get(entry, 0) as usize, get(entry, 8));
                if let (R_CUDA_64, Some(address)) =
                    (info as u32, moved.get(&((info >> 32) as usize)))
                {
                    let addend = if size == 24 { get(entry, 16) } else { get(cubin, at) };
                    put(&mut image, at, address.wrapping_add(addend));
                }
            }
        }

        let mut registers = HashMap::new();
        if let Some((_, info)) = sections.section_by_name(LE, b".nv.info") {
            for (symbol, count) in register_counts(info.data(LE, cubin)?) {
                let name = table.symbol_name(LE, table.symbol(SymbolIndex(symbol))?)?;
                registers.insert(text(name), count);
            }
        }

        Ok(Self {
            plain: cubin.into(),
            relocated: image.into(),
            arch: u32::from(if cubin[8] >= 8 { cubin[49] } else { cubin[48] }),
            addresses: base..next,
            symbols: Arc::new(symbols),
            registers: Arc::new(registers),
        })
    }
}

/// Where a section's bytes are in a cubin.
pub fn section_of(cubin: &[u8], name: &str) -> Range<usize> {
    let sections = FileHeader64::<LE>::parse(cubin)
        .and_then(|it| it.sections(LE, cubin))
        .expect("a sound cubin");
    let (_, section) = sections.section_by_name(LE, name.as_bytes()).expect("the section is there");
    section.sh_offset(LE) as usize..(section.sh_offset(LE) + section.sh_size(LE)) as usize
}

fn register_counts(mut records: &[u8]) -> Vec<(usize, u32)> {
    let mut counts = Vec::new();
    while let [format, attribute, low, high, rest @ ..] = records {
        let length = if *format == 4 { usize::from(u16::from_le_bytes([*low, *high])) } else { 0 };
        if *attribute == REGISTER_COUNT_ATTRIBUTE {
            let pair = get(rest, 0);
            counts.push((pair as u32 as usize, (pair >> 32) as u32));
        }
        records = &rest[length..];
    }
    counts
}

fn text(bytes: &[u8]) -> String {
    String::from_utf8_lossy(bytes).into_owned()
}

fn get(bytes: &[u8], at: usize) -> u64 {
    u64::from_le_bytes(bytes[at..at + 8].try_into().expect("8 bytes"))
}

fn put(bytes: &mut [u8], at: usize, value: u64) {
    bytes[at..at + 8].copy_from_slice(&value.to_le_bytes());
}
