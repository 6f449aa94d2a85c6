//! A range of a file or buffer, read on demand.
//!
//! Files are read with `pread` and not mapped. A mapped file that is truncated kills its reader,
//! and the kernel's read-ahead around each touched header counts against our memory.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::os::unix::fs::{FileExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::thread;

use bytes::Bytes;
use memmap2::{Advice, MmapMut};

use crate::io::stamp::FileStamp;
use crate::io::threads::joined;
use crate::{Error, ErrorKind, Result, limits};

#[derive(Clone, Debug)]
enum Backing {
    File(Arc<File>),
    /// Opened for each read, since a folder has more files than a process may hold open.
    Path(Arc<(PathBuf, FileStamp)>),
    Memory(Bytes),
    ReadAhead(Arc<ReadAhead>),
}

/// A file, and a copy of the bytes at `start` in it.
#[derive(Debug)]
struct ReadAhead {
    file: Backing,
    start: u64,
    bytes: Bytes,
}

/// A range of bytes. Cloning and slicing read nothing.
#[derive(Clone, Debug)]
pub struct Span {
    backing: Backing,
    start: u64,
    len: u64,
}

/// Opens `path` if it is a regular file. A FIFO or device is refused without waiting on it.
pub fn open_regular_file(path: &Path) -> Result<File> {
    let failed = |cause: io::Error| Error::io(path.display(), &cause);
    let not_regular =
        || Error::new(ErrorKind::Unsupported, format!("{} is not a regular file", path.display()));
    // Checked first because opening a device can itself have effects, and again against a swap.
    if !path.metadata().map_err(failed)?.is_file() {
        return Err(not_regular());
    }
    let file = File::options()
        .read(true)
        .custom_flags(rustix::fs::OFlags::NONBLOCK.bits().cast_signed())
        .open(path)
        .map_err(failed)?;
    if !file.metadata().map_err(failed)?.is_file() {
        return Err(not_regular());
    }
    Ok(file)
}

impl Span {
    /// The whole of a regular file.
    pub fn open(path: &Path) -> Result<Self> {
        Self::of_file(open_regular_file(path)?).map_err(|cause| Error::io(path.display(), &cause))
    }

    pub fn of_file(file: File) -> io::Result<Self> {
        let len = file.metadata()?.len();
        Ok(Self { backing: Backing::File(Arc::new(file)), start: 0, len })
    }

    /// The whole of a file that must stay as `stamp` says.
    pub fn of_path(path: &Path, stamp: FileStamp) -> Self {
        let backing = Backing::Path(Arc::new((path.to_owned(), stamp)));
        Self { backing, start: 0, len: stamp.size() }
    }

    pub fn of_bytes(bytes: impl Into<Bytes>) -> Self {
        let bytes = bytes.into();
        Self { start: 0, len: bytes.len() as u64, backing: Backing::Memory(bytes) }
    }

    /// Where this range begins in the whole file, for messages.
    pub fn start(&self) -> u64 {
        self.start
    }

    pub fn len(&self) -> u64 {
        self.len
    }

    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    /// A part of this range, which must lie inside it.
    pub fn slice(&self, at: u64, len: u64) -> Result<Self> {
        self.check(at, len).map(|()| self.clamped(at, len))
    }

    #[inline]
    fn check(&self, at: u64, len: u64) -> Result<()> {
        if at.checked_add(len).is_none_or(|end| end > self.len) {
            return Err(Error::damaged(format!(
                "truncated: {len} bytes are needed at offset {:#x}, and only {} are there",
                self.start.saturating_add(at),
                self.len.saturating_sub(at),
            )));
        }
        Ok(())
    }

    /// As much of a part as lies inside this range.
    pub fn clamped(&self, at: u64, len: u64) -> Self {
        let at = at.min(self.len);
        Self { backing: self.backing.clone(), start: self.start + at, len: len.min(self.len - at) }
    }

    /// Reads the first `len` bytes now, so that the fields of a header cost one system call.
    pub fn read_ahead(self, len: u64) -> Self {
        let this = self.without_read_ahead();
        let Ok(bytes) = this.clamped(0, len).bytes() else { return this };
        let ahead = ReadAhead { file: this.backing, start: this.start, bytes };
        Self { backing: Backing::ReadAhead(Arc::new(ahead)), ..this }
    }

    /// Whether its first `len` bytes have been read ahead.
    pub fn has_read_ahead(&self, len: u64) -> bool {
        let Backing::ReadAhead(ahead) = &self.backing else { return false };
        self.start + len.min(self.len) <= ahead.start + ahead.bytes.len() as u64
    }

    /// For a span that is kept, which should not hold on to the copy.
    pub fn without_read_ahead(self) -> Self {
        match &self.backing {
            Backing::ReadAhead(ahead) => Self { backing: ahead.file.clone(), ..self },
            _ => self,
        }
    }

