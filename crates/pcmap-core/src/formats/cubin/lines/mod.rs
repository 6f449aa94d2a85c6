//! Turns a cubin's debug sections into a function's source and PTX tables.

mod call_sites;
mod chains;
mod debug_info;
mod files;
mod inline_names;
mod program;
mod recursion;
mod relocate;
mod row;

use std::hash::Hash;
use std::ops::Range;

use foldhash::HashMap;
use xxhash_rust::xxh3::Xxh3;

use self::debug_info::InlinedCall;
use self::inline_names::InlineNames;
use self::program::{Programs, Sequence};
use self::relocate::{addresses_of, patched_section};
use super::Cubin;
use crate::function::{BlankedPtx, Evidence, Function, PtxRow, PtxTable, is_compiler_made};
use crate::io::threads::joined;
use crate::notes::Remark;
use crate::{Basis, Offset, Result};

const SOURCE_LINES: &str = ".debug_line";
const PTX_LINES: &str = ".nv_debug_line_sass";
const PTX_TEXT: &str = ".nv_debug_ptx_txt";
/// Bytes of a PTX line table from which it is read beside the source table.
const WORTH_A_THREAD: usize = 256 << 10;
pub(super) const DWARF_SECTIONS: [&str; 5] =
    [SOURCE_LINES, ".debug_str", ".debug_info", ".debug_abbrev", ".debug_ranges"];

/// All of an image's line information, parsed once.
#[derive(Debug)]
pub(super) struct Tables {
    source: Programs,
    names: InlineNames,
    inlined_calls: Result<Vec<InlinedCall>>,
    ptx: Programs,
    /// For each section of PTX text, where its lines end.
    ptx_line_ends: HashMap<String, Vec<u32>>,
}

/// Which row holds from an offset on: its sequence and index, or none.
type Step<'a> = (Offset, Option<(&'a Sequence, usize)>);

impl Tables {
    pub fn read(cubin: &Cubin) -> Self {
        let programs = |name| {
            // A 32-bit table has no room to tell functions apart by address.
            let section =
                if cubin.header.is_64_bit { patched_section(cubin, name) } else { Ok(Vec::new()) };
            Programs::read(section, name)
        };
        let read_ptx = || programs(PTX_LINES);
        let find_line_ends = || {
            let texts = cubin.section_by_name.keys().filter(|name| name.starts_with(PTX_TEXT));
            let ends = |name| memchr::memchr_iter(0, cubin.optional_section(name));
            texts.map(|name| (name.clone(), ends(name).map(|at| at as u32).collect())).collect()
        };
        // Not on the pool, whose threads may be waiting for these very tables.
        std::thread::scope(|scope| {
            let is_large = cubin.optional_section(PTX_LINES).len() > WORTH_A_THREAD;
            let beside = is_large.then(|| (scope.spawn(read_ptx), scope.spawn(find_line_ends)));
            let source = programs(SOURCE_LINES);
            let names = InlineNames::gather(&source, cubin.optional_section(".debug_str"));
            let inlined_calls =
                if source.sequences.is_empty() { Ok(Vec::new()) } else { debug_info::read(cubin) };
            let (ptx, ptx_line_ends) = match beside {
                Some((ptx, ends)) => (joined(ptx), joined(ends)),
                None => (read_ptx(), find_line_ends()),
            };
            Self { source, names, inlined_calls, ptx, ptx_line_ends }
        })
    }

    /// Gives `function` the tables as they are, and returns what else says where its code came from.
    pub fn fill<'a>(
        &'a self,
        cubin: &'a Cubin,
        section: usize,
        function: &mut Function,
    ) -> Evidence<'a> {
        let addresses = addresses_of(cubin, section);
        let source_steps = steps(&self.source, &addresses, function);
        let mut damage = Vec::new();
        match chains::source_table(self, &source_steps, &addresses, function) {
            Ok(table) => function.source = table,
            Err(error) => damage.push(error),
        }
        let ptx;
        (function.ptx, ptx) =
            self.ptx_table(cubin, &steps(&self.ptx, &addresses, function), function).unzip();

        damage.extend(self.source.damage.clone().filter(|_| function.source.is_none()));
        damage.extend(self.ptx.damage.clone().filter(|_| function.ptx.is_none()));
        damage.extend(self.inlined_calls.as_ref().err().cloned());
        for error in damage {
            let image = function.image.name.clone();
            function.notes.push(Remark::DamagedLineTable { image, error });
        }
        let mut sequences = source_steps.iter().filter_map(|(_, row)| Some(row.as_ref()?.0));
        if sequences.clone().any(|sequence| sequence.was_miscounted) {
            function.notes.push(Remark::MiscountedLineTable);
        }
        if sequences.any(|sequence| self.source.headers[sequence.program].1.was_repaired) {
            function.notes.push(Remark::RepairedLineTable);
        }
        if !cubin.header.is_64_bit && cubin.section_by_name.contains_key(SOURCE_LINES) {
            function.notes.push(Remark::UnsupportedLineTable);
        }
        let mut rows = self.source.sequences_in(&addresses).iter().flat_map(|it| &it.rows);
        Evidence {
            ptx: ptx.filter(|ptx| !ptx.ends.is_empty()),
            has_true_callers: rows.all(|row| row.call_site == 0),
        }
    }

    fn ptx_table<'a>(
        &'a self,
        cubin: &'a Cubin,
        steps: &[Step<'_>],
        function: &Function,
    ) -> Option<(PtxTable, BlankedPtx<'a>)> {
        let (first, index) = steps.iter().find_map(|(_, row)| *row)?;
        // With -rdc each object has its own text, in a section that the file table names.
        let named = self.ptx.headers[first.program]
            .1
            .files
            .get((first.rows[index].file as usize).wrapping_sub(1));
        let section =
            named.map(|file| file.path.as_str()).filter(|path| path.starts_with(PTX_TEXT));
        let section = section.unwrap_or(PTX_TEXT);
        let ends = self.ptx_line_ends.get(section).map_or(&[][..], Vec::as_slice);
        let text = BlankedPtx { text: cubin.optional_section(section), ends };
        let rows = steps.iter().map(|&(start, row)| {
            let line = row.map_or(0, |(sequence, index)| sequence.rows[index].line);
            PtxRow { start, line, text: text.line(line).map(crate::function::tidy_ptx) }
        });
        let image = &function.image.name;
        let file = if section == PTX_TEXT {
            format!("{}.ptx", image.strip_suffix(".cubin").unwrap_or(image))
        } else {
            format!("{image}:{section}")
        };
        Some((PtxTable { basis: Basis::LineTable, file, rows: rows.collect() }, text))
    }
}

