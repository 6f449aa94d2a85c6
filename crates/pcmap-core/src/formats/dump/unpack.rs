//! Gives random access to a gzip or zstd dump.
//!
//! A small one is unpacked into memory and a larger one into a nameless sparse file. One that would
//! fill the disk is unpacked twice: first to reach its section headers, then for all but its large
//! sections of global memory.

use std::fs::File;
use std::io::{self, BufReader, Read};
use std::ops::Range;
use std::os::unix::fs::FileExt;

use super::is_dump;
use super::sections::{Directory, HEADER_SIZE, Index, Kind, LARGE_MEMORY, Unpacked};
use crate::io::span::Span;
use crate::{Error, ErrorKind, Result, limits};

const CHUNK: usize = 64 << 10;

/// In bytes. Tests shrink them.
#[derive(Clone, Copy)]
struct Bounds {
    in_memory: usize,
    on_disk_whole: u64,
    on_disk: u64,
    length: u64,
}

const BOUNDS: Bounds = Bounds {
    in_memory: 16 << 20,
    on_disk_whole: 1 << 30,
    on_disk: limits::UNPACKED_DUMP,
    length: limits::DUMP_LENGTH,
};

/// Whether this is a gzip or zstd file that holds a dump.
pub fn is_packed_dump(span: &Span) -> bool {
    let mut head = [0; 64];
    Stream::open(span).is_some_and(|mut stream| stream.fill(&mut head) > 0 && is_dump(&head))
}

pub fn unpack(span: &Span) -> Result<Unpacked> {
    unpack_within(span, BOUNDS)
}

fn unpack_within(span: &Span, bounds: Bounds) -> Result<Unpacked> {
    if is_dump(&span.clamped(0, 64).bytes()?) {
        return Ok(Unpacked { span: span.clone(), problem: None, lacks_large_memory: false });
    }
    let not_a_dump = || Error::new(ErrorKind::Unsupported, "this is not a GPU core dump");
    let mut stream = Stream::open(span).ok_or_else(not_a_dump)?;
    let mut start = Vec::new();
    while start.len() < bounds.in_memory && !stream.is_over {
        let filled = start.len();
        start.resize(filled + CHUNK, 0);
        let count = stream.fill(&mut start[filled..]);
        start.truncate(filled + count);
        if !is_dump(&start) {
            return Err(stream.problem.unwrap_or_else(not_a_dump));
        }
    }
    if stream.is_over {
        let (span, problem) = (Span::of_bytes(start), stream.problem);
        return Ok(Unpacked { span, problem, lacks_large_memory: false });
    }

    let mut copy = SparseCopy::new(bounds)?;
    copy.write(0, &start)?;
    let directory = Directory::read(&Span::of_bytes(start))?;
    let headers_size = directory.count.unwrap_or(limits::DUMP_SECTIONS) * HEADER_SIZE;
    let headers = directory.offset..directory.offset.saturating_add(headers_size);
    let mut is_whole = true;
    copy.take(&mut stream, |chunk, written| {
        let is_kept = written < bounds.on_disk_whole || overlap(&chunk, &headers);
        is_whole &= is_kept;
        is_kept
    })?;
    let span_of_copy = copy.span(stream.position)?;
    let mut unpacked =
        Unpacked { span: span_of_copy, problem: stream.problem, lacks_large_memory: false };
    if !is_whole {
        let mut large = Index::read(&unpacked, |kind| kind == Kind::Memory)?.memory;
        large.retain(|(_, extent)| extent.size > LARGE_MEMORY);
        large.sort_unstable_by_key(|(_, extent)| extent.offset);
        copy = SparseCopy::new(bounds)?;
        copy.take(&mut Stream::open(span).ok_or_else(not_a_dump)?, |chunk, _| {
            let after = large.partition_point(|(_, extent)| extent.offset <= chunk.start);
            large[..after].last().is_none_or(|(_, extent)| chunk.end - extent.offset > extent.size)
        })?;
        unpacked.span = copy.span(unpacked.span.len())?;
        unpacked.lacks_large_memory = true;
    }
    Ok(unpacked)
}

fn overlap(a: &Range<u64>, b: &Range<u64>) -> bool {
    a.start < b.end && b.start < a.end
}

/// A decompressor that ends at the first error, so that what came before it can be used.
struct Stream {
    decoder: Box<dyn Read>,
    position: u64,
    is_over: bool,
    problem: Option<Error>,
}

