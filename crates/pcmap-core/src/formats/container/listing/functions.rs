//! The functions of one listed image, with their code where the listing has encodings, and their
//! lines where it has nvdisasm's `//## File` comments.

use std::collections::HashMap;
use std::sync::Arc;

use super::line::{self, Kind};
use super::{Outline, UNNAMED};
use crate::address::LOWEST_ADDRESS;
use crate::formats::container::Entry;
use crate::function::{
    Candidate, Function, ListedCode, PtxRow, PtxTable, Routine, SourceFile, SourceRow, SourceTable,
    TableFrame, is_compiler_made,
};
use crate::io::text::LineReader;
use crate::notes::Remark;
use crate::{Arch, Basis, Error, ImageRef, Offset, Result, VirtualPc, limits};
use pcmap_sass::listing::{ListedRow, may_be_kernel};

const PTX_SECTION: &str = ".nv_debug_ptx_txt";

/// Paths and lines, innermost first. Empty where the listing does not say.
type Chain = Vec<(String, u32)>;

/// What stood under one heading.
#[derive(Default)]
struct Text {
    name: String,
    is_marked_as_kernel: bool,
    /// Positions as they are printed.
    rows: Vec<(u64, String)>,
    is_last_short: bool,
    words: Vec<u64>,
    /// Each with the index of the row after it.
    labels: Vec<(String, usize)>,
    chains: Vec<(Chain, usize)>,
    ptx_lines: Vec<(u32, usize)>,
    /// A comment since the last row could not be read, so those beside it are only part of a chain.
    has_broken_position: bool,
}

pub fn functions(entry: &Entry, outline: &Outline) -> Result<Vec<Function>> {
    limits::check("its size", entry.payload.size(), limits::IMAGE_SIZE)?;
    let mut texts = vec![Text { name: UNNAMED.to_owned(), ..Text::default() }];
    let mut is_in_function = true;
    for line in LineReader::new(entry.payload.stored().reader()) {
        let line = line.map_err(|cause| Error::io("reading it", &cause))?;
        let text = texts.last_mut().expect("there is always one");
        match Kind::of(&line.text) {
            Kind::Function(name) => {
                limits::check_name(name.len())?;
                if !(is_in_function && text.name == name && text.rows.is_empty()) {
                    texts.push(Text { name: name.to_owned(), ..Text::default() });
                }
                is_in_function = true;
            }
            Kind::End => is_in_function = false,
            kind if is_in_function => text.add(kind, entry.arch)?,
            _ => {}
        }
    }
    texts.retain(|text| !text.rows.is_empty());
    let mut content = format!("{}", entry.arch).into_bytes();
    for Text { name, rows, chains, .. } in &texts {
        content.extend(name.bytes().chain(rows.iter().flat_map(|(_, text)| text.bytes())));
        content.extend(format!("{chains:?}").bytes());
    }
    let image = ImageRef::of_content(&content, entry.name.clone(), entry.arch, entry.file.clone());
    texts.into_iter().map(|text| text.into_function(&image, outline)).collect()
}

impl Text {
    fn add(&mut self, kind: Kind<'_>, arch: Arch) -> Result<()> {
        let next = self.rows.len();
        match kind {
            Kind::Row { position, rest } => {
                let Some(instruction) = line::instruction_in(rest) else { return Ok(()) };
                if let Some((last, _)) = self.rows.last().filter(|(last, _)| *last >= position) {
                    return Err(Error::damaged(format!(
                        "in {}, the row at {position:#x} follows the one at {last:#x}; each function needs its `Function :` line",
                        self.name
                    )));
                }
                if std::mem::take(&mut self.has_broken_position) {
                    self.forget_position();
                } else if self.rows.last().is_some_and(|(last, _)| !follows(position, *last, arch))
                {
                    self.end_position();
                }
                self.rows.push((position, instruction));
                self.words.extend(line::word_in(rest));
                self.is_last_short = line::is_short(rest);
            }
            Kind::Word(word) => self.words.push(word),
            Kind::Label(label) => {
                limits::check_name(label.len())?;
                self.labels.push((label.to_owned(), next));
            }
            Kind::BrokenPosition => self.has_broken_position = true,
            Kind::Ellipsis => self.forget_position(),
            Kind::Entry => self.is_marked_as_kernel = true,
            Kind::Position((file, line), _) if file.starts_with(PTX_SECTION) => {
                self.ptx_lines.pop_if(|(_, row)| *row == next);
                self.ptx_lines.push((line, next));
            }
            Kind::Position(own, caller) => {
                // Each comment of a chain starts with the caller that the one before it named.
                let mut chain =
                    self.chains.pop_if(|(_, row)| *row == next).map(|it| it.0).unwrap_or_default();
                if chain.pop().is_none_or(|(file, line)| (file.as_str(), line) != own) {
                    chain.clear();
                }
                chain.extend(
                    [own].into_iter().chain(caller).map(|(file, line)| (file.to_owned(), line)),
                );
                limits::check("an inline chain's depth", chain.len() as u64, limits::INLINE_DEPTH)?;
                self.chains.push((chain, next));
            }
            _ => {}
        }
        Ok(())
    }

