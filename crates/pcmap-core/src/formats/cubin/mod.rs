//! Cubins: their functions, and the tables that say where each instruction came from.

mod elf;
pub mod info;
mod lines;
mod load;
pub mod peek;
mod pools;
mod summary;
mod variables;

use std::sync::OnceLock;

use bytes::Bytes;
use foldhash::HashMap;

pub use load::LoadedCubin;
pub use summary::FunctionSummary;
pub use variables::Variables;

use self::elf::{Relocation, Section, Symbol};
use self::info::Recipe;
use crate::formats::cubin_header::CubinHeader;
use crate::function::{CodeRelocation, Evidence, Function, Routine};
use crate::{Arch, Error, ImageRef, Offset, Result, VirtualPc};

const TEXT_PREFIX: &str = ".text.";

/// A cubin's tables. `data` may lack the code, which [`LoadedCubin`] keeps.
#[derive(Debug)]
struct Cubin {
    data: Bytes,
    header: CubinHeader,
    sections: Vec<Section>,
    symbols: Vec<Symbol>,
    section_by_name: HashMap<String, usize>,
    /// For each section, the sections that hold its relocations.
    relocation_sections: HashMap<usize, Vec<usize>>,
    /// For each section, its function symbols.
    function_symbols: HashMap<usize, Vec<usize>>,
    lines: OnceLock<lines::Tables>,
    pools: OnceLock<pools::Pools>,
}

impl Cubin {
    fn parse(data: Bytes) -> Result<Self> {
        let header = load::header_of(&data)?;
        load::check_section_table(&header, data.len() as u64)?;
        let sections = elf::sections(&data)?;
        let symbols = elf::symbols(&data, &sections)?;
        let mut section_by_name = HashMap::default();
        let mut relocation_sections: HashMap<_, Vec<_>> = HashMap::default();
        for (index, section) in sections.iter().enumerate() {
            section_by_name.entry(section.name.clone()).or_insert(index);
            if let Some((target, _)) = section.relocates {
                // One of each form is all that a toolkit writes.
                let list = relocation_sections.entry(target).or_default();
                if list.len() < 2 {
                    list.push(index);
                }
            }
        }
        let mut function_symbols: HashMap<_, Vec<_>> = HashMap::default();
        for (index, symbol) in symbols.iter().enumerate().filter(|(_, symbol)| symbol.is_function) {
            if let Some(section) = symbol.section {
                function_symbols.entry(section).or_default().push(index);
            }
        }
        Ok(Self {
            data,
            header,
            sections,
            symbols,
            section_by_name,
            relocation_sections,
            function_symbols,
            lines: OnceLock::new(),
            pools: OnceLock::new(),
        })
    }

    fn section_data(&self, index: usize) -> Result<&[u8]> {
        let Section { name, range, .. } = &self.sections[index];
        self.data.get(range.start as usize..range.end as usize).ok_or_else(|| {
            let size = self.data.len();
            Error::damaged(format!(
                "its section {name} ends at {:#x}, past its size of {size:#x}",
                range.end
            ))
        })
    }

    /// Empty if it is missing or damaged: for sections that only add detail.
    fn optional_section(&self, name: &str) -> &[u8] {
        self.section_by_name
            .get(name)
            .and_then(|&index| self.section_data(index).ok())
            .unwrap_or_default()
    }

    /// Each code section's index and function name.
    fn code_sections(&self) -> impl Iterator<Item = (usize, &str)> {
        let names = self.sections.iter().map(|section| section.name.strip_prefix(TEXT_PREFIX));
        names.enumerate().filter_map(|(index, name)| Some((index, name?)))
    }

    fn symbol_names(&self) -> Vec<String> {
        let routines = self.code_sections().flat_map(|(section, _)| self.routines(section));
        let functions = self.code_sections().map(|(_, name)| name.to_owned());
        functions.chain(routines.map(|routine| routine.name)).collect()
    }

    fn functions_in(&self, section: usize) -> impl Iterator<Item = (usize, &Symbol)> {
        let indexes = self.function_symbols.get(&section).into_iter().flatten();
        indexes.map(|&index| (index, &self.symbols[index]))
    }

