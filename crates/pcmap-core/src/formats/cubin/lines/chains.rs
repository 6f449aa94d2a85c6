//! Builds a function's inline chains from the rows' call sites, or from `.debug_info` with `-G`.

use std::ops::Range;
use std::sync::Arc;

use foldhash::HashMap;

use super::debug_info::InlinedCall;
use super::program::Sequence;
use super::row::Row;
use super::{Step, Tables, call_sites};
use crate::function::{Candidate, Function, SourceFile, SourceRow, SourceTable, TableFrame};
use crate::{Basis, Error, Offset, Result, limits, names};

pub(super) fn source_table(
    tables: &Tables,
    steps: &[Step<'_>],
    addresses: &Range<u64>,
    function: &Function,
) -> Result<Option<SourceTable>> {
    let all_calls = tables.inlined_calls.as_deref().unwrap_or_default();
    let index_of = |address| all_calls.partition_point(|call| call.addresses.start < address);
    let calls = &all_calls[index_of(addresses.start)..index_of(addresses.end)];

    let call_borders = calls.iter().flat_map(|call| [call.addresses.start, call.addresses.end]);
    let call_borders = call_borders
        .filter(|border| addresses.contains(border))
        .map(|border| Offset(border - addresses.start));
    let mut starts: Vec<Offset> =
        steps.iter().map(|(start, _)| *start).chain(call_borders).collect();
    starts.sort_unstable();
    starts.dedup();

    let mut builder = Builder {
        tables,
        files: Vec::new(),
        file_indexes: HashMap::default(),
        stating_rows: HashMap::default(),
    };
    let mut chain_indexes: HashMap<Vec<TableFrame>, u32> = HashMap::default();
    let mut symbols: HashMap<Option<Offset>, Arc<str>> = HashMap::default();
    let mut frames =
        limits::Tally::new("the number of frames in its chains", limits::FUNCTION_FRAMES);
    let mut rows: Vec<SourceRow> = Vec::with_capacity(starts.len());
    let (mut upcoming, mut open_calls) = (calls.iter().peekable(), Vec::<&InlinedCall>::new());
    let (mut later_steps, mut step, mut chain) = (steps.iter().peekable(), None, Vec::new());
    for start in starts {
        let address = addresses.start + start.0;
        open_calls.extend(std::iter::from_fn(|| {
            upcoming.next_if(|call| call.addresses.start <= address)
        }));
        open_calls.retain(|call| address < call.addresses.end);
        limits::check("the depth of inlining", open_calls.len() as u64, limits::INLINE_DEPTH)?;
        open_calls.sort_by_key(|call| std::cmp::Reverse(call.depth));

        step = later_steps.next_if(|(offset, _)| *offset == start).or(step);
        let mut row = SourceRow::empty(start);
        if let Some((sequence, index)) = step
            .and_then(|(_, row)| *row)
            .filter(|(sequence, index)| has_whole_chain(sequence, *index))
        {
            // By its place, since a name can take longer to hash than the row to build.
            let routine = function.routine_at(start).map(|routine| routine.range.start);
            let callee = || names::callee_of(function.symbol_at(start)).into();
            let symbol = symbols.entry(routine).or_insert_with(callee);
            let mut add = |site_of: fn(&Row) -> u32| {
                builder.chain(sequence, index, site_of, &open_calls, symbol, &mut chain)?;
                frames.add(chain.len())?;
                let next = chain_indexes.len() as u32;
                let known = chain_indexes.get(&chain).copied();
                Ok::<_, Error>(known.unwrap_or_else(|| {
                    chain_indexes.insert(std::mem::take(&mut chain), next);
                    next
                }))
            };
            row.candidates.push(Candidate { chain: add(|row| row.true_site)?, confidence: 1.0 });
            if outwards(sequence, index).any(|row| row.true_site != row.call_site) {
                row.recorded = Some(add(|row| row.call_site)?);
            }
        }
        // A border of `.debug_info` is no row of ptxas's.
        let is_stated = step.is_some_and(|(offset, _)| *offset == start);
        if is_stated || rows.last().is_none_or(|last| last.candidates != row.candidates) {
            rows.push(row);
        }
    }
    let mut chains: Vec<_> = chain_indexes.into_iter().collect();
    chains.sort_unstable_by_key(|(_, index)| *index);
    let chains: Vec<_> = chains.into_iter().map(|(chain, _)| chain).collect();
    let has_lines = !chains.is_empty();
    let table = SourceTable::new(Basis::LineTable);
    Ok(has_lines.then_some(SourceTable { files: builder.files, chains, rows, ..table }))
}

/// A row and its callers, which always come earlier in a sequence.
fn outwards(sequence: &Sequence, index: usize) -> impl Iterator<Item = &Row> {
    let caller = |row: &&Row| sequence.rows.get((row.true_site as usize).checked_sub(1)?);
    std::iter::successors(Some(&sequence.rows[index]), caller).take(limits::INLINE_DEPTH as usize)
}

fn has_whole_chain(sequence: &Sequence, index: usize) -> bool {
    sequence.rows[index].line != 0
        && outwards(sequence, index).all(|row| row.call_site != call_sites::UNKNOWN)
}

struct Builder<'a> {
    tables: &'a Tables,
    files: Vec<SourceFile>,
    /// By program and file number.
    file_indexes: HashMap<(usize, u32), u32>,
    /// By a sequence's address: for each row, the last one that stated a name.
    stating_rows: HashMap<*const Sequence, Vec<usize>>,
}

