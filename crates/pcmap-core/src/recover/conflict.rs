//! Twins that fit equally well and give different lines, as when a comment was edited between them.

use crate::Offset;
use crate::function::{SourceRow, SourceTable, TableFrame};
use crate::notes::Remark;

/// The tables that disagree. It is empty if none do.
#[derive(Debug, Default)]
pub(crate) struct Conflict(Vec<SourceTable>);

/// File names and lines. Folders are left out: a build tree may have been copied.
fn positions<'a>(table: &'a SourceTable, chain: Option<&[TableFrame]>) -> Vec<(&'a str, u32)> {
    let frames = chain.unwrap_or_default().iter();
    frames.map(|frame| (table.files[frame.file as usize].name(), frame.line)).collect()
}

/// They agree if either's corrected or recorded chain is one of the other's, since only one twin
/// may have had PTX to be corrected with.
fn disagree_at(one: &SourceTable, other: &SourceTable, offset: Offset) -> bool {
    let readings = |table| {
        [SourceTable::chain_at, SourceTable::recorded_at]
            .map(|at| positions(table, at(table, offset)))
    };
    let theirs = readings(other);
    !readings(one).iter().any(|ours| theirs.contains(ours))
}

pub(super) fn disagree(one: &SourceTable, other: &SourceTable) -> bool {
    one.rows.iter().chain(&other.rows).any(|row| disagree_at(one, other, row.start))
}

impl Conflict {
    /// The first table, with no line wherever another says otherwise.
    pub(super) fn settle(mut tables: Vec<SourceTable>) -> (Option<SourceTable>, Self) {
        if tables.len() < 2 {
            return (tables.pop(), Self::default());
        }
        let mut starts: Vec<_> =
            tables.iter().flat_map(|table| &table.rows).map(|row| row.start).collect();
        starts.sort_unstable();
        starts.dedup();
        let conflict = Self(tables);
        let first = &conflict.0[0];
        if !starts.iter().any(|&start| conflict.holds_at(start)) {
            return (Some(first.clone()), Self::default());
        }
        let mut agreed = SourceTable { rows: Vec::new(), ..first.clone() };
        for start in starts {
            let row = first.row_at(start).filter(|_| !conflict.holds_at(start)).cloned();
            agreed.push(row.map_or(SourceRow::empty(start), |row| SourceRow { start, ..row }));
        }
        (Some(agreed), conflict)
    }

    fn holds_at(&self, offset: Offset) -> bool {
        self.0.windows(2).any(|pair| disagree_at(&pair[0], &pair[1], offset))
    }

    /// What each twin says, if they disagree at `offset`.
    pub fn note_at(&self, offset: Offset) -> Option<Remark> {
        let says = |table: &SourceTable| {
            let chain = positions(table, table.chain_at(offset)).into_iter();
            let chain = chain.map(|(file, line)| (file.to_owned(), line)).collect();
            (table.origin.clone().unwrap_or_default(), chain)
        };
        self.holds_at(offset).then(|| Remark::ConflictingTwins(self.0.iter().map(says).collect()))
    }
}
