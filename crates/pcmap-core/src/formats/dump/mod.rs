//! GPU core dumps: their images, and the state of every resident thread.
//!
//! The layout is that of the toolkit's `cudacoredump.h`. Memory and registers are read only when
//! asked for, so the time to open a dump does not depend on how much memory it holds.

mod lane_states;
mod model;
mod salvage;
mod sections;
mod tables;
#[cfg(test)]
mod tests;
mod unpack;

use std::collections::BTreeMap;

pub use lane_states::LaneState;
pub use model::{Block, Device, Dump, Exception, Grid, Lane, Module, Sm, Warp};
pub use unpack::is_packed_dump;

use object::elf::{EM_CUDA, ET_CORE};

use self::sections::{Index, Kind};
use crate::io::span::Span;
use crate::{Error, Result};

/// Whether these first bytes of a file, 20 or more, begin an uncompressed GPU core dump.
pub fn is_dump(head: &[u8]) -> bool {
    let half = |at: usize| head.get(at..at + 2).map(|pair| u16::from_le_bytes([pair[0], pair[1]]));
    head.starts_with(b"\x7fELF\x02\x01")
        && half(16) == Some(ET_CORE.0)
        && half(18) == Some(EM_CUDA.0)
}

/// One cubin for each module, the relocated one where present, and what is missing or damaged.
pub fn images(span: &Span) -> Result<(Vec<Span>, Vec<Error>)> {
    let file = unpack::unpack(span)?;
    let index = Index::read(&file, |kind| matches!(kind, Kind::PlainImage | Kind::RelocatedImage))?;
    let mut images: Vec<Span> = index.images().into_values().map(|(image, _)| image).collect();
    if images.is_empty() && !index.has_all_headers {
        images = salvage::images(&file.span)?;
    }
    Ok((images, index.problems))
}

impl Dump {
    /// Reads the tables of a plain, gzip or zstd dump. A damaged one gives what survives.
    pub fn read(span: &Span) -> Result<Self> {
        tables::read(&unpack::unpack(span)?)
    }
}

impl Index {
    /// By module table and row: the best whole image, and whether it is the relocated one.
    fn images(&self) -> BTreeMap<(u32, u32), (Span, bool)> {
        let mut images = BTreeMap::new();
        for (kind, is_relocated) in [(Kind::PlainImage, false), (Kind::RelocatedImage, true)] {
            for section in self.of(kind) {
                if let Ok(image) = self.span.slice(section.offset, section.size) {
                    images.insert((section.link, section.row), (image, is_relocated));
                }
            }
        }
        images
    }
}

/// Little-endian fields of a table entry. Entries grow, so one that is too short reads as `None`.
#[derive(Clone, Copy)]
struct Entry<'a>(&'a [u8]);

impl Entry<'_> {
    #[inline]
    fn bytes<const N: usize>(self, at: usize) -> Option<[u8; N]> {
        self.0.get(at..)?.first_chunk().copied()
    }

    #[inline]
    fn u32(self, at: usize) -> Option<u32> {
        self.bytes(at).map(u32::from_le_bytes)
    }

    #[inline]
    fn u64(self, at: usize) -> Option<u64> {
        self.bytes(at).map(u64::from_le_bytes)
    }

    #[inline]
    fn xyz(self, at: usize) -> Option<[u32; 3]> {
        Some([self.u32(at)?, self.u32(at + 4)?, self.u32(at + 8)?])
    }
}
