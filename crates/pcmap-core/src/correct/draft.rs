//! A source table while it is being corrected.

use foldhash::HashMap;
use smallvec::SmallVec;

use crate::Offset;
use crate::function::{Candidate, Doubt, Function, SourceRow, SourceTable, TableFrame};

/// Instructions in a row that share a source row and a PTX row.
#[derive(Clone, Debug)]
pub(super) struct Piece {
    pub row: SourceRow,
    /// Whether the compiler wrote a source row for its first instruction. If not, its callers are
    /// only left over from an earlier one.
    pub is_stated: bool,
    /// 0 for none.
    pub ptx_line: u32,
    /// Its PTX line is a function's opening brace, and so no statement.
    pub is_prologue: bool,
}

#[derive(Debug)]
pub(super) struct Draft {
    /// It has no rows.
    pub table: SourceTable,
    /// By start.
    pub pieces: Vec<Piece>,
    /// The chains that were added.
    added: HashMap<SmallVec<[(u32, u32); 4]>, u32>,
}

/// Files and lines, without the names.
pub(super) fn positions(chain: &[TableFrame]) -> impl DoubleEndedIterator<Item = (u32, u32)> {
    chain.iter().map(|frame| (frame.file, frame.line))
}

impl Piece {
    pub fn chain(&self) -> Option<u32> {
        Some(self.row.candidates.first()?.chain)
    }
}

impl Draft {
    pub fn new(mut table: SourceTable, function: &Function) -> Self {
        let ptx_rows = function.ptx.as_ref().map_or(&[][..], |ptx| &ptx.rows);
        let mut pieces: Vec<Piece> = Vec::with_capacity(table.rows.len() + ptx_rows.len());
        let (mut last_row, mut last_line) = (0, 0);
        for offset in function.offsets() {
            let row = last_row
                + table.rows[last_row..].iter().take_while(|it| it.start <= offset).count();
            let line = last_line
                + ptx_rows[last_line..].iter().take_while(|it| it.start <= offset).count();
            // With no PTX lines, nothing says that an instruction belongs with the one before.
            let follows_a_row = pieces.last().is_some_and(|last| last.is_stated);
            let is_new = line != last_line || ptx_rows.is_empty() && follows_a_row;
            if row != last_row || is_new && row > 0 {
                let ptx = ptx_rows[..line].last();
                pieces.push(Piece {
                    row: SourceRow { start: offset, ..table.rows[row - 1].clone() },
                    is_stated: row != last_row,
                    ptx_line: ptx.map_or(0, |row| row.line),
                    is_prologue: ptx.is_some_and(|row| row.text.as_deref() == Some("{")),
                });
            }
            (last_row, last_line) = (row, line);
        }
        table.rows.clear();
        Self { table, pieces, added: HashMap::default() }
    }

    pub fn chain(&self, index: u32) -> &[TableFrame] {
        &self.table.chains[index as usize]
    }

    pub fn is_same(&self, one: u32, other: u32) -> bool {
        one == other || positions(self.chain(one)).eq(positions(self.chain(other)))
    }

    pub fn add(&mut self, chain: Vec<TableFrame>) -> u32 {
        *self.added.entry(positions(&chain).collect()).or_insert_with(|| {
            self.table.chains.push(chain);
            self.table.chains.len() as u32 - 1
        })
    }

    /// Cuts the piece that holds `offset`, and returns the index of the one that starts there.
    pub fn split_at(&mut self, offset: Offset) -> usize {
        let next = self.pieces.partition_point(|piece| piece.row.start < offset);
        let is_inside = self.pieces.get(next).is_none_or(|piece| piece.row.start != offset);
        if let Some(before) = self.pieces[..next].last().filter(|_| is_inside) {
            let row = SourceRow { start: offset, ..before.row.clone() };
            self.pieces.insert(next, Piece { row, is_stated: false, ..*before });
        }
        next
    }

    /// Gives a piece other chains, best first, and keeps the compiler's as `recorded`.
    pub fn set(&mut self, index: usize, candidates: &[Candidate], doubt: Option<Doubt>) {
        let piece = &self.pieces[index];
        let recorded = piece.row.recorded.or(piece.chain());
        let recorded = recorded.filter(|&it| !self.is_same(it, candidates[0].chain));
        self.pieces[index].row =
            SourceRow { recorded, doubt, ..SourceRow::new(piece.row.start, candidates) };
    }

    pub fn set_exact(&mut self, index: usize, chain: u32) {
        self.set(index, &[Candidate { chain, confidence: 1.0 }], None);
    }

    /// A piece that was in doubt before stays as much so.
    pub fn set_inferred(&mut self, index: usize, chain: u32, rival: Option<u32>, chance: f32) {
        let confidence = chance * self.pieces[index].row.candidates[0].confidence;
        let rival = rival.filter(|&rival| !self.is_same(rival, chain));
        let rival = rival.map(|chain| Candidate { chain, confidence: 1.0 - chance });
        let candidates: SmallVec<[_; 2]> =
            [Candidate { chain, confidence }].into_iter().chain(rival).collect();
        self.set(index, &candidates, Some(Doubt::Inferred));
    }

    /// ptxas moves parts of the prologue in among the statements, and lets the line before run over
    /// them. Where that line was a made-up one, they follow its correction.
    pub fn correct_prologue(&mut self) {
        for index in 1..self.pieces.len() {
            let (before, piece) = (&self.pieces[index - 1], &self.pieces[index]);
            let line = |chain: Option<u32>| chain.map(|chain| self.chain(chain)[0].line);
            let written = line(piece.row.recorded.or(piece.chain()));
            let has_moved = line(before.row.recorded) == written && line(before.chain()) != written;
            if piece.is_prologue && !piece.is_stated && written.is_some() && has_moved {
                self.pieces[index].row = SourceRow { start: piece.row.start, ..before.row.clone() };
            }
        }
    }

    /// The line stands alone, and its callers are not known.
    pub fn doubt_callers(&mut self, index: usize) {
        let row = &self.pieces[index].row;
        let (Some(mut best), doubt) = (row.candidates.first().copied(), row.doubt) else { return };
        if let [innermost, _, ..] = self.chain(best.chain) {
            best.chain = self.add(vec![innermost.clone()]);
            self.set(index, &[best], doubt);
        }
        self.pieces[index].row.doubt.get_or_insert(Doubt::Callers);
    }

    pub fn finish(self) -> SourceTable {
        let mut table = self.table;
        self.pieces.into_iter().for_each(|piece| table.push(piece.row));
        table
    }
}