/// The rows that hold within a function, by offset. Of rows at one address the last holds.
fn steps<'a>(programs: &'a Programs, addresses: &Range<u64>, function: &Function) -> Vec<Step<'a>> {
    let sequences = programs.sequences_in(addresses);
    // No row carries over into another routine, whose source is elsewhere or nowhere.
    let borders =
        function.routines.iter().flat_map(|routine| [routine.range.start, routine.range.end]);
    let ends = sequences
        .iter()
        .map(|sequence| Offset(sequence.addresses.end.saturating_sub(addresses.start)));
    let mut steps: Vec<Step<'a>> = borders.chain(ends).map(|offset| (offset, None)).collect();
    for sequence in sequences {
        let start = sequence.addresses.start - addresses.start;
        let len = sequence.addresses.end.saturating_sub(sequence.addresses.start);
        for (index, row) in
            sequence.rows.iter().enumerate().filter(|(_, row)| u64::from(row.offset) < len)
        {
            let offset = Offset(start + u64::from(row.offset));
            if !function.routine_at(offset).is_some_and(|routine| is_compiler_made(&routine.name)) {
                steps.push((offset, Some((sequence, index))));
            }
        }
    }
    steps.retain(|(offset, _)| offset.0 < function.size());
    steps.sort_by_key(|(offset, _)| *offset);
    steps.reverse();
    steps.dedup_by_key(|(offset, _)| *offset);
    steps.reverse();
    steps
}

/// Which kinds of line information the image has, without parsing them.
pub(super) fn present(cubin: &Cubin) -> Vec<&'static str> {
    // ptxas writes a source table with no rows for PTX that has no `.loc` lines.
    let has_rows =
        |name: &str| line_program_bodies(cubin.optional_section(name)).any(|body| body.len() > 16);
    let kinds = [
        ("source", has_rows(SOURCE_LINES)),
        ("ptx", has_rows(PTX_LINES)),
        ("debug_info", !cubin.optional_section(".debug_info").is_empty()),
    ];
    kinds.into_iter().filter_map(|(kind, is_present)| is_present.then_some(kind)).collect()
}

/// Where each program's instructions lie.
fn line_program_bodies(section: &[u8]) -> impl Iterator<Item = Range<usize>> {
    let word = |at: usize| Some(u32::from_le_bytes(*section.get(at..)?.first_chunk()?) as usize);
    let mut at = 0;
    std::iter::from_fn(move || {
        let (end, start) = (at + 4 + word(at)?, at + 10 + word(at + 6)?);
        at = end;
        (start <= end && end <= section.len()).then_some(start..end)
    })
}

/// Tells apart images that have the same code and different lines. It leaves out what changes on
/// loading (addresses) and on installing (folder names).
pub(super) fn fingerprint(cubin: &Cubin) -> u64 {
    let mut table = cubin.optional_section(SOURCE_LINES).to_vec();
    let relocations =
        cubin.section_by_name.get(SOURCE_LINES).map(|&index| cubin.relocations(index));
    for relocation in relocations.into_iter().flatten() {
        table.iter_mut().skip(relocation.offset as usize).take(8).for_each(|byte| *byte = 0);
    }
    let mut hasher = Xxh3::new();
    line_program_bodies(&table).for_each(|body| hasher.update(&table[body]));
    hasher.digest()
}

/// Folders are left out, since a build tree may have been copied.
pub(super) fn hash_file_names(cubin: &Cubin) -> u64 {
    let section = cubin.optional_section(SOURCE_LINES);
    let starts = std::iter::once(0).chain(line_program_bodies(section).map(|body| body.end));
    let mut hasher = Xxh3::new();
    for (_, table) in starts.filter_map(|at| program::header_at(section, at).ok()) {
        table.files.iter().for_each(|file| file.name().hash(&mut hasher));
    }
    hasher.digest()
}

pub(super) fn memory(cubin: &Cubin) -> u64 {
    // A row takes a few bytes in the file and 24 in memory.
    8 * (cubin.optional_section(SOURCE_LINES).len() + cubin.optional_section(PTX_LINES).len())
        as u64
}