    fn routines(&self, section: usize) -> Vec<Routine> {
        let size = self.sections[section].range.end - self.sections[section].range.start;
        let mut inner: Vec<_> = self.functions_in(section).map(|(_, symbol)| symbol).collect();
        inner.retain(|symbol| (1..size).contains(&symbol.offset));
        inner.sort_by_key(|symbol| symbol.offset);
        inner.dedup_by_key(|symbol| symbol.offset);
        let next_starts = inner.iter().skip(1).map(|symbol| symbol.offset).chain([size]);
        let routine = |(symbol, next): (&&Symbol, u64)| {
            let end = if symbol.size == 0 {
                next
            } else {
                symbol.offset.saturating_add(symbol.size).min(next)
            };
            Routine { name: symbol.name.clone(), range: Offset(symbol.offset)..Offset(end) }
        };
        inner.iter().zip(next_starts).map(routine).collect()
    }

    fn relocations(&self, section: usize) -> Vec<Relocation> {
        let tables = self.relocation_sections.get(&section).into_iter().flatten();
        let mut all: Vec<_> = tables
            .flat_map(|&index| {
                let has_addends =
                    self.sections[index].relocates.is_some_and(|(_, addends)| addends);
                elf::relocations(
                    &self.data,
                    self.section_data(index).unwrap_or_default(),
                    has_addends,
                )
            })
            .filter(|relocation| relocation.symbol < self.symbols.len())
            .collect();
        all.sort_by_key(|relocation| relocation.offset);
        all
    }

    fn recipe(&self) -> Recipe {
        let noted = info::recipe(self.optional_section(".note.nv.tkinfo"));
        noted.unwrap_or(Recipe { release: self.header.release, ..Recipe::default() })
    }

    fn arch(&self) -> Arch {
        let number = self.header.arch.number();
        let is_family = || {
            self.recipe()
                .ptxas_options
                .is_some_and(|options| options.contains(&format!("sm_{number}f")))
        };
        if info::is_arch_specific(self.optional_section(".nv.compat")) {
            Arch::new(number, Some('a'))
        } else if is_family() {
            Arch::new(number, Some('f'))
        } else {
            self.header.arch
        }
    }

    fn load_address(&self, section: usize) -> Option<VirtualPc> {
        Some(self.sections[section].address).filter(|&address| address != 0).map(VirtualPc)
    }

    fn function(
        &self,
        image: &ImageRef,
        summary: &FunctionSummary,
        code: Vec<u8>,
    ) -> (Function, Evidence<'_>) {
        let section = summary.section;
        let own_symbol = self.functions_in(section).find(|(_, symbol)| symbol.offset == 0);
        let registers = own_symbol.and_then(|(own, _)| {
            info::register_counts(self.optional_section(".nv.info"))
                .find(|&(symbol, _)| symbol == own)
        });
        let relocations = self.relocations(section).into_iter().map(|relocation| CodeRelocation {
            offset: Offset(relocation.offset),
            kind: relocation.kind,
            symbol: self.symbols[relocation.symbol].name.clone(),
            addend: relocation.addend.unwrap_or(0),
        });
        let own_info = self.optional_section(&format!(".nv.info.{}", summary.name));
        let mut function = Function {
            image: image.clone(),
            name: summary.name.clone(),
            is_kernel: summary.is_kernel,
            code,
            listed: None,
            load_address: summary.load_address,
            routines: summary.routines.clone(),
            relocations: relocations.collect(),
            indirect_branches: info::indirect_branches(own_info),
            arguments: info::arguments(own_info),
            pool: self.pool(section, &summary.name).to_vec(),
            registers: registers.map(|(_, count)| count),
            source: None,
            ptx: None,
            loops: Vec::new(),
            is_all_known: false,
            notes: Vec::new(),
        };
        let tables = self.lines.get_or_init(|| lines::Tables::read(self));
        let evidence = tables.fill(self, section, &mut function);
        (function, evidence)
    }
}