    /// Fills `buffer` from `at`.
    pub fn read_into(&self, at: u64, buffer: &mut [u8]) -> Result<()> {
        self.check(at, buffer.len() as u64)?;
        let start = self.start + at;
        match &self.backing {
            Backing::Memory(bytes) => {
                buffer.copy_from_slice(&bytes[start as usize..][..buffer.len()]);
                Ok(())
            }
            Backing::ReadAhead(ahead) => {
                let rest = ahead.bytes.get((start - ahead.start) as usize..);
                match rest.and_then(|rest| rest.get(..buffer.len())) {
                    Some(bytes) => buffer.copy_from_slice(bytes),
                    None => self.clone().without_read_ahead().read_into(at, buffer)?,
                }
                Ok(())
            }
            Backing::Path(named) => {
                let (path, stamp) = &**named;
                let file = open_regular_file(path)?;
                if file.metadata().ok().as_ref().map(FileStamp::of) != Some(*stamp) {
                    return Err(Error::damaged("the file changed while it was being read"));
                }
                Self { backing: Backing::File(Arc::new(file)), ..*self }.read_into(at, buffer)
            }
            Backing::File(file) => file.read_exact_at(buffer, start).map_err(|cause| {
                if cause.kind() == io::ErrorKind::UnexpectedEof {
                    Error::damaged("the file shrank while it was being read")
                } else {
                    Error::io(format_args!("reading at offset {start:#x}"), &cause)
                }
            }),
        }
    }

    /// As [`Span::read_into`], with a large buffer shared among threads: one alone can't copy and
    /// fault in pages as fast as memory takes them.
    pub fn read_in_parallel(&self, at: u64, buffer: &mut [u8]) -> Result<()> {
        const WORTH_A_THREAD: usize = 8 << 20;
        if buffer.len() < 2 * WORTH_A_THREAD {
            return self.read_into(at, buffer);
        }
        self.check(at, buffer.len() as u64)?;
        let share = buffer.len().div_ceil(rayon::current_num_threads()).max(WORTH_A_THREAD);
        // Not on the pool, whose threads may be waiting for these very bytes.
        thread::scope(|scope| {
            let parts = (at..).step_by(share).zip(buffer.chunks_mut(share));
            let reads: Vec<_> =
                parts.map(|(at, part)| scope.spawn(move || self.read_into(at, part))).collect();
            reads.into_iter().try_for_each(joined)
        })
    }

    pub fn array<const N: usize>(&self, at: u64) -> Result<[u8; N]> {
        let mut array = [0; N];
        self.read_into(at, &mut array)?;
        Ok(array)
    }

    /// All of this range, in memory.
    pub fn bytes(&self) -> Result<Bytes> {
        if let Backing::Memory(bytes) = &self.backing {
            return Ok(bytes.slice(self.start as usize..(self.start + self.len) as usize));
        }
        filled(self.len, |buffer| self.read_into(0, buffer))
    }

    pub fn reader(&self) -> SpanReader {
        SpanReader { span: self.clone(), position: 0 }
    }
}

/// A buffer whose pages cost nothing until written. Fails where a plain allocation would abort.
pub fn zeroed(len: u64) -> Result<Vec<u8>> {
    limits::check("the size in bytes", len, limits::IMAGE_SIZE)?;
    bytemuck::allocation::try_zeroed_vec(len as usize).map_err(|()| no_memory(len))
}

/// A buffer that `fill` writes all of. A large one gets huge pages, since faulting in small ones
/// takes as long as unpacking into them.
pub fn filled(len: u64, fill: impl FnOnce(&mut [u8]) -> Result<()>) -> Result<Bytes> {
    const HUGE_PAGE: u64 = 2 << 20;
    if len < HUGE_PAGE {
        let mut buffer = zeroed(len)?;
        return fill(&mut buffer).map(|()| buffer.into());
    }
    limits::check("the size in bytes", len, limits::IMAGE_SIZE)?;
    let mut pages = MmapMut::map_anon(len as usize).map_err(|_| no_memory(len))?;
    // A kernel that has none refuses, and that only costs time.
    drop(pages.advise(Advice::HugePage));
    fill(&mut pages).map(|()| Bytes::from_owner(pages))
}

fn no_memory(len: u64) -> Error {
    Error::new(ErrorKind::Limit, format!("there is not enough memory for {len} bytes"))
}

/// A [`Span`] as a stream.
#[derive(Debug)]
pub struct SpanReader {
    span: Span,
    position: u64,
}

impl Read for SpanReader {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let part = self.span.clamped(self.position, buffer.len() as u64);
        let count = part.len as usize;
        part.read_into(0, &mut buffer[..count]).map_err(io::Error::other)?;
        self.position += part.len;
        Ok(count)
    }
}

impl Seek for SpanReader {
    fn seek(&mut self, to: SeekFrom) -> io::Result<u64> {
        self.position = match to {
            SeekFrom::Start(position) => Some(position),
            SeekFrom::End(delta) => self.span.len.checked_add_signed(delta),
            SeekFrom::Current(delta) => self.position.checked_add_signed(delta),
        }
        .ok_or(io::ErrorKind::InvalidInput)?;
        Ok(self.position)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn threads_fill_each_part_of_a_large_buffer() {
        let bytes = b"a period of 23 letters.".repeat(1 << 20);
        let (span, mut buffer) = (Span::of_bytes(bytes.clone()), vec![0; bytes.len() - 5]);
        span.read_in_parallel(5, &mut buffer).unwrap();
        assert!(buffer == bytes[5..] && span.read_in_parallel(6, &mut buffer).is_err());
    }
}
