//! A function's source lines: files, inline chains, and the rows that give them to instructions.

use std::hash::{Hash, Hasher};
use std::sync::Arc;
use std::time::SystemTime;

use serde::{Deserialize, Serialize};
use smallvec::SmallVec;

use crate::{Basis, Offset, headers};

/// Source lines for a function. A row holds until the next one.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct SourceTable {
    pub basis: Basis,
    /// The twin or PTX that the lines came from.
    pub origin: Option<String>,
    pub files: Vec<SourceFile>,
    /// Inline chains, each innermost first.
    pub chains: Vec<Vec<TableFrame>>,
    /// By start. Before it is corrected, one that repeats the last shows that ptxas wrote a row.
    pub rows: Vec<SourceRow>,
    /// Whether the callers have been taken from `.loc` lines, so that no PTX can add to it.
    pub has_loc_callers: bool,
    /// When the file that gave the lines was written, if that is not the binary.
    pub written: Option<SystemTime>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct SourceFile {
    pub path: String,
    /// At build time; 0 if not recorded.
    pub size: u64,
    /// Unix time at build time; 0 if not recorded.
    pub modified: u64,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct TableFrame {
    /// An index into [`SourceTable::files`].
    pub file: u32,
    pub line: u32,
    /// Mangled. `None` where unknown or known to be wrong.
    pub function: Option<Arc<str>>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct SourceRow {
    pub start: Offset,
    /// Best first. One with confidence 1 where it is exact; none where there is no line.
    pub candidates: SmallVec<[Candidate; 2]>,
    /// The chain that the compiler wrote, if that is not the best.
    pub recorded: Option<u32>,
    pub doubt: Option<Doubt>,
}

/// Why a row of an exact table is less than that.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Doubt {
    /// The chain is a guess.
    Inferred,
    /// The line is exact. Its callers can't be told, and are left out.
    Callers,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Candidate {
    /// An index into [`SourceTable::chains`].
    pub chain: u32,
    pub confidence: f32,
}

/// Leaves out the name, which may be kilobytes long and is seldom all that differs.
impl Hash for TableFrame {
    fn hash<H: Hasher>(&self, state: &mut H) {
        (self.file, self.line, self.function.as_deref().map(str::len)).hash(state);
    }
}

impl SourceRow {
    pub fn new(start: Offset, candidates: &[Candidate]) -> Self {
        Self { start, candidates: candidates.into(), recorded: None, doubt: None }
    }

    pub fn empty(start: Offset) -> Self {
        Self::new(start, &[])
    }
}

impl SourceTable {
    pub fn new(basis: Basis) -> Self {
        let (origin, files, chains, rows, written) = Default::default();
        Self { basis, origin, files, chains, rows, has_loc_callers: false, written }
    }

    /// For lines out of PTX, which records no sizes or times of its sources.
    pub fn date_by(&mut self, written: SystemTime) {
        self.files.iter_mut().for_each(|file| (file.size, file.modified) = (0, 0));
        self.written = Some(written);
    }

    /// Adds a row, unless it says what the last one does.
    pub fn push(&mut self, row: SourceRow) {
        let repeats = |last: &SourceRow| {
            (&last.candidates, last.recorded, last.doubt)
                == (&row.candidates, row.recorded, row.doubt)
        };
        if !self.rows.last().is_some_and(repeats) {
            self.rows.push(row);
        }
    }

    pub fn row_at(&self, offset: Offset) -> Option<&SourceRow> {
        self.rows[..self.rows.partition_point(|row| row.start <= offset)].last()
    }

    pub fn basis_at(&self, offset: Offset) -> Basis {
        let is_inferred = self.row_at(offset).is_some_and(|row| row.doubt == Some(Doubt::Inferred));
        if is_inferred { Basis::Inferred } else { self.basis }
    }

    /// The chain that cuda-gdb and nvdisasm know at `offset`.
    pub fn recorded_at(&self, offset: Offset) -> Option<&[TableFrame]> {
        let recorded = self.row_at(offset)?.recorded;
        recorded.map(|chain| &self.chains[chain as usize][..]).or_else(|| self.chain_at(offset))
    }

    /// The chains that may hold at `offset`, best first.
    pub fn candidates_at(&self, offset: Offset) -> &[Candidate] {
        self.row_at(offset).map_or(&[], |row| &row.candidates)
    }

    /// The best chain at `offset`, innermost first.
    pub fn chain_at(&self, offset: Offset) -> Option<&[TableFrame]> {
        let best = self.candidates_at(offset).first()?;
        Some(&self.chains[best.chain as usize])
    }

    /// The index of the innermost frame outside toolkit and library headers.
    pub fn user_frame(&self, chain: &[TableFrame]) -> Option<usize> {
        chain.iter().position(|frame| !self.files[frame.file as usize].is_library_header())
    }

    /// The index of the frame to lead with.
    pub fn lead(&self, chain: &[TableFrame]) -> usize {
        let files = chain.iter().map(|frame| &*self.files[frame.file as usize].path);
        headers::lead_frame(self.user_frame(chain), files)
    }
}

impl SourceFile {
    /// The last part of the path.
    pub fn name(&self) -> &str {
        self.path.rsplit(['/', '\\']).next().unwrap_or(&self.path)
    }

    pub fn is_library_header(&self) -> bool {
        headers::is_library_header(&self.path)
    }
}
