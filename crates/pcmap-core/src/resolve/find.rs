//! From a PC and a query to the instructions that it can mean.

use std::path::Path;
use std::sync::Arc;

use super::{Effort, Pc, Resolver, reasons};
use crate::binary::{Filter, FunctionRef, Selection};
use crate::names::Pattern;
use crate::sources::{SourceText, without_dots};
use crate::{Binary, Note, Offset, Query, Result, SymbolOffset, VirtualPc};

/// The instructions that a PC can mean, before any of their code is read.
#[derive(Debug)]
pub struct Found {
    pub selection: Arc<Selection>,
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
    pub note: Option<Note>,
}

impl Found {
    pub fn function_of(&self, hit: &Hit) -> &FunctionRef {
        &self.selection.functions[hit.function]
    }

    /// Adds the instruction at `offset` of a function, if it has one there.
    fn try_add(&mut self, function: usize, offset: Offset) {
        let FunctionRef { image, summary, .. } = &self.selection.functions[function];
        let step = image.arch.instruction_size().unwrap_or(4);
        let mut word = Offset(offset.0 / step * step);
        // Tesla has instructions of two steps, and an excerpt of a listing has gaps.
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
            Some(Note::new(
                "control_word",
                format!(
                    "{offset} is a scheduling word; this is the instruction after it, at {start}."
                ),
            ))
        } else {
            (start != offset).then(|| {
                Note::new(
                    "inside_instruction",
                    format!("{offset} is inside the instruction at {start}."),
                )
            })
        };
        self.hits.push(Hit { function, offset: start, note });
    }

    fn add_offset(&mut self, offset: Offset) {
        let selection = self.selection.clone();
        for (index, function) in selection.functions.iter().enumerate() {
            if function.routine().is_none_or(|routine| routine.range.contains(&offset)) {
                self.try_add(index, offset);
            }
        }
        if self.hits.is_empty() {
            self.notes.extend(reasons::past_the_end(&selection.functions, offset));
        }
    }

    fn add_symbol_offset(&mut self, offset: SymbolOffset, kernel: Option<&str>) {
        let selection = self.selection.clone();
        let kernel_pattern = kernel.map(Pattern::new);
        let rank = |function: &FunctionRef| {
            kernel_pattern.as_ref().and_then(|pattern| pattern.rank(&function.summary.name))
        };
        let best = selection.functions.iter().filter_map(rank).min();
        if let (Some(kernel), None) = (kernel, best) {
            let text = format!(
                "The name in the PC and `--kernel {kernel}` mean different functions; leave one out."
            );
            return self.notes.push(Note::new("no_such_kernel", text));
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
        if let (true, Some((size, name, arch))) = (self.hits.is_empty(), longest) {
            if offset.0 < size {
                return self.notes.push(reasons::not_listed(Offset(offset.0)));
            }
            let text = format!(
                "{offset} ({}) is past the end of {}",
                offset.0,
                reasons::length_of(name, arch, size)
            );
            self.notes.push(Note::new("past_the_end", text + "."));
        }
    }

    fn add_address(&mut self, address: VirtualPc) {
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
        if self.hits.is_empty() {
            self.notes.push(reasons::unplaced_address(address, &selection));
        }
    }
}

impl Resolver {
    #[doc(hidden)]
    pub fn find(&self, binary: &Binary, pc: &Pc, query: &Query) -> Result<Found> {
        let mut filter = query.filter();
        if let Pc::Symbol { name, .. } = pc {
            filter.name = Some(name.clone());
        }
        let found = self.find_within(binary, pc, query, &filter)?;
        // The ordinary images have kernels, but none that this PC fits.
        if found.hits.is_empty()
            && filter.name.is_none()
            && !filter.deep
            && !found.selection.functions.is_empty()
        {
            let hidden = &binary.contents(crate::formats::container::Tier::Hidden)?.entries;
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
        let mut notes: Vec<_> = selection.damage.iter().map(Note::of_damage).collect();
        if selection.functions.is_empty() {
            notes.push(reasons::nothing_selected(binary, filter, &self.cache)?);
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
        match (pc, query.base) {
            (&Pc::Offset(Offset(value)) | &Pc::Virtual(VirtualPc(value)), Some(base))
                if value >= base.0 =>
            {
                found.add_offset(Offset(value - base.0));
            }
            (Pc::Virtual(address), Some(base)) => {
                found.notes.push(Note::new(
                    "below_base",
                    format!("{address} is below `--base {base}`, so it is not in that kernel."),
                ));
            }
            (Pc::Virtual(address), None) => found.add_address(*address),
            (Pc::Offset(offset), _) => found.add_offset(*offset),
            (Pc::Symbol { offset, .. }, _) => {
                found.add_symbol_offset(*offset, query.kernel.as_deref())
            }
            (Pc::Line { file, line }, _) => {
                self.add_line(binary, Path::new(file), *line, &mut found)
            }
        }
        Ok(found)
    }

    /// Every instruction that has the line anywhere in its inline chain.
    fn add_line(&self, binary: &Binary, file: &Path, line: u32, found: &mut Found) {
        let selection = found.selection.clone();
        let file = without_dots(file);
        let effort = Effort::for_functions(selection.functions.len());
        let mut conflict = None;
        let mut lines_with_code = std::collections::BTreeSet::new();
        let mut files_with_code = std::collections::BTreeSet::new();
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
                    found.notes.push(Note::of_damage(&error));
                    continue;
                }
            };
            let Some(table) = &prepared.function.source else { continue };
            if conflict.is_none() {
                conflict = prepared.function.offsets().find_map(|at| prepared.conflict.note_at(at));
            }
            let is_wanted = |(recorded, now): (&crate::function::SourceFile, &SourceText)| {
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
        if let Some(note) = conflict {
            found.notes.push(note);
        } else if found.hits.is_empty() {
            found.notes.push(reasons::no_code_for_line(
                &file,
                line,
                &lines_with_code,
                &files_with_code,
            ));
        }
    }
}
