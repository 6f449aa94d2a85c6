//! A whole function for a listing, where a [`Location`] for each instruction would cost too much.

use std::collections::HashMap;

use super::operands::Fetched;
use super::prepared::Prepared;
use crate::function::{Doubt, SourceTable, TableFrame};
use crate::{Location, Offset, PtxLine, Sass};

#[derive(Debug, Default)]
pub struct Disassembly {
    /// Rows share one if they are in the same routine, and have the same line and notes.
    pub locations: Vec<Location>,
    pub ptx_lines: Vec<PtxLine>,
    pub rows: Vec<Row>,
}

#[derive(Debug)]
pub struct Row {
    pub offset: Offset,
    /// As [`Sass::shown`] has it.
    pub instruction: String,
    /// An index into [`Disassembly::locations`].
    pub location: usize,
    ptx_line: Option<usize>,
}

impl Disassembly {
    /// Only its routine, its main frame, its basis and its notes hold for the row.
    pub fn location_of(&self, row: &Row) -> &Location {
        &self.locations[row.location]
    }

    pub fn ptx_of(&self, row: &Row) -> Option<&PtxLine> {
        row.ptx_line.map(|index| &self.ptx_lines[index])
    }
}

impl From<Vec<Location>> for Disassembly {
    fn from(locations: Vec<Location>) -> Self {
        let mut this = Self::default();
        for (index, location) in locations.iter().enumerate() {
            let ptx_line = location.ptx.is_some().then_some(this.ptx_lines.len());
            this.ptx_lines.extend(location.ptx.clone());
            let (offset, instruction) = (location.offset, location.sass.shown());
            this.rows.push(Row { offset, instruction, location: index, ptx_line });
        }
        Self { locations, ..this }
    }
}

impl Sass {
    /// The text, or else as much as is known.
    #[doc(hidden)]
    pub fn shown(&self) -> String {
        self.text.clone().unwrap_or_else(|| {
            let opcode = self.opcode.clone().unwrap_or_else(|| "?".to_owned());
            let parts = [self.guard.clone(), Some(opcode), self.target.map(|it| it.to_string())];
            parts.into_iter().flatten().collect::<Vec<_>>().join(" ")
        })
    }
}

/// All that the shared part of a location depends on.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Likeness {
    routine: Option<Offset>,
    /// The main frame's file and line.
    line: Option<(u32, u32)>,
    doubt: Option<Doubt>,
}

impl Prepared {
    pub(super) fn disassembly(
        &self,
        offsets: &[Offset],
        operands: Option<&Fetched>,
    ) -> Disassembly {
        let (function, mut all) = (&self.function, Disassembly::default());
        let table = function.source.as_ref();
        let is_library = |table: &SourceTable| -> Vec<bool> {
            table.files.iter().map(|file| file.is_library_header()).collect()
        };
        let is_library = table.map(is_library).unwrap_or_default();
        let mut is_noted: Vec<bool> = vec![false; is_library.len()];
        let mut shared: HashMap<Likeness, usize> = HashMap::new();
        let mut previous = None;
        for &offset in offsets {
            let row = table.and_then(|table| table.row_at(offset));
            let best = row.and_then(|row| row.candidates.first());
            let chain =
                table.zip(best).map_or(&[][..], |(it, best)| &it.chains[best.chain as usize]);
            let main =
                chain.iter().find(|frame| !is_library[frame.file as usize]).or(chain.first());
            let likeness = Likeness {
                routine: function.routine_at(offset).map(|routine| routine.range.start),
                line: main.map(|frame| (frame.file, frame.line)),
                doubt: row.and_then(|row| row.doubt),
            };
            let text = self.own_text(offset);
            // Any frame's file can bring a note, as can a conflict or an unknown instruction.
            let is_new =
                |frame: &&TableFrame| !std::mem::replace(&mut is_noted[frame.file as usize], true);
            let is_special = chain.iter().filter(is_new).count() > 0
                || text.is_none()
                || self.conflict.note_at(offset).is_some();
            let alike = previous.filter(|&(last, _)| last == likeness).map(|(_, index)| index);
            let alike = alike.or_else(|| shared.get(&likeness).copied()).filter(|_| !is_special);
            let location = alike.unwrap_or_else(|| {
                all.locations.push(self.location(offset, 0, operands));
                *shared.entry(likeness).insert_entry(all.locations.len() - 1).get()
            });
            previous = Some((likeness, location));

            let ptx_line = function.ptx.as_ref().and_then(|ptx| ptx.row_at(offset)).map(|row| {
                if all.ptx_lines.last().is_none_or(|last| last.line != row.line) {
                    all.ptx_lines.extend(self.ptx(offset));
                }
                all.ptx_lines.len() - 1
            });
            let instruction = text.unwrap_or_else(|| all.locations[location].sass.shown());
            all.rows.push(Row { offset, instruction, location, ptx_line });
        }
        all
    }
}
