//! From a PC and a query to the instructions that it can mean.

use std::collections::BTreeSet;
use std::path::Path;
use std::sync::Arc;

use super::{Effort, Pc, Resolver, reasons};
use crate::binary::{Filter, FunctionRef, Selection};
use crate::formats::container::Tier;
use crate::function::SourceFile;
use crate::names::Pattern;
use crate::notes::{Extent, NoteCode, NoteKind, Remark};
use crate::sources::{SourceText, without_dots};
use crate::{Binary, Note, Offset, Query, Result, SymbolOffset, VirtualPc};

/// The instructions that a PC can mean, before any of their code is read.
#[derive(Debug)]
pub struct Found {
    pub selection: Arc<Selection>,
    /// The application's first.
    pub hits: Vec<Hit>,
    /// With no hits, the reason.
    pub notes: Vec<Note>,
}

#[derive(Debug)]
pub struct Hit {
    /// An index into the selection's functions.
    pub function: usize,
    /// The start of the instruction.
    pub offset: Offset,
    /// How the PC was moved to that start, if it was.
    pub note: Option<Remark>,
}

/// Each `add` method returns the reason if it finds no instruction.
impl Found {
    /// Adds the instruction at `offset` of a function, if it has one there.
    fn try_add(&mut self, function: usize, offset: Offset) {
        let FunctionRef { image, summary, .. } = &self.selection.functions[function];
        let step = image.arch.instruction_size().unwrap_or(4);
        let mut word = Offset(offset.0 / step * step);
        // Tesla's instructions are 4 or 8 bytes long, and an excerpt of a listing has gaps.
        if let Some(starts) = summary.starts.as_ref().filter(|_| !image.arch.is_control_word(word))
        {
            let before = starts[..starts.partition_point(|start| *start <= word)].last();
            let Some(start) = before.filter(|start| word.0 - start.0 < 8) else { return };
            word = *start;
        }
        let is_control_word = image.arch.is_control_word(word);
        let start = if is_control_word { Offset(word.0.saturating_add(step)) } else { word };
        let is_listed = summary.starts.as_ref().is_none_or(|all| all.binary_search(&start).is_ok());
        if start.0.saturating_add(step) > summary.size || !is_listed {
            return;
        }
        let note = if is_control_word {
            Some(Remark::ControlWord { offset, next: start })
        } else {
            (start != offset).then_some(Remark::InsideInstruction { offset, start })
        };
        self.hits.push(Hit { function, offset: start, note });
    }

    fn add_offset(&mut self, offset: Offset) -> Option<Remark> {
        let selection = self.selection.clone();
        for (index, function) in selection.functions.iter().enumerate() {
            if function.routine().is_none_or(|routine| routine.range.contains(&offset)) {
                self.try_add(index, offset);
            }
        }
        self.hits.is_empty().then(|| reasons::past_the_end(&selection.functions, offset))?
    }

    fn add_symbol_offset(&mut self, offset: SymbolOffset, kernel: Option<&str>) -> Option<Remark> {
        let selection = self.selection.clone();
        let kernel_pattern = kernel.map(Pattern::new);
        let rank = |function: &FunctionRef| {
            kernel_pattern.as_ref().and_then(|pattern| pattern.rank(&function.summary.name))
        };
        let best = selection.functions.iter().filter_map(rank).min();
        if let (Some(kernel), None) = (kernel, best) {
            return Some(Remark::KernelContradictsPc(kernel.to_owned()));
        }
        let mut longest = None;
        for (index, function) in
            selection.functions.iter().enumerate().filter(|(_, function)| rank(function) == best)
        {
            let (name, range) = match function.routine() {
                Some(routine) => (&routine.name, routine.range.start.0..routine.range.end.0),
                None => (&function.summary.name, 0..function.summary.size),
            };
            longest = longest.max(Some((range.end - range.start, name, function.image.arch)));
            if offset.0 < range.end - range.start {
                self.try_add(index, Offset(range.start + offset.0));
            }
        }
        let (size, symbol, arch) = longest.filter(|_| self.hits.is_empty())?;
        if offset.0 < size {
            return Some(Remark::NotListed(Offset(offset.0)));
        }
        Some(Remark::PastTheSymbol {
            offset,
            longest: Extent { symbol: symbol.clone(), arch, size },
        })
    }

    fn add_address(&mut self, address: VirtualPc) -> Option<Remark> {
        let selection = self.selection.clone();
        let loaded = selection.load_addresses();
        let below = &loaded[..loaded.partition_point(|(start, _)| *start <= address)];
        // Several devices or contexts can have code at one address.
        for &(start, index) in below
            .iter()
            .filter(|(start, index)| address.0 - start.0 < selection.functions[*index].summary.size)
        {
            self.try_add(index, Offset(address.0 - start.0));
        }
        self.hits.is_empty().then(|| reasons::unplaced_address(address, &selection))
    }
}

