//! A whole function for a listing, where a [`Location`] for each instruction would cost too much.

use std::borrow::Cow;
use std::ops::Range;

use foldhash::HashMap;

use super::operands::Fetched;
use super::prepared::{Frames, Prepared};
use crate::function::{Doubt, PtxRow, PtxTable, SourceRow};
use crate::headers::lead_frame;
use crate::{Location, Offset, Sass};

/// Of an instruction's text, generously.
const USUAL_LENGTH: usize = 40;

#[derive(Debug, Default)]
pub struct Disassembly<'a> {
    /// Rows share one if they are in the same routine, and have the same line and notes.
    pub locations: Vec<Location>,
    pub ptx: Option<Cow<'a, PtxTable>>,
    pub rows: Vec<Row>,
    /// All the instructions, end to end.
    text: String,
}

#[derive(Debug)]
pub struct Row {
    pub offset: Offset,
    /// An index into [`Disassembly::locations`]. Only that location's routine, lead frame, basis
    /// and notes hold for the row.
    pub location: usize,
    instruction: Range<usize>,
    ptx_row: Option<usize>,
}

impl Disassembly<'_> {
    /// The text, or else as much as is known.
    pub fn instruction_of(&self, row: &Row) -> &str {
        &self.text[row.instruction.clone()]
    }

    pub fn ptx_of(&self, row: &Row) -> Option<&PtxRow> {
        Some(&self.ptx.as_ref()?.rows[row.ptx_row?]).filter(|row| row.line != 0)
    }
}

/// For the locations of one function.
impl From<Vec<Location>> for Disassembly<'_> {
    fn from(locations: Vec<Location>) -> Self {
        let (mut text, mut rows, mut table) = (String::new(), Vec::new(), None);
        for (location, Location { offset, sass, ptx, .. }) in locations.iter().enumerate() {
            let ptx_row = ptx.clone().map(|ptx| {
                let empty = PtxTable { basis: ptx.basis, file: ptx.file, rows: Vec::new() };
                let rows = &mut table.get_or_insert(empty).rows;
                rows.push(PtxRow { start: *offset, line: ptx.line, text: ptx.text });
                rows.len() - 1
            });
            let start = text.len();
            text += &sass.shown();
            rows.push(Row { offset: *offset, location, instruction: start..text.len(), ptx_row });
        }
        Self { locations, ptx: table.map(Cow::Owned), rows, text }
    }
}

impl Sass {
    /// The text, or else as much as is known.
    pub(crate) fn shown(&self) -> String {
        self.text.clone().unwrap_or_else(|| {
            let opcode = self.opcode.clone().unwrap_or_else(|| "?".to_owned());
            let parts = [self.guard.clone(), Some(opcode), self.target.map(|it| it.to_string())];
            parts.into_iter().flatten().collect::<Vec<_>>().join(" ")
        })
    }
}

/// All that the shared part of a location depends on.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct LocationKey {
    routine: Option<Offset>,
    /// The lead frame's file and line.
    line: Option<(u32, u32)>,
    doubt: Option<Doubt>,
}

/// For each of `offsets`, the index of the row that holds there. Both are in order.
fn rows_at(
    offsets: &[Offset],
    starts: impl Iterator<Item = Offset>,
) -> impl Iterator<Item = Option<usize>> {
    let (mut starts, mut current) = (starts.enumerate().peekable(), None);
    offsets.iter().map(move |&offset| {
        while let Some((index, _)) = starts.next_if(|&(_, start)| start <= offset) {
            current = Some(index);
        }
        current
    })
}

impl Prepared {
    pub(super) fn disassembly(
        &self,
        offsets: &[Offset],
        operands: Option<&Fetched>,
    ) -> Disassembly<'_> {
        let function = &self.function;
        let (source_rows, chains, files) = match &function.source {
            Some(table) => (&table.rows[..], &table.chains[..], &table.files[..]),
            None => Default::default(),
        };
        let is_library: Vec<bool> = files.iter().map(|file| file.is_library_header()).collect();
        let mut leads = vec![None; chains.len()];
        let mut is_noted = vec![false; files.len()];
        let ptx_rows = function.ptx.iter().flat_map(|table| &table.rows);
        let source_at = rows_at(offsets, source_rows.iter().map(|row| row.start));
        let ptx_at = rows_at(offsets, ptx_rows.map(|row| row.start));

        let (mut locations, mut text) =
            (Vec::new(), String::with_capacity(USUAL_LENGTH * offsets.len()));
        let mut rows = Vec::with_capacity(offsets.len());
        let mut shared: HashMap<LocationKey, usize> = HashMap::default();
        for ((&offset, source_row), ptx_row) in offsets.iter().zip(source_at).zip(ptx_at) {
            let row: Option<&SourceRow> = source_row.map(|index| &source_rows[index]);
            let best = row.and_then(|row| row.candidates.first());
            let chain = best.map_or(&[][..], |best| &chains[best.chain as usize]);
            let depth = best.map_or(0, |best| {
                let user_frame = chain.iter().position(|it| !is_library[it.file as usize]);
                let files = chain.iter().map(|it| &*files[it.file as usize].path);
                *leads[best.chain as usize].get_or_insert_with(|| lead_frame(user_frame, files))
            });
            let key = LocationKey {
                routine: function.routine_at(offset).map(|routine| routine.range.start),
                line: chain.get(depth).map(|frame| (frame.file, frame.line)),
                doubt: row.and_then(|row| row.doubt),
            };
            let start = text.len();
            let has_text = self.write_own_text(offset, &mut text);
            // Any frame's file can bring a note, as can a conflict or an unknown instruction.
            let mut may_add_a_note = !has_text || self.conflict.note_at(offset).is_some();
            for frame in chain {
                may_add_a_note |= !std::mem::replace(&mut is_noted[frame.file as usize], true);
            }
            let known = shared.get(&key).copied().filter(|_| !may_add_a_note);
            let location = known.unwrap_or_else(|| {
                locations.push(self.location_with(Frames::Main(depth), offset, 0, operands));
                *shared.entry(key).insert_entry(locations.len() - 1).get()
            });
            if !has_text {
                text += &locations[location].sass.shown();
            }
            rows.push(Row { offset, location, instruction: start..text.len(), ptx_row });
        }
        Disassembly { locations, ptx: function.ptx.as_ref().map(Cow::Borrowed), rows, text }
    }
}
