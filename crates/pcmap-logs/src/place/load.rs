//! A function at an address.

use pcmap_core::Offset;
use pcmap_core::internal::{ArchExt, CodeRef};

#[derive(Clone, Debug)]
pub struct Load {
    /// The start of its section.
    pub start: CodeRef,
    pub base: u64,
}

impl Load {
    /// The one that puts `place` at `address`.
    pub fn with(place: &CodeRef, address: u64) -> Option<Self> {
        let base = address.checked_sub(place.offset.0)?;
        Some(Self { start: CodeRef { offset: Offset(0), ..place.clone() }, base })
    }

    pub fn size(&self) -> u64 {
        self.start.function().summary.size
    }

    pub fn end(&self) -> u64 {
        self.base.saturating_add(self.size())
    }

    /// Where its padding starts.
    pub fn end_of_code(&self) -> u64 {
        let function = self.start.function();
        let step = function.image.arch.instruction_size().unwrap_or(0);
        self.end().saturating_sub(function.summary.padding.unwrap_or(0) * step)
    }

    pub fn holds(&self, address: u64) -> bool {
        (self.base..self.end()).contains(&address)
    }

    pub fn overlaps(&self, other: &Self) -> bool {
        self.base < other.end() && other.base < self.end()
    }

    /// `None` unless one of its instructions starts there.
    pub fn at(&self, address: u64) -> Option<CodeRef> {
        self.start.at(address.checked_sub(self.base)?)
    }

    pub fn name(&self) -> &str {
        self.start.section().1
    }

    pub fn is_aligned(&self) -> bool {
        self.base.is_multiple_of(Self::alignment(&self.start))
    }

    /// Of the section that `place` is in.
    pub(super) fn alignment(place: &CodeRef) -> u64 {
        if place.function().image.arch.number() >= 70 { pcmap_sass::SECTION_ALIGNMENT } else { 32 }
    }
}
