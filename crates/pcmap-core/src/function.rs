//! The unit of work and of caching: one `.text` section, with a table for all its instructions.

use std::ops::Range;
use std::sync::Arc;
use std::time::SystemTime;

use serde::{Deserialize, Serialize};

use crate::{Arch, Basis, ImageRef, Loop, Note, Offset, VirtualPc};

/// What cuobjdump prints under one `Function :`.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Function {
    pub image: ImageRef,
    /// Mangled.
    pub name: String,
    pub is_kernel: bool,
    /// Empty if it came from a listing without encodings.
    pub code: Vec<u8>,
    /// Only if it came from a saved listing.
    pub listed: Option<ListedCode>,
    /// Known for a relocated image, as in a core dump.
    pub load_address: Option<VirtualPc>,
    /// Callees and compiler-made routines inside the section, by start. Not the function itself.
    pub routines: Vec<Routine>,
    /// Instructions that the linker or loader patches, by offset.
    pub relocations: Vec<CodeRelocation>,
    /// Each `BRX` and its possible targets.
    pub indirect_branches: Vec<(Offset, Vec<Offset>)>,
    /// Registers for each thread.
    pub registers: Option<u32>,
    pub source: Option<SourceTable>,
    pub ptx: Option<PtxTable>,
    /// The innermost loop of each block that is in one, by offset.
    pub loops: Vec<(Range<Offset>, Loop)>,
    /// Remarks that hold for every instruction.
    pub notes: Vec<Note>,
}

/// The instructions as a saved listing prints them.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ListedCode {
    /// By offset. An excerpt lacks some.
    pub rows: Vec<ListedRow>,
    /// Where the last row ends.
    pub size: u64,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ListedRow {
    pub offset: Offset,
    pub text: String,
}

/// A symbol inside another function's section: `$kernel$callee` or `$__internal_0_$…`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Routine {
    pub name: String,
    pub range: Range<Offset>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct CodeRelocation {
    pub offset: Offset,
    /// The ELF relocation type.
    pub kind: u32,
    pub symbol: String,
    pub addend: i64,
}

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

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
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
    pub candidates: Vec<Candidate>,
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

/// PTX lines for a function. A row holds until the next one.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct PtxTable {
    pub basis: Basis,
    /// Names the text that the lines count in.
    pub file: String,
    /// By start, with no two alike.
    pub rows: Vec<PtxRow>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct PtxRow {
    pub start: Offset,
    /// From 1; 0 where there is no line.
    pub line: u32,
    pub text: Option<String>,
}

impl Function {
    pub fn arch(&self) -> Arch {
        self.image.arch
    }

    pub fn size(&self) -> u64 {
        self.listed.as_ref().map_or(self.code.len() as u64, |listed| listed.size)
    }

    pub fn has_encodings(&self) -> bool {
        !self.code.is_empty()
    }

    /// The instruction's text in the listing that the function came from.
    pub fn listed_at(&self, offset: Offset) -> Option<&str> {
        let rows = &self.listed.as_ref()?.rows;
        Some(&rows[rows.binary_search_by_key(&offset, |row| row.offset).ok()?].text)
    }

    /// Whether the linker or loader patches the instruction at `offset`.
    pub fn is_relocated_at(&self, offset: Offset) -> bool {
        let next = self.relocations.partition_point(|patch| patch.offset < offset);
        let end = offset.0 + self.arch().instruction_size().unwrap_or(8);
        self.relocations.get(next).is_some_and(|patch| patch.offset.0 < end)
    }

    /// The offsets that cuobjdump prints.
    pub fn offsets(&self) -> impl DoubleEndedIterator<Item = Offset> + use<> {
        let listed = self.listed.as_ref().map(|it| it.rows.iter().map(|row| row.offset).collect());
        let irregular = listed.or_else(|| crate::sass::tesla_starts(self.arch(), &self.code));
        let regular = if irregular.is_some() { 0 } else { self.size() };
        irregular.into_iter().flatten().chain(self.arch().instruction_offsets(regular))
    }

    pub fn routine_at(&self, offset: Offset) -> Option<&Routine> {
        let after = self.routines.partition_point(|routine| routine.range.start <= offset);
        self.routines[..after].last().filter(|routine| routine.range.contains(&offset))
    }

    pub fn loop_at(&self, offset: Offset) -> Option<Loop> {
        let (range, found) = self.loops.get(self.loops.partition_point(|it| it.0.end <= offset))?;
        range.contains(&offset).then_some(*found)
    }

    /// The innermost symbol's name.
    pub fn symbol_at(&self, offset: Offset) -> &str {
        self.routine_at(offset).map_or(&self.name, |routine| &routine.name)
    }
}

/// Whether the compiler made this routine up, as for division's slow path. It has no source.
pub fn is_compiler_made(symbol: &str) -> bool {
    symbol.starts_with("$__internal_")
        || symbol.starts_with("__cuda_sm")
        || symbol.contains("$__cuda_")
}

/// A line of PTX with its tabs and runs of spaces closed up.
pub fn tidy_ptx(line: &[u8]) -> String {
    const LONGEST_SHOWN: usize = 1024;
    let line = String::from_utf8_lossy(&line[..line.len().min(LONGEST_SHOWN)]);
    line.split_whitespace().collect::<Vec<_>>().join(" ")
}

impl SourceRow {
    pub fn new(start: Offset, candidates: Vec<Candidate>) -> Self {
        Self { start, candidates, recorded: None, doubt: None }
    }

    pub fn empty(start: Offset) -> Self {
        Self::new(start, Vec::new())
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
}

impl SourceFile {
    /// The last part of the path.
    pub fn name(&self) -> &str {
        self.path.rsplit(['/', '\\']).next().unwrap_or(&self.path)
    }

    /// Told by the path alone, since the file is often not on this machine.
    pub fn is_library_header(&self) -> bool {
        const SYSTEM_FOLDERS: [&str; 9] = [
            "/usr/include/",
            "/usr/lib/",
            "/include/c++/",
            "-linux/include/",
            "/site-packages/nvidia/",
            "/torch/include/",
            "/triton/language/",
            "/rustc/",
            "/lib/rustlib/",
        ];
        const TOOLKIT_HEADERS: [&str; 17] = [
            "cub/",
            "thrust/",
            "cuda/",
            "cccl/",
            "crt/",
            "cutlass/",
            "cute/",
            "cooperative_groups",
            "sm_",
            "device_atomic_",
            "device_double_",
            "cuda_fp",
            "cuda_bf16",
            "cuda_pipeline",
            "cuda_awbarrier",
            "curand_",
            "vector_functions",
        ];
        let path = self.path.as_str();
        SYSTEM_FOLDERS.iter().any(|folder| path.contains(folder))
            || path.starts_with("/usr/local/cuda") && path.contains("/include/")
            || path
                .split("/include/")
                .skip(1)
                .any(|below| TOOLKIT_HEADERS.iter().any(|header| below.starts_with(header)))
    }
}

impl PtxTable {
    pub fn row_at(&self, offset: Offset) -> Option<&PtxRow> {
        let after = self.rows.partition_point(|row| row.start <= offset);
        self.rows[..after].last().filter(|row| row.line != 0)
    }
}
