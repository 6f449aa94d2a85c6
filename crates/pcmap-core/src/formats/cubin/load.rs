//! Reads a cubin out of its payload. A large one is streamed, and only the code asked for is kept.

use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;
use foldhash::HashMap;
use xxhash_rust::xxh3::{Xxh3, xxh3_64};

use super::info::Recipe;
use super::{Cubin, FunctionSummary, Variables, elf, lines, pools};
use crate::formats::container::{Entry, Payload, Unpacked, listing};
use crate::formats::cubin_header::CubinHeader;
use crate::function::{CodeRelocation, Evidence, Function};
use crate::io::span::{Span, zeroed};
use crate::limits::{self, Tally};
use crate::{Arch, Error, ImageRef, Result};

/// Streaming unpacks a zstd image twice, since its section table is last. That pays from here on.
const STREAM_ABOVE: u64 = 32 << 20;
/// The tables of nearly every cubin lie within this many bytes of its start.
pub(super) const LIKELY_TABLES: u64 = 8 << 20;

#[derive(Debug)]
enum Form {
    Elf(Box<Cubin>),
    /// Read from a saved listing. A function's place in it stands for its section.
    Listed(Vec<Function>),
}

#[derive(Debug)]
pub struct LoadedCubin {
    pub image: ImageRef,
    pub functions: Vec<FunctionSummary>,
    form: Form,
    /// By section, with its hash: the code of a large plain image stays in its file.
    code: HashMap<usize, (Span, u64)>,
    held_bytes: u64,
}

pub(super) fn header_of(head: &[u8]) -> Result<CubinHeader> {
    CubinHeader::parse(head)
        .ok_or_else(|| Error::damaged("it does not start with a cubin's ELF header"))
}

pub(super) fn check_section_table(header: &CubinHeader, size: u64) -> Result<()> {
    let Range { start, end } = header.section_table;
    if start >= size || (end != u64::MAX && end > size) {
        let message = format!(
            "truncated: its section table at {start:#x} does not fit in its {size:#x} bytes"
        );
        return Err(Error::damaged(message));
    }
    Ok(())
}

/// Whether [`Cubin`] reads this section. Code, other constant banks and Mercury's sections are the bulk.
fn is_table(section: &elf::Section) -> bool {
    const PREFIXES: [&str; 10] = [
        pools::POOL_PREFIX,
        pools::CALL_GRAPH,
        ".symtab",
        ".strtab",
        ".rel",
        ".nv.info",
        ".nv.compat",
        ".note.",
        ".nv_debug_line_sass",
        ".nv_debug_ptx_txt",
    ];
    PREFIXES.iter().any(|prefix| section.name.starts_with(prefix))
        || lines::DWARF_SECTIONS.contains(&&*section.name)
}

impl Cubin {
    /// Also returns a way to the code, unless `data` holds it.
    pub(super) fn read_tables(payload: &Payload) -> Result<(Self, Option<Unpacked>)> {
        if payload.size() <= STREAM_ABOVE {
            return Ok((Self::parse(payload.bytes()?)?, None));
        }
        let mut source = payload.unpacked()?;
        // Pages that are never written cost no memory, and offsets stay as the tables give them.
        let mut sparse = zeroed(payload.size())?;
        source.read_into(0, &mut sparse[..LIKELY_TABLES as usize])?;
        let mut fill = |sparse: &mut [u8], range: Range<u64>| {
            let (start, end) = (range.start.max(LIKELY_TABLES), range.end.min(payload.size()));
            if start >= end {
                Ok(())
            } else {
                source.read_into(start, &mut sparse[start as usize..end as usize])
            }
        };
        let header = header_of(&sparse)?;
        check_section_table(&header, payload.size())?;
        fill(&mut sparse, header.section_table)?;
        let names = elf::section_names_range(&sparse)?;
        fill(&mut sparse, names)?;
        let mut tables: Vec<_> =
            elf::sections(&sparse)?.into_iter().filter(is_table).map(|table| table.range).collect();
        tables.sort_by_key(|range| range.start);
        let mut filled_to = 0;
        for range in tables {
            fill(&mut sparse, range.start.max(filled_to)..range.end)?;
            filled_to = filled_to.max(range.end);
        }
        Ok((Self::parse(sparse.into())?, Some(source)))
    }

    /// Functions and variables get a copy of each relocation's name.
    fn check_relocations(&self) -> Result<()> {
        let mut bytes = Tally::new("the size of its relocations", limits::NAMED_ENTRIES);
        let constants = self.section_by_name.get(super::variables::ADDRESS_BANK).copied();
        let sections = self.code_sections().map(|(section, _)| section).chain(constants);
        sections.flat_map(|section| self.relocations(section)).try_for_each(|relocation| {
            bytes.add(size_of::<CodeRelocation>() + self.symbols[relocation.symbol].name.len())
        })
    }

    /// Hashes code without the instructions that the loader patches.
    fn hash_code(&self, section: usize, code: &[u8]) -> u64 {
        let width = self.header.arch.instruction_size().unwrap_or(8) as usize;
        let mut hasher = Xxh3::new();
        let mut hashed_to = 0;
        for relocation in self.relocations(section) {
            let start = (relocation.offset as usize / width * width).clamp(hashed_to, code.len());
            hasher.update(&code[hashed_to..start]);
            hashed_to = (relocation.offset as usize / width * width)
                .saturating_add(width)
                .clamp(start, code.len());
        }
        hasher.update(&code[hashed_to..]);
        hasher.digest()
    }
}

