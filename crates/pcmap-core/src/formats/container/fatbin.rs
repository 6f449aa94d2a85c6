//! Fatbins: a 16-byte header, then entries, each a header and a payload.

use bytes::Buf;

use super::payload::{Compression, Payload};
use super::{Collector, Entry, ImageKind, search};
use crate::io::span::Span;
use crate::{Arch, Error, Result, limits};

/// The magic number, then version 1 and the header's size.
pub(super) const MAGIC: &[u8] = b"\x50\xed\x55\xba\x01\x00\x10\x00";
const HEADER_SIZE: u64 = 16;
/// CUDA 5 and earlier end the entry header after the flags.
const SHORTEST_ENTRY_HEADER: u64 = 48;
/// The first bytes of a PTX and of a cubin entry: where to resume after damage.
const ENTRY_STARTS: [&[u8]; 2] = [b"\x01\x00\x01\x01", b"\x02\x00\x01\x01"];

/// Enough for a fatbin's header and its first entry's, with the texts that it usually has.
const HEADERS: u64 = 512;
/// Copying this much costs about as much as a system call.
const SMALL: u64 = 4 << 10;

const LEGACY_COMPRESSION: u64 = 0x1000;
const LZ4: u64 = 0x2000;
const ZSTD: u64 = 0x8000;
const SUFFIX_A: u64 = 0x10_0000;
const SUFFIX_F: u64 = 0x20_0000;

/// What follows the first `size` bytes, with its headers read. Small images come in long rows, so
/// after one the next few are read too.
fn after(span: &Span, size: u64) -> Span {
    let rest = span.clamped(size, u64::MAX);
    if rest.is_empty() || rest.has_read_ahead(HEADERS) {
        return rest;
    }
    rest.read_ahead(if (1..SMALL).contains(&size) { 4 * SMALL } else { HEADERS })
}

/// Reads fatbins that lie back to back, with any zeros between them.
pub(super) fn read_all(section: &Span, found: &mut Collector) {
    let mut rest = after(section, 0);
    while !rest.is_empty() {
        if rest.array::<8>(0).is_ok_and(|head| head == MAGIC) {
            rest = after(&rest, read_one(&rest, found));
            continue;
        }
        let gap = search::find_first(&rest, &[MAGIC]).unwrap_or(rest.len()).max(1);
        if rest
            .clamped(0, gap.min(4096))
            .bytes()
            .map_or(true, |bytes| bytes.iter().any(|&byte| byte != 0))
        {
            found
                .damaged(Error::damaged(format!("no fatbin header at offset {:#x}", rest.start())));
        }
        rest = after(&rest, gap);
    }
}

/// Reads the fatbin at the start of `rest`, and returns how many bytes it took.
pub(super) fn read_one(rest: &Span, found: &mut Collector) -> u64 {
    let place = format_args!("the fatbin at offset {:#x}", rest.start());
    let declared = rest.array(8).map_or(u64::MAX, u64::from_le_bytes);
    let body = rest.clamped(HEADER_SIZE, declared);
    if body.len() < declared {
        let message =
            format!("truncated: it declares {declared} bytes, and {} are there", body.len());
        found.damaged(Error::damaged(message).within(place));
    }
    let (mut entry, mut resuming) = (body.clone(), false);
    while !entry.is_empty() && found.contents.entries.len() as u64 <= limits::IMAGES {
        match read_entry(&entry, rest.start(), found) {
            Ok(size) => (entry, resuming) = (after(&entry, size), false),
            // A wrong size has swallowed the next fatbin.
            Err(_) if entry.array::<8>(0).is_ok_and(|head| head == MAGIC) => {
                return entry.start() - rest.start();
            }
            Err(error) => {
                if !resuming {
                    found.damaged(
                        error.within(format_args!("{place}: its entry at {:#x}", entry.start())),
                    );
                }
                let starts = [ENTRY_STARTS[0], ENTRY_STARTS[1], MAGIC];
                let next = search::find_first(&entry.clamped(1, u64::MAX), &starts);
                (entry, resuming) = (after(&entry, next.map_or(u64::MAX, |next| 1 + next)), true);
            }
        }
    }
    HEADER_SIZE + body.len()
}

/// Returns the entry's whole size.
fn read_entry(entry: &Span, fatbin: u64, found: &mut Collector) -> Result<u64> {
    let mut fixed = [0; 64];
    let available = entry.len().clamp(SHORTEST_ENTRY_HEADER, 64) as usize;
    entry.read_into(0, &mut fixed[..available])?;
    let u32_at = |at: usize| u64::from((&fixed[at..]).get_u32_le());
    let u64_at = |at: usize| (&fixed[at..]).get_u64_le();
    let (header_size, stored_size, flags) = (u32_at(4), u64_at(8), u64_at(40));
    if fixed[3] != 1 || header_size < SHORTEST_ENTRY_HEADER || !(10..10_000).contains(&u32_at(28)) {
        return Err(Error::damaged("the header is not that of a fatbin entry"));
    }
    let header = entry.slice(0, header_size)?;
    let stored = entry.slice(header_size, stored_size)?.without_read_ahead();

    let kind = match (&fixed[..]).get_u16_le() {
        1 => ImageKind::Ptx,
        2 => ImageKind::Cubin,
        8 => ImageKind::LtoIr,
        _ => ImageKind::Other,
    };
    let suffix = [(SUFFIX_A, 'a'), (SUFFIX_F, 'f')].into_iter().find(|(bit, _)| flags & bit != 0);
    let arch = Arch::new(u32_at(28) as u32, suffix.map(|(_, suffix)| suffix));
    let compressed = || stored.slice(0, u32_at(16));
    let payload = if flags & ZSTD != 0 {
        Payload::packed(compressed()?, Compression::Zstd, u64_at(56))
    } else if flags & LZ4 != 0 {
        Payload::packed(compressed()?, Compression::Lz4, u64_at(56))
    } else if flags & LEGACY_COMPRESSION != 0 {
        Payload::packed(stored.clone(), Compression::Legacy, stored_size)
    } else {
        Payload::plain(stored)
    };

    let sources = (u32_at(36) > 0).then(|| text_in(&header, u32_at(32), u32_at(36))).flatten();
    let ptxas_options = (kind == ImageKind::Ptx && u32_at(20) != 0)
        .then(|| {
            let pair: [u8; 8] = header.array(u32_at(20)).ok()?;
            let mut pair = &pair[..];
            text_in(&header, pair.get_u32_le().into(), pair.get_u32_le().into())
        })
        .flatten();
    let name = found.next_name(kind, arch, sources.as_deref().unwrap_or_default());
    found.contents.entries.push(Entry {
        listing: None,
        name,
        kind,
        arch,
        payload,
        fatbin: Some(fatbin),
        identifier: sources,
        ptxas_options,
        file: None,
    });
    Ok(header_size + stored_size)
}

fn text_in(header: &Span, at: u64, len: u64) -> Option<String> {
    let bytes = header.slice(at, len.min(limits::NAME_LENGTH)).ok()?.bytes().ok()?;
    Some(String::from_utf8_lossy(&bytes).trim_end_matches('\0').to_owned())
}
