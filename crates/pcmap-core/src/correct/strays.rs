//! Instructions that come from no statement, and carry the line of whatever preceded them.

use std::collections::BTreeMap;

use foldhash::HashSet;
use pcmap_sass::waits::{FirstTry, Waits};

use crate::Offset;
use crate::function::{Function, PtxRow, SourceRow, SourceTable};

/// Gives each the lines of the instruction that it serves.
pub(crate) fn follow(function: &mut Function) {
    follow_in(function, &Waits::of(&function.analyze()));
}

pub(super) fn follow_in(function: &mut Function, waits: &Waits) {
    let mut served: BTreeMap<Offset, Offset> = BTreeMap::new();
    let polls = waits.loops.iter().filter_map(|(_, around)| around.poll);
    let looped: HashSet<u32> = polls.filter_map(|at| Some(statement(function, at)?.0)).collect();
    for first in waits.first_tries.iter().filter(|first| is_peeled(function, first, &looped)) {
        let poll = first.retry.poll.unwrap_or(first.retry.end);
        served.extend(first.instructions.iter().map(|&stray| (stray, poll)));
    }
    for &(stray, branch) in &waits.helpers {
        served.insert(stray, served.get(&branch).copied().unwrap_or(branch));
    }
    if served.is_empty() {
        return;
    }
    let width = function.arch().instruction_size().unwrap_or(8);
    let starts = |own: Vec<Offset>| {
        let around = served.keys().flat_map(|stray| [*stray, Offset(stray.0 + width)]);
        let mut all: Vec<Offset> = own.into_iter().chain(around).collect();
        all.sort_unstable();
        all.dedup();
        all
    };
    if let Some(table) = &mut function.source {
        let starts = starts(table.rows.iter().map(|row| row.start).collect());
        let rows: Vec<_> = starts.into_iter().map(|at| source_row(table, at, &served)).collect();
        table.rows.clear();
        rows.into_iter().for_each(|row| table.push(row));
    }
    if let Some(table) = &mut function.ptx {
        let row = |start| match table.row_at(served.get(&start).copied().unwrap_or(start)) {
            Some(row) => PtxRow { start, ..row.clone() },
            None => PtxRow { start, line: 0, text: None },
        };
        let starts = starts(table.rows.iter().map(|row| row.start).collect());
        table.rows = starts.into_iter().map(row).collect();
        table.rows.dedup_by_key(|row| row.line);
    }
}

/// An instruction's PTX line and its text, if they are exact.
fn statement(function: &Function, offset: Offset) -> Option<(u32, &str)> {
    let row = function.ptx.as_ref().filter(|table| table.basis.is_exact())?.row_at(offset)?;
    Some((row.line, row.text.as_deref()?))
}

/// A try that the source itself makes before a wait has a statement, which no loop has.
fn is_peeled(function: &Function, first: &FirstTry, looped: &HashSet<u32>) -> bool {
    match statement(function, first.instructions[0]) {
        Some((line, text)) => !text.contains("_wait") || looped.contains(&line),
        None => first.is_moved_away,
    }
}

fn source_row(table: &SourceTable, start: Offset, served: &BTreeMap<Offset, Offset>) -> SourceRow {
    let own = table.row_at(start).cloned().unwrap_or_else(|| SourceRow::empty(start));
    let theirs = served.get(&start).and_then(|&served| table.row_at(served));
    let Some((theirs, best)) = theirs.and_then(|row| Some((row, row.candidates.first()?))) else {
        return SourceRow { start, ..own };
    };
    let positions = |chain: u32| super::draft::positions(&table.chains[chain as usize]);
    let recorded = own.recorded.or(own.candidates.first().map(|first| first.chain));
    let is_changed =
        |chain: &u32| table.basis.is_exact() && !positions(*chain).eq(positions(best.chain));
    SourceRow { start, recorded: recorded.filter(is_changed), ..theirs.clone() }
}
