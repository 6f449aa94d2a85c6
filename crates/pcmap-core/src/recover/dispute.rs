//! Twins that fit equally well and give different lines, as when a comment was edited between them.

use crate::function::{SourceRow, SourceTable};
use crate::{Note, Offset};

/// The tables that disagree. It is empty if none do.
#[derive(Debug, Default)]
pub(crate) struct Dispute(Vec<SourceTable>);

/// File names and lines. Folders are left out: a build tree may have been copied.
fn positions(table: &SourceTable, offset: Offset) -> Vec<(&str, u32)> {
    let frames = table.chain_at(offset).unwrap_or_default().iter();
    frames.map(|frame| (table.files[frame.file as usize].name(), frame.line)).collect()
}

impl Dispute {
    /// The first table, with no line wherever another says otherwise.
    pub(super) fn settle(mut tables: Vec<SourceTable>) -> (Option<SourceTable>, Self) {
        if tables.len() < 2 {
            return (tables.pop(), Self::default());
        }
        let mut starts: Vec<_> =
            tables.iter().flat_map(|table| &table.rows).map(|row| row.start).collect();
        starts.sort_unstable();
        starts.dedup();
        let dispute = Self(tables);
        let first = &dispute.0[0];
        if !starts.iter().any(|&start| dispute.holds_at(start)) {
            return (Some(first.clone()), Self::default());
        }
        let row = |start| {
            let agreed = if dispute.holds_at(start) { &[] } else { first.candidates_at(start) };
            SourceRow { start, candidates: agreed.to_vec() }
        };
        let mut rows: Vec<_> = starts.into_iter().map(row).collect();
        rows.dedup_by(|later, earlier| later.candidates == earlier.candidates);
        (Some(SourceTable { rows, ..first.clone() }), dispute)
    }

    fn holds_at(&self, offset: Offset) -> bool {
        self.0.windows(2).any(|pair| positions(&pair[0], offset) != positions(&pair[1], offset))
    }

    /// What each twin says, if they disagree at `offset`.
    pub fn note_at(&self, offset: Offset) -> Option<Note> {
        if !self.holds_at(offset) {
            return None;
        }
        let mut text = "Twins that fit this code equally well give different lines, so none is \
                        picked. Name only the one built from your sources with `--with`."
            .to_owned();
        for table in &self.0 {
            let chain = positions(table, offset).into_iter();
            let chain: Vec<_> = chain.map(|(file, line)| format!("{file}:{line}")).collect();
            let says = if chain.is_empty() { "no line".to_owned() } else { chain.join(" < ") };
            text += &format!("\n{says} in {}", table.origin.as_deref().unwrap_or_default());
        }
        Some(Note::new("conflicting_twins", text))
    }
}