impl Stream {
    fn open(span: &Span) -> Option<Self> {
        let packed = BufReader::with_capacity(CHUNK, span.reader());
        let decoder: Box<dyn Read> = match span.array(0).ok()? {
            [0x1f, 0x8b, _, _] => Box::new(flate2::bufread::MultiGzDecoder::new(packed)),
            // The second is a skippable frame, with which pzstd starts.
            [0x28, 0xb5, 0x2f, 0xfd] | [0x50..=0x5f, 0x2a, 0x4d, 0x18] => {
                let mut decoder = zstd::Decoder::with_buffer(packed).ok()?;
                decoder.window_log_max(31).ok()?;
                Box::new(decoder)
            }
            _ => return None,
        };
        Some(Self { decoder, position: 0, is_over: false, problem: None })
    }

    fn fill(&mut self, buffer: &mut [u8]) -> usize {
        let mut filled = 0;
        while filled < buffer.len() && !self.is_over {
            match self.decoder.read(&mut buffer[filled..]) {
                Ok(0) => self.is_over = true,
                Ok(count) => filled += count,
                Err(cause) => {
                    let at = self.position + filled as u64;
                    let message =
                        format!("the compressed data breaks off after {at} bytes: {cause}");
                    (self.is_over, self.problem) = (true, Some(Error::damaged(message)));
                }
            }
        }
        self.position += filled as u64;
        filled
    }
}

struct SparseCopy {
    file: File,
    written: u64,
    bounds: Bounds,
}

impl SparseCopy {
    fn new(bounds: Bounds) -> Result<Self> {
        Ok(Self { file: tempfile::tempfile().map_err(no_room)?, written: 0, bounds })
    }

    fn write(&mut self, at: u64, bytes: &[u8]) -> Result<()> {
        self.written += bytes.len() as u64;
        limits::check("the unpacked dump's size in bytes", self.written, self.bounds.on_disk)?;
        self.file.write_all_at(bytes, at).map_err(no_room)
    }

    /// Copies the rest of `stream`. `is_kept` gets each chunk's range and the bytes written so far.
    fn take(
        &mut self,
        stream: &mut Stream,
        mut is_kept: impl FnMut(Range<u64>, u64) -> bool,
    ) -> Result<()> {
        let (mut buffer, zeros) = (vec![0; CHUNK], vec![0; CHUNK]);
        while !stream.is_over {
            let at = stream.position;
            let count = stream.fill(&mut buffer);
            limits::check("the dump's length in bytes", stream.position, self.bounds.length)?;
            if buffer[..count] != zeros[..count] && is_kept(at..stream.position, self.written) {
                self.write(at, &buffer[..count])?;
            }
        }
        Ok(())
    }

    fn span(&self, size: u64) -> Result<Span> {
        self.file
            .set_len(size)
            .and_then(|()| Span::of_file(self.file.try_clone()?))
            .map_err(no_room)
    }
}

fn no_room(cause: io::Error) -> Error {
    let folder = std::env::temp_dir();
    Error::io(format_args!("unpacking the dump under {} (TMPDIR)", folder.display()), &cause)
}

#[cfg(test)]
mod tests {
    use pcmap_testkit::dump as synthetic;

    use super::*;
    use crate::formats::dump::tables;

    const NO_MEMORY: Bounds = Bounds { in_memory: CHUNK, ..BOUNDS };

    fn packed(headers_first: bool, large_memory_of: u8) -> Span {
        let device = synthetic::Device::new(Vec::new(), Vec::new());
        let dump = synthetic::Dump { headers_first, ..synthetic::Dump::of_devices(vec![device]) }
            .with_memory(1 << 32, &vec![large_memory_of; LARGE_MEMORY as usize + 8])
            .with_memory(0x1000, &[9; 4]);
        Span::of_bytes(zstd::encode_all(&dump.bytes()[..], 1).unwrap())
    }

    #[test]
    fn a_dump_too_large_for_the_disk_loses_only_its_large_memory() {
        for headers_first in [false, true] {
            for (on_disk_whole, large) in [(u64::MAX, Some([7])), (1 << 20, None)] {
                let bounds = Bounds { on_disk_whole, ..NO_MEMORY };
                let unpacked = unpack_within(&packed(headers_first, 7), bounds).unwrap();
                let read = tables::read(&unpacked).unwrap();
                assert_eq!((read.global(1 << 32), read.global(0x1003)), (large, Some([9])));
                assert_eq!((read.sms.len(), read.problems.len()), (2, 0));
            }
        }
    }

    #[test]
    fn zeros_count_towards_the_length_and_not_the_disk() {
        let refusal = |byte, bounds| {
            unpack_within(&packed(false, byte), bounds).err().map(|error| error.to_string())
        };
        let small_disk = Bounds { on_disk: 1 << 20, ..NO_MEMORY };
        assert_eq!(refusal(0, small_disk), None);
        assert!(refusal(7, small_disk).unwrap().contains("size in bytes is 1114112, past"));
        let short = Bounds { length: 1 << 20, ..NO_MEMORY };
        assert!(refusal(0, short).unwrap().contains("length in bytes is 1114112, past"));
    }
}
