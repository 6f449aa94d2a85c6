//! Searches a file for magic numbers, a chunk at a time.

use memchr::memmem;

use crate::io::span::Span;

/// Small enough to stay in a core's cache while it is searched three times.
pub const CHUNK: u64 = 256 << 10;
/// No magic number is longer, so none is lost between two chunks.
const OVERLAP: u64 = 8;

/// The offsets in `start..start + len` where any needle begins, in order.
pub fn hits(file: &Span, start: u64, len: u64, needles: &[&[u8]]) -> Vec<u64> {
    let Ok(chunk) = file.clamped(start, len + OVERLAP).bytes() else { return Vec::new() };
    let mut hits: Vec<u64> = needles
        .iter()
        .flat_map(|needle| memmem::find_iter(&chunk, needle))
        .filter(|&at| (at as u64) < len)
        .map(|at| start + at as u64)
        .collect();
    hits.sort_unstable();
    hits
}

pub fn find_first(file: &Span, needles: &[&[u8]]) -> Option<u64> {
    // Starts small, so that many near hits don't each cost a whole chunk.
    let (mut start, mut len) = (0, 256);
    while start < file.len() {
        if let Some(&first) = hits(file, start, len, needles).first() {
            return Some(first);
        }
        (start, len) = (start + len, (len * 2).min(CHUNK));
    }
    None
}
