//! What is said of one PC. Its fields are the JSON format of `pcmap annotate`.

use std::collections::HashSet;

use serde::Serialize;

use super::origin::Origin;
use super::symbols::Symbols;
use crate::record::FileLine;
use pcmap_core::internal::CodeRef;
use pcmap_core::{Location, Note};

/// Matches given for one PC. `total` counts the rest.
pub const MOST_MATCHES: usize = 1024;

#[derive(Clone, Debug, Serialize)]
pub struct Finding {
    /// From 1.
    pub input_line: u64,
    /// The PC as the line has it.
    pub query: String,
    pub matches: Vec<Location>,
    pub total: usize,
    /// With no match, the first is the reason.
    pub notes: Vec<Note>,
    /// It is a row of a window, and not the first.
    #[serde(skip)]
    pub continues_window: bool,
    /// The byte of the input that it goes after.
    #[serde(skip)]
    pub(super) end: u64,
}

impl Finding {
    pub(super) fn new(origin: &Origin, matches: Vec<Location>, notes: Vec<Note>) -> Self {
        let Origin { line: input_line, end, query } = origin.clone();
        Self {
            input_line,
            query,
            total: matches.len(),
            matches,
            notes,
            continues_window: false,
            end,
        }
    }

    pub(super) fn unresolved(origin: &Origin, reason: Note) -> Self {
        Self::new(origin, Vec::new(), vec![reason])
    }

    pub(super) fn at(
        symbols: &Symbols<'_>,
        origin: &Origin,
        places: &[CodeRef],
        mut notes: Vec<Note>,
    ) -> Self {
        let given = &places[..places.len().min(MOST_MATCHES)];
        let matches: Vec<_> = symbols.locate(given).into_iter().flatten().collect();
        if matches.is_empty() {
            notes = vec![Note::new(Note::DAMAGED, "The function that holds it cannot be read.")];
        }
        Self {
            total: matches.len() + places.len() - given.len(),
            ..Self::new(origin, matches, notes)
        }
    }

    /// Whether it may be different instructions, and not just one in several images.
    pub fn is_ambiguous(&self) -> bool {
        let images: HashSet<_> = self.matches.iter().map(|location| &location.image.id).collect();
        images.len() < self.matches.len()
            || self.matches.iter().any(|location| location.kernel != self.matches[0].kernel)
    }

    pub(super) fn with_address(mut self, address: u64) -> Self {
        for location in &mut self.matches {
            location.address = Some(pcmap_core::VirtualPc(address));
        }
        self
    }
}

/// Whether the line that a tool printed is in the location's chain. `None` without exact lines.
pub(super) fn has_line(location: &Location, wanted: Option<&FileLine>) -> Option<bool> {
    let (name, line) = (wanted?.file_name(), wanted?.line);
    let source = location
        .source
        .as_ref()
        .filter(|it| it.basis.is_exact() || it.basis == pcmap_core::Basis::Inferred)?;
    // NVIDIA's tools print the table as the compiler wrote it.
    let mut frames = source.frames.iter().chain(source.recorded.iter().flatten());
    Some(frames.any(|frame| frame.line == line && frame.file_name() == name))
}

/// Why no instruction is `offset` bytes into any of `starts`.
pub(super) fn no_instruction_at(starts: &[CodeRef], offset: u64) -> Note {
    let room = |place: &CodeRef| place.function().summary.size - place.offset.0;
    let longest = starts.iter().map(room).max().unwrap_or(0);
    let (kind, what) = if offset >= longest {
        ("past_the_end", format!("is past the end of its function, which has {longest:#x} bytes"))
    } else {
        ("inside_instruction", "is not the start of an instruction".to_owned())
    };
    Note::new(kind, format!("Offset {offset:#x} {what}. This may not be the binary that ran."))
}
