//! Finds images that no section table points to: fatbins, zstd frames of cubins, plain cubins.

use std::ops::Range;

use rayon::prelude::*;
use zstd::zstd_safe;

use super::payload::{Compression, Payload};
use super::search::{CHUNK, hits};
use super::{Collector, ELF_MAGIC, ZSTD_MAGIC, fatbin};
use crate::formats::cubin_header::CubinHeader;
use crate::io::span::Span;
use crate::limits;

/// Scans all of `file` but the `known` ranges.
pub(super) fn read(file: &Span, known: &[Range<u64>], found: &mut Collector) {
    let is_known =
        |range: Range<u64>| known.iter().any(|k| k.start <= range.start && range.end <= k.end);
    let candidates: Vec<u64> = (0..file.len().div_ceil(CHUNK))
        .into_par_iter()
        .map(|index| index * CHUNK)
        .filter(|&start| !is_known(start..start + CHUNK))
        .flat_map_iter(|start| hits(file, start, CHUNK, &[fatbin::MAGIC, ZSTD_MAGIC, ELF_MAGIC]))
        .filter(|&at| !is_known(at..at + 1))
        .collect();
    let mut covered_to = 0;
    for at in candidates {
        if at < covered_to {
            continue;
        }
        let rest = file.clamped(at, u64::MAX);
        let Ok(head) = rest.array::<64>(0) else { continue };
        if head.starts_with(fatbin::MAGIC) {
            // The magic number alone also occurs in host code that checks for it.
            if head[18..20] == [1, 1] {
                covered_to = at + fatbin::read_one(&rest, found);
            }
        } else if let Some(payload) = plain_cubin(&rest, &head).or_else(|| zstd_cubin(&rest, &head))
        {
            covered_to = at + payload.stored().len();
            found.add_cubin(payload, None);
        }
    }
}

fn plain_cubin(rest: &Span, head: &[u8]) -> Option<Payload> {
    let size = CubinHeader::parse(head)?.file_size(rest)?;
    rest.slice(0, size).ok().map(Payload::plain)
}

fn zstd_cubin(rest: &Span, head: &[u8]) -> Option<Payload> {
    let declared = zstd_safe::get_frame_content_size(head).ok()?;
    let unbounded = Payload::packed(rest.clone(), Compression::Zstd, limits::IMAGE_SIZE);
    CubinHeader::parse(&unbounded.prefix(64).ok()?)?;
    let size = match declared {
        Some(size) => size,
        None => unbounded.prefix_until(|_| false).ok()?.len() as u64,
    };
    // Nothing says where the frame ends but the frame itself.
    let mut len = 64 << 10;
    loop {
        if let Ok(stored) =
            zstd_safe::find_frame_compressed_size(&rest.clamped(0, len).bytes().ok()?)
        {
            return Some(Payload::packed(rest.clamped(0, stored as u64), Compression::Zstd, size));
        }
        if len >= rest.len().min(size + CHUNK) {
            return None;
        }
        len *= 4;
    }
}
