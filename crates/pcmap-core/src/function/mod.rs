//! The unit of work and of caching: one `.text` section, with a table for all its instructions.

mod evidence;
mod ptx_table;
mod source_table;

use std::ops::Range;

use pcmap_sass::listing::ListedRow;
use pcmap_sass::{Code, Decoded, Layout, decode, decode_all, tesla_starts};
use serde::{Deserialize, Serialize};

pub use self::evidence::{BlankedPtx, Evidence};
pub use self::ptx_table::{PtxRow, PtxTable, tidy_ptx};
pub use self::source_table::{Candidate, Doubt, SourceFile, SourceRow, SourceTable, TableFrame};
use crate::notes::Remark;
use crate::{Arch, ImageRef, Loop, Offset, VirtualPc};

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
    /// Where a kernel's arguments are in constant bank 0.
    pub arguments: Option<Arguments>,
    /// Constant bank 2, which has the numbers that fit in no instruction.
    pub pool: Vec<u8>,
    /// Registers for each thread.
    pub registers: Option<u32>,
    pub source: Option<SourceTable>,
    pub ptx: Option<PtxTable>,
    /// The innermost loop of each block that is in one, by offset.
    pub loops: Vec<(Range<Offset>, Loop)>,
    /// Whether the decoder has been found to know every instruction.
    pub is_all_known: bool,
    /// Remarks that hold for every instruction.
    pub notes: Vec<Remark>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Arguments {
    /// Where their memory starts. Alignment may put the first one later.
    pub start: u32,
    pub each: Vec<Range<u32>>,
}

/// The instructions as a saved listing prints them.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ListedCode {
    /// By offset. An excerpt lacks some.
    pub rows: Vec<ListedRow>,
    /// Where the last row ends.
    pub size: u64,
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

    /// Whether its lines are those of a Python file, as Triton's are.
    pub fn is_from_python(&self) -> bool {
        self.source.iter().flat_map(|table| &table.files).any(|file| file.path.ends_with(".py"))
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
        let irregular = listed.or_else(|| tesla_starts(self.arch(), &self.code));
        let regular = if irregular.is_some() { 0 } else { self.size() };
        irregular.into_iter().flatten().chain(self.arch().instruction_offsets(regular))
    }

    /// `None` before sm_70, past the end, or inside an instruction.
    pub fn decode(&self, offset: Offset) -> Option<Decoded> {
        decode(self.arch().into(), &self.code, offset)
    }

    /// Every instruction in order; none before sm_70.
    pub fn decode_all(&self) -> impl DoubleEndedIterator<Item = Decoded> {
        decode_all(self.arch().into(), &self.code)
    }

    /// Every instruction, with the control flow between them.
    pub fn analyze(&self) -> Code {
        let layout = Layout {
            routines: self.routines.iter().map(|routine| routine.range.start).collect(),
            indirect_branches: self.indirect_branches.clone(),
            relocated: self.relocations.iter().map(|patch| patch.offset).collect(),
        };
        Code::new(self.arch().into(), &self.code, &layout)
    }

    /// `None` if they are not recorded.
    pub fn argument_sizes(&self) -> Option<impl Iterator<Item = u32>> {
        Some(self.arguments.as_ref()?.each.iter().map(|argument| argument.len() as u32))
    }

    /// The index of the argument that has the pointer at `offset` in constant bank 0, and where in
    /// it that is if the argument holds more.
    pub fn argument_at(&self, offset: u32) -> Option<(usize, Option<u32>)> {
        let mut all = self.arguments.as_ref()?.each.iter().enumerate();
        let (index, argument) = all.find(|(_, argument)| argument.contains(&offset))?;
        Some((index, (argument.len() > size_of::<u64>()).then(|| offset - argument.start)))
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