impl Builder<'_> {
    /// Replaces what is in `frames`, which most rows only use to find a chain that is known.
    fn chain(
        &mut self,
        sequence: &Sequence,
        mut index: usize,
        site_of: fn(&Row) -> u32,
        calls: &[&InlinedCall],
        symbol: &Arc<str>,
        frames: &mut Vec<TableFrame>,
    ) -> Result<()> {
        frames.clear();
        loop {
            let row = &sequence.rows[index];
            let file = self.file(sequence.program, row.file)?;
            let Some(call_site) = (site_of(row) as usize).checked_sub(1).filter(|&it| it < index)
            else {
                frames.push(TableFrame { file, line: row.line, function: None });
                break;
            };
            // Triton names every frame after the kernel.
            let function = self.inlined_name(sequence, index).filter(|name| name != symbol);
            frames.push(TableFrame { file, line: row.line, function });
            limits::check("the depth of inlining", frames.len() as u64 + 1, limits::INLINE_DEPTH)?;
            index = call_site;
        }
        let calls = if frames.len() == 1 { calls } else { &[] };
        for call in calls {
            let headers = &self.tables.source.headers;
            let program = headers.binary_search_by_key(&call.program_offset, |(offset, _)| *offset);
            let file = self.file(program.unwrap_or(sequence.program), call.call_file)?;
            name_outermost(frames, call.callee.clone());
            frames.push(TableFrame { file, line: call.call_line, function: None });
        }
        name_outermost(frames, Some(symbol.clone()));
        Ok(())
    }

    fn inlined_name(&mut self, sequence: &Sequence, index: usize) -> Option<Arc<str>> {
        let stating_rows = self.stating_rows.entry(sequence).or_insert_with(|| {
            let latest = |last: &mut usize, (index, row): (usize, &Row)| {
                *last = if row.is_name_stated { index } else { *last };
                Some(*last)
            };
            sequence.rows.iter().enumerate().scan(0, latest).collect()
        });
        self.tables.names.believe(
            sequence.program,
            &sequence.rows[index],
            &sequence.rows[stating_rows[index]],
        )
    }

    fn file(&mut self, program: usize, number: u32) -> Result<u32> {
        if let Some(&index) = self.file_indexes.get(&(program, number)) {
            return Ok(index);
        }
        let listed =
            self.tables.source.headers[program].1.files.get((number as usize).wrapping_sub(1));
        let file = listed.ok_or_else(|| {
            Error::damaged(format!("a row names file {number}, which is not listed"))
        })?;
        let index = self.files.len() as u32;
        self.files.push(file.clone());
        self.file_indexes.insert((program, number), index);
        Ok(index)
    }
}

fn name_outermost(frames: &mut [TableFrame], name: Option<Arc<str>>) {
    if let Some(frame) = frames.last_mut() {
        frame.function = name;
    }
}
