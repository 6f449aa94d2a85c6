//! What is said of one PC.

use std::collections::HashSet;

use super::origin::Origin;
use crate::place::Symbols;
use crate::record::FileLine;
use crate::remark::Remark;
use pcmap_core::Location;
use pcmap_core::internal::CodeRef;

/// Matches given for one PC. `total` counts the rest.
pub const MOST_MATCHES: usize = 1024;

#[derive(Clone, Debug)]
pub struct Finding {
    /// From 1.
    pub input_line: u64,
    /// The PC as the line has it.
    pub query: String,
    pub matches: Vec<Location>,
    pub total: usize,
    /// With no match, the first is the reason.
    pub remarks: Vec<Remark>,
    /// It is a row of a window, and not the first.
    pub continues_window: bool,
    /// The byte of the input that it goes after.
    pub(super) end: u64,
}

impl Finding {
    pub(super) fn new(origin: &Origin, matches: Vec<Location>, remarks: Vec<Remark>) -> Self {
        let Origin { line: input_line, end, query } = origin.clone();
        Self {
            input_line,
            query,
            total: matches.len(),
            matches,
            remarks,
            continues_window: false,
            end,
        }
    }

    pub(super) fn unresolved(origin: &Origin, reason: Remark) -> Self {
        Self::new(origin, Vec::new(), vec![reason])
    }

    pub(super) fn at(
        symbols: &Symbols<'_>,
        origin: &Origin,
        places: &[CodeRef],
        mut remarks: Vec<Remark>,
    ) -> Self {
        let given = &places[..places.len().min(MOST_MATCHES)];
        let matches: Vec<_> = symbols.locate(given).into_iter().flatten().collect();
        if matches.is_empty() {
            remarks = vec![Remark::Unreadable];
        }
        Self {
            total: matches.len() + places.len() - given.len(),
            ..Self::new(origin, matches, remarks)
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
pub(super) fn no_instruction_at(starts: &[CodeRef], offset: u64) -> Remark {
    let room = |place: &CodeRef| place.function().summary.size - place.offset.0;
    let size = starts.iter().map(room).max().unwrap_or(0);
    if starts.iter().any(CodeRef::is_in_excerpt) {
        Remark::NotInExcerpt
    } else if offset >= size {
        Remark::PastTheEnd { offset, size }
    } else {
        Remark::InsideInstruction(offset)
    }
}