impl LoadedCubin {
    /// Reads the whole image once. Of a large one, it keeps the functions that `keep` picks.
    pub fn read(entry: &Entry, keep: &dyn Fn(&FunctionSummary) -> bool) -> Result<Self> {
        if let Some(outline) = &entry.listing {
            return Self::of_listed(listing::functions(entry, outline)?, entry.payload.size());
        }
        let (cubin, mut source) = Cubin::read_tables(&entry.payload)?;
        cubin.check_relocations()?;
        let whole = Span::of_bytes(cubin.data.clone());
        let mut held_bytes = if source.is_some() { LIKELY_TABLES } else { whole.len() };
        let mut in_file_order: Vec<_> = cubin.code_sections().collect();
        in_file_order.sort_by_key(|&(section, _)| cubin.sections[section].range.start);

        let (mut functions, mut code, mut hashes) = (Vec::new(), HashMap::default(), Vec::new());
        let (mut buffer, mut total) = (Vec::new(), 0);
        for (section, name) in in_file_order {
            let Range { start, end } = cubin.sections[section].range;
            let stored = whole
                .slice(start, end - start)
                .map_err(|error| error.within(format_args!("the code of {name}")))?;
            total += stored.len();
            if total > whole.len() {
                return Err(Error::damaged("its code sections overlap"));
            }
            let bytes = match &mut source {
                None => cubin.section_data(section)?,
                Some(source) => {
                    buffer.resize(stored.len() as usize, 0);
                    source.read_into(start, &mut buffer)?;
                    &buffer
                }
            };
            let hash = cubin.hash_code(section, bytes);
            let summary = FunctionSummary {
                name: name.to_owned(),
                is_kernel: cubin.functions_in(section).any(|(_, symbol)| symbol.is_kernel),
                is_local: cubin.functions_in(section).all(|(_, symbol)| symbol.is_local),
                size: stored.len(),
                padding: pcmap_sass::padding(cubin.header.arch, bytes),
                code_hash: (!cubin.relocation_sections.contains_key(&section)).then_some(hash),
                load_address: cubin.load_address(section),
                routines: cubin.routines(section),
                section,
                starts: pcmap_sass::tesla_starts(cubin.header.arch, bytes).map(Arc::from),
            };
            hashes.push([xxh3_64(name.as_bytes()), hash]);
            if source.is_none() {
                code.insert(section, (stored, hash));
            } else if let Some(file) = entry.payload.as_plain() {
                code.insert(section, (file.clamped(start, stored.len()), hash));
            } else if keep(&summary) {
                held_bytes += stored.len();
                code.insert(section, (Span::of_bytes(bytes.to_vec()), hash));
            }
            functions.push(summary);
        }
        functions.sort_by_key(|function| function.section);

        let own = cubin.arch();
        let arch = Arch::new(own.number(), entry.arch.suffix().or(own.suffix()));
        hashes.sort_unstable();
        hashes.push([own.number().into(), lines::fingerprint(&cubin)]);
        let hashed: Vec<u8> = hashes.iter().flatten().flat_map(|hash| hash.to_le_bytes()).collect();
        let image = ImageRef::of_content(&hashed, entry.name.clone(), arch, entry.file.clone());
        Ok(Self { image, functions, form: Form::Elf(Box::new(cubin)), code, held_bytes })
    }

    fn of_listed(all: Vec<Function>, held_bytes: u64) -> Result<Self> {
        let first = all.first().ok_or_else(|| Error::damaged("it has no instructions"))?;
        let summary = |(section, function)| FunctionSummary::of_listed(section, function);
        let (image, functions) =
            (first.image.clone(), all.iter().enumerate().map(summary).collect());
        Ok(Self { image, functions, form: Form::Listed(all), code: HashMap::default(), held_bytes })
    }

    fn elf(&self) -> Option<&Cubin> {
        match &self.form {
            Form::Elf(cubin) => Some(cubin),
            Form::Listed(_) => None,
        }
    }

    pub fn holds_code_of(&self, section: usize) -> bool {
        self.elf().is_none() || self.code.contains_key(&section)
    }

    /// For a search that looks only at the code.
    pub fn uncorrected(&self, summary: &FunctionSummary) -> Option<Function> {
        Some(self.as_recorded(summary)?.0)
    }

    /// With its tables as the compiler wrote them. `None` if its code was not kept, or has changed.
    pub fn as_recorded(&self, summary: &FunctionSummary) -> Option<(Function, Evidence<'_>)> {
        Some(match &self.form {
            Form::Elf(cubin) => {
                let (span, hash) = self.code.get(&summary.section)?;
                let is_unchanged = |code: &Bytes| cubin.hash_code(summary.section, code) == *hash;
                cubin.function(&self.image, summary, span.bytes().ok().filter(is_unchanged)?.into())
            }
            Form::Listed(all) => (all.get(summary.section)?.clone(), Evidence::default()),
        })
    }

    pub fn variables(&self) -> Variables {
        self.elf().map(Cubin::variables).unwrap_or_default()
    }

    pub fn recipe(&self) -> Recipe {
        self.elf().map(Cubin::recipe).unwrap_or_default()
    }

    /// A hash of its source files' names, which the image's id leaves out.
    pub fn source_names(&self) -> u64 {
        self.elf().map_or(0, lines::hash_file_names)
    }

    /// Which of `source`, `ptx` and `debug_info` it has.
    pub fn line_tables(&self) -> Vec<&'static str> {
        match &self.form {
            Form::Elf(cubin) => lines::present(cubin),
            Form::Listed(all) => {
                let source =
                    all.iter().any(|function| function.source.is_some()).then_some("source");
                let ptx = all.iter().any(|function| function.ptx.is_some()).then_some("ptx");
                source.into_iter().chain(ptx).collect()
            }
        }
    }

    /// Roughly, with its line tables parsed.
    pub fn memory(&self) -> u64 {
        self.held_bytes + self.elf().map_or(0, lines::memory)
    }
}