    /// A line holds until the next comment, which may have been among rows that are missing.
    fn end_position(&mut self) {
        let next = self.rows.len();
        if self.chains.last().is_some_and(|(_, row)| *row < next) {
            self.chains.push((Chain::new(), next));
        }
        if self.ptx_lines.last().is_some_and(|(_, row)| *row < next) {
            self.ptx_lines.push((0, next));
        }
    }

    /// Ends the line in force, and drops what was said for the next row too.
    fn forget_position(&mut self) {
        let next = self.rows.len();
        self.chains.pop_if(|(_, row)| *row == next);
        self.ptx_lines.pop_if(|(_, row)| *row == next);
        self.end_position();
    }

    fn into_function(self, image: &ImageRef, outline: &Outline) -> Result<Function> {
        let (arch, first) = (image.arch, self.rows[0].0);
        let base = if first >= LOWEST_ADDRESS { first & !0xf } else { 0 };
        let last = self.rows[self.rows.len() - 1].0 - base;
        limits::check(&format!("the last offset in {}", self.name), last, limits::LISTED_FUNCTION)?;
        let size = last + if self.is_last_short { 4 } else { arch.instruction_size().unwrap_or(8) };
        let offset_of = |row: usize| Offset(self.rows.get(row).map_or(size, |row| row.0 - base));

        let labels: HashMap<&str, Offset> =
            self.labels.iter().map(|(label, row)| (label.as_str(), offset_of(*row))).collect();
        let listed: Vec<_> = (self.rows.iter().enumerate())
            .map(|(row, (_, text))| ListedRow {
                offset: offset_of(row),
                text: with_numeric_target(text, &labels, arch),
            })
            .collect();
        let starts = self
            .labels
            .iter()
            .filter(|(label, row)| label.starts_with('$') && offset_of(*row).0 < size);
        let mut routines: Vec<_> = starts
            .map(|(name, row)| Routine { name: name.clone(), range: offset_of(*row)..Offset(size) })
            .collect();
        for index in 1..routines.len() {
            routines[index - 1].range.end = routines[index].range.start;
        }
        // Older layouts order an encoding's bytes in ways that no tool is left to check.
        let has_code = outline.names_its_arch
            && arch.number() >= 50
            && 8 * self.words.len() as u64 == size
            && arch.instruction_offsets(size).eq(listed.iter().map(|row| row.offset));
        let code = self.words.iter().filter(|_| has_code).flat_map(|word| word.to_le_bytes());
        let mut function = Function {
            image: image.clone(),
            is_kernel: self.is_marked_as_kernel || may_be_kernel(arch.into(), &listed),
            name: self.name.clone(),
            code: code.collect(),
            load_address: (base != 0).then_some(VirtualPc(base)),
            routines,
            relocations: Vec::new(),
            indirect_branches: Vec::new(),
            pool: Vec::new(),
            arguments: None,
            registers: None,
            source: None,
            ptx: None,
            loops: Vec::new(),
            is_all_known: false,
            notes: self.notes(arch, base, outline),
            listed: Some(ListedCode { rows: listed, size }),
        };
        function.source = self.source_table(&function, offset_of);
        function.ptx = self.ptx_table(&function, offset_of);
        Ok(function)
    }