impl Resolver {
    pub(crate) fn find(&self, binary: &Binary, pc: &Pc, query: &Query) -> Result<Found> {
        let mut filter = Filter::from(query);
        if let Pc::Symbol { name, .. } = pc {
            filter.name = Some(name.clone());
        }
        let found = self.find_within(binary, pc, query, &filter)?;
        // If no function of the ordinary images has this PC, try the hidden images too.
        if found.hits.is_empty()
            && filter.name.is_none()
            && !filter.deep
            && !found.selection.functions.is_empty()
        {
            let hidden = &binary.contents(Tier::Hidden)?.entries;
            if !hidden.is_empty() {
                return self.find_within(binary, pc, query, &Filter { deep: true, ..filter });
            }
        }
        Ok(found)
    }

    pub(super) fn select_filtered(&self, binary: &Binary, filter: &Filter) -> Result<Found> {
        if self.options.show_progress {
            binary.show_progress();
        }
        let selection = binary.select(filter, &self.cache)?;
        let mut notes: Vec<_> =
            selection.damage.iter().map(|it| NoteKind::Damaged.note(it)).collect();
        if selection.functions.is_empty() {
            notes.push(self.note(reasons::nothing_selected(binary, filter, &self.cache)?));
        }
        Ok(Found { selection, hits: Vec::new(), notes })
    }

    fn find_within(
        &self,
        binary: &Binary,
        pc: &Pc,
        query: &Query,
        filter: &Filter,
    ) -> Result<Found> {
        let mut found = self.select_filtered(binary, filter)?;
        if found.selection.functions.is_empty() {
            return Ok(found);
        }
        let reason = match (pc, query.base) {
            (&Pc::Offset(Offset(value)) | &Pc::Virtual(VirtualPc(value)), Some(base))
                if value >= base.0 =>
            {
                found.add_offset(Offset(value - base.0))
            }
            (&Pc::Virtual(address), Some(base)) => Some(Remark::BelowBase { address, base }),
            (Pc::Virtual(address), None) => found.add_address(*address),
            (Pc::Offset(offset), _) => found.add_offset(*offset),
            (Pc::Symbol { offset, .. }, _) => {
                found.add_symbol_offset(*offset, query.kernel.as_deref())
            }
            (Pc::Line { file, line }, _) => {
                self.add_line(binary, Path::new(file), *line, &mut found)
            }
        };
        found.notes.extend(reason.map(|reason| self.note(reason)));
        let functions = &found.selection.functions;
        found.hits.sort_by_cached_key(|hit| functions[hit.function].is_from_a_library());
        Ok(found)
    }

    /// Adds every instruction that has the line anywhere in its inline chain. Returns the reason if
    /// there is none, or if twins disagree and some may be missing.
    fn add_line(
        &self,
        binary: &Binary,
        file: &Path,
        line: u32,
        found: &mut Found,
    ) -> Option<Remark> {
        let selection = found.selection.clone();
        let file = without_dots(file);
        let effort = Effort::for_functions(selection.functions.len());
        let mut conflict = None;
        let mut lines_with_code = BTreeSet::new();
        let mut files_with_code = BTreeSet::new();
        for (index, function) in selection.functions.iter().enumerate() {
            if !function.has_source_lines
                && self.options.with.is_empty()
                && self.options.rebuild.is_none()
            {
                continue;
            }
            let prepared = match self.prepare_with(binary, function, effort) {
                Ok(prepared) => prepared,
                Err(error) => {
                    found.notes.push(NoteKind::Damaged.note(error));
                    continue;
                }
            };
            let Some(table) = &prepared.function.source else { continue };
            if conflict.is_none() {
                conflict = prepared.function.offsets().find_map(|at| prepared.conflict.note_at(at));
            }
            let is_wanted = |(recorded, now): (&SourceFile, &SourceText)| {
                if !recorded.is_library_header() {
                    files_with_code.insert(now.path().to_owned());
                }
                Path::new(now.path()).ends_with(&file)
                    || without_dots(Path::new(&recorded.path)).ends_with(&file)
            };
            let wanted: Vec<bool> =
                table.files.iter().zip(&prepared.sources).map(is_wanted).collect();
            let in_routine = |offset: &Offset| {
                function.routine().is_none_or(|routine| routine.range.contains(offset))
            };
            let code = prepared
                .function
                .offsets()
                .rev()
                .skip(function.summary.padding.unwrap_or(0) as usize);
            for offset in code.filter(in_routine).collect::<Vec<_>>().into_iter().rev() {
                let frames = table
                    .chain_at(offset)
                    .unwrap_or_default()
                    .iter()
                    .filter(|frame| wanted[frame.file as usize]);
                lines_with_code.extend(frames.clone().map(|frame| frame.line));
                if frames.clone().any(|frame| frame.line == line) {
                    found.hits.push(Hit { function: index, offset, note: None });
                }
            }
        }
        if conflict.is_some() || !found.hits.is_empty() {
            return conflict;
        }
        let before = lines_with_code.range(..line).next_back();
        let after = lines_with_code.range(line..).next();
        Some(if !lines_with_code.is_empty() {
            let nearest = before.into_iter().chain(after).copied().collect();
            Remark::NoCodeForLine { file, line, nearest }
        } else if !files_with_code.is_empty() {
            Remark::NoSuchFile { file, line, known: files_with_code }
        } else {
            Remark::NoFunctionHasLines
        })
    }
}