    fn notes(&self, arch: Arch, base: u64, outline: &Outline) -> Vec<Remark> {
        let mut notes = Vec::new();
        if !outline.names_its_arch {
            notes.push(Remark::ArchUnknown(arch));
        }
        if self.chains.iter().any(|(chain, _)| chain.len() > 1) {
            notes.push(Remark::CallersFromListing);
        }
        if base != 0 && self.name == UNNAMED {
            notes.push(Remark::BaseUnknown);
        }
        notes
    }

    fn ptx_table(
        &self,
        function: &Function,
        offset_of: impl Fn(usize) -> Offset,
    ) -> Option<PtxTable> {
        if self.ptx_lines.is_empty() {
            return None;
        }
        let row = |start, line| PtxRow { start, line, text: None };
        let mut rows = self.ptx_lines.iter().map(|&(line, at)| row(offset_of(at), line)).collect();
        end_at_routines(&mut rows, function, |row| row.start, |start| row(start, 0));
        Some(PtxTable { basis: Basis::LineTable, file: PTX_SECTION.to_owned(), rows })
    }

    fn source_table(
        &self,
        function: &Function,
        offset_of: impl Fn(usize) -> Offset,
    ) -> Option<SourceTable> {
        let mut table = SourceTable::new(Basis::LineTable);
        let mut file_indexes = HashMap::new();
        let mut symbols: HashMap<Option<Offset>, Arc<str>> = HashMap::new();
        for (chain, row) in &self.chains {
            let start = offset_of(*row);
            if chain.is_empty() {
                table.rows.push(SourceRow::empty(start));
                continue;
            }
            let routine = function.routine_at(start).map(|routine| routine.range.start);
            let symbol = symbols.entry(routine).or_insert_with(|| function.symbol_at(start).into());
            let frames = chain.iter().enumerate().map(|(depth, (path, line))| {
                let file = *file_indexes.entry(path).or_insert_with(|| {
                    table.files.push(SourceFile { path: path.clone(), size: 0, modified: 0 });
                    table.files.len() as u32 - 1
                });
                // Without `-gi` the one line may be an inlined function's, whose name is not given.
                let is_outermost = depth > 0 && depth + 1 == chain.len();
                TableFrame { file, line: *line, function: is_outermost.then(|| symbol.clone()) }
            });
            let frames = frames.collect();
            let candidates = &[Candidate { chain: table.chains.len() as u32, confidence: 1.0 }];
            table.chains.push(frames);
            table.rows.push(SourceRow::new(start, candidates));
        }
        end_at_routines(&mut table.rows, function, |row| row.start, SourceRow::empty);
        Some(table).filter(|table| !table.chains.is_empty())
    }
}

/// Whether no instruction can lie between two rows.
fn follows(position: u64, last: u64, arch: Arch) -> bool {
    let step = arch.instruction_size().unwrap_or(8);
    let steps = if arch.is_control_word(Offset(last.wrapping_add(step))) { 2 } else { 1 };
    position - last <= steps * step
}

/// As in a cubin, no line carries over into another routine, and one that the compiler made up has
/// none.
fn end_at_routines<Row>(
    rows: &mut Vec<Row>,
    function: &Function,
    start_of: impl Fn(&Row) -> Offset,
    no_line: impl Fn(Offset) -> Row,
) {
    rows.retain(|row| {
        !function.routine_at(start_of(row)).is_some_and(|it| is_compiler_made(&it.name))
    });
    rows.extend(function.routines.iter().map(|routine| no_line(routine.range.start)));
    // The sort is stable, so a routine's own first line stays.
    rows.sort_by_key(&start_of);
    rows.dedup_by_key(|row| start_of(row));
}

/// Writes nvdisasm's `` `(.L_x_3) `` as cuobjdump would.
fn with_numeric_target(text: &str, labels: &HashMap<&str, Offset>, arch: Arch) -> String {
    let replaced = text.split_once("`(").and_then(|(before, rest)| {
        let (label, after) = rest.split_once(')')?;
        let target = labels.get(label)?.0;
        // A branch to the first instruction of a bundle names its control word.
        let bundle = target.checked_sub(8).filter(|&word| arch.is_control_word(Offset(word)));
        Some(format!("{before}{:#x}{after}", bundle.unwrap_or(target)))
    });
    replaced.unwrap_or_else(|| text.to_owned())
}
