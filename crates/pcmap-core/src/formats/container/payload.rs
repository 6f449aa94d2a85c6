//! An image's stored bytes, and the ways to unpack them.

use std::cell::RefCell;
use std::fmt;
use std::io::{self, BufReader, Read};
use std::ops::{ControlFlow, Range};

use bytes::Bytes;
use zstd::zstd_safe::{DCtx, InBuffer, OutBuffer, ResetDirective, get_error_name};

use crate::io::span::{Span, SpanReader, filled};
use crate::{Error, ErrorKind, Result, limits};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Compression {
    None,
    Lz4,
    Zstd,
    /// The scheme of toolkits before CUDA 10 or so, which nothing documents.
    Legacy,
}

#[derive(Clone, Debug)]
pub struct Payload {
    stored: Span,
    compression: Compression,
    /// Unpacked.
    size: u64,
}

thread_local! {
    // A library has thousands of frames, and a context is costly to set up.
    static ZSTD: RefCell<DCtx<'static>> = RefCell::new(DCtx::create());
}

fn undecodable(cause: impl fmt::Display) -> Error {
    Error::damaged(format!("its compressed data is damaged ({cause})"))
}

impl Payload {
    pub fn plain(stored: Span) -> Self {
        Self { size: stored.len(), stored, compression: Compression::None }
    }

    pub(super) fn packed(stored: Span, compression: Compression, size: u64) -> Self {
        Self { stored, compression, size }
    }

    pub fn start(&self) -> u64 {
        self.stored.start()
    }

    pub fn size(&self) -> u64 {
        self.size
    }

    pub fn stored(&self) -> &Span {
        &self.stored
    }

    /// The image itself, if it is not compressed.
    pub fn as_plain(&self) -> Option<&Span> {
        (self.compression == Compression::None).then_some(&self.stored)
    }

    fn check_size(&self) -> Result<()> {
        // The most that each format can expand: a run of one byte.
        let ratio = if self.compression == Compression::Zstd { 1 << 15 } else { 255 };
        if self.size > self.stored.len().saturating_mul(ratio) {
            return Err(undecodable(format_args!(
                "{} bytes cannot hold {}",
                self.stored.len(),
                self.size
            )));
        }
        limits::check("its unpacked size", self.size, limits::IMAGE_SIZE)
    }

    /// The whole image.
    pub fn bytes(&self) -> Result<Bytes> {
        self.check_size()?;
        let stored = self.stored.bytes()?;
        match self.compression {
            Compression::None => Ok(stored),
            Compression::Legacy => {
                let message = "it is compressed in an old toolkit's scheme, which pcmap cannot read; \
                               `cuobjdump -xelf all` of that toolkit extracts it";
                Err(Error::new(ErrorKind::Unsupported, message))
            }
            Compression::Lz4 => self.filled(|buffer| {
                lz4_flex::block::decompress_into(&stored, buffer).map_err(undecodable)
            }),
            Compression::Zstd => self.filled(|buffer| {
                ZSTD.with_borrow_mut(|context| context.decompress(buffer, &stored))
                    .map_err(|code| undecodable(get_error_name(code)))
            }),
        }
    }

    /// `unpack` returns how many bytes it wrote.
    fn filled(&self, unpack: impl FnOnce(&mut [u8]) -> Result<usize>) -> Result<Bytes> {
        filled(self.size, |buffer| match unpack(buffer)? {
            written if written == buffer.len() => Ok(()),
            written => {
                Err(undecodable(format_args!("{written} bytes where {} are declared", self.size)))
            }
        })
    }

    /// At least the first `len` bytes, or all that there are.
    pub fn prefix(&self, len: usize) -> Result<Bytes> {
        self.prefix_until(|prefix| prefix.len() >= len)
    }

    /// A prefix for which `is_enough` holds, or else the whole image.
    pub fn prefix_until(&self, mut is_enough: impl FnMut(&[u8]) -> bool) -> Result<Bytes> {
        self.scan(|prefix| match is_enough(prefix) {
            true => ControlFlow::Break(()),
            false => ControlFlow::Continue(0),
        })
    }

    /// Shows `visit` more and more of the image, until it breaks or has seen the end. It continues
    /// with how many bytes it is done with, which are not shown again. Returns what it saw last.
    pub fn scan(&self, mut visit: impl FnMut(&[u8]) -> ControlFlow<(), usize>) -> Result<Bytes> {
        const FIRST_STEP: u64 = 4 << 10;
        match self.compression {
            Compression::None => {
                let (mut start, mut len) = (0, FIRST_STEP);
                loop {
                    let shown = self.stored.clamped(start, len).bytes()?;
                    match visit(&shown) {
                        ControlFlow::Continue(done) if start + len < self.size => {
                            (start, len) = (start + done as u64, len * 4);
                        }
                        _ => return Ok(shown),
                    }
                }
            }
            Compression::Zstd => ZSTD.with_borrow_mut(|context| self.scan_zstd(context, visit)),
            Compression::Lz4 | Compression::Legacy => self.bytes().inspect(|all| _ = visit(all)),
        }
    }

    fn scan_zstd(
        &self,
        context: &mut DCtx<'_>,
        mut visit: impl FnMut(&[u8]) -> ControlFlow<(), usize>,
    ) -> Result<Bytes> {
        const FRAME_HEADER: usize = 16;
        let failed = |code| undecodable(get_error_name(code));
        context.reset(ResetDirective::SessionOnly).map_err(failed)?;
        let (mut shown, mut consumed, mut unpacked) = (Vec::new(), 0, 0);
        // zstd asks for one block at a time, so no more is unpacked than is looked at. An image of
        // one block is read at once.
        let is_one_block = self.size <= DCtx::out_size() as u64;
        let mut wanted = if is_one_block { DCtx::in_size() } else { FRAME_HEADER };
        loop {
            limits::check("its unpacked size", unpacked, self.size.min(limits::IMAGE_SIZE))?;
            let stored = self.stored.clamped(consumed, wanted as u64).bytes()?;
            let (mut input, before) = (InBuffer::around(&stored), shown.len());
            shown.reserve(DCtx::out_size());
            let mut output = OutBuffer::around_pos(&mut shown, before);
            wanted = context.decompress_stream(&mut output, &mut input).map_err(failed)?;
            if wanted > 0 && input.pos() == 0 && shown.len() == before {
                return Err(undecodable("the frame ends early"));
            }
            consumed += input.pos() as u64;
            unpacked += (shown.len() - before) as u64;
            match visit(&shown) {
                ControlFlow::Continue(done) if wanted > 0 => drop(shown.drain(..done)),
                _ => return Ok(shown.into()),
            }
        }
    }

    /// Access to parts of the image without holding all of it, where the format allows that.
    pub fn unpacked(&self) -> Result<Unpacked> {
        self.check_size()?;
        Ok(Unpacked(match self.compression {
            Compression::None => Access::Random(self.stored.clone()),
            Compression::Zstd => {
                Access::Forward { stored: self.stored.clone(), decoder: None, position: 0 }
            }
            Compression::Lz4 | Compression::Legacy => Access::Random(Span::of_bytes(self.bytes()?)),
        }))
    }
}

/// Reads ranges of an image. Going backwards in a zstd frame unpacks it again from the start.
pub struct Unpacked(Access);

enum Access {
    Random(Span),
    Forward {
        stored: Span,
        decoder: Option<zstd::Decoder<'static, BufReader<SpanReader>>>,
        position: u64,
    },
}

impl fmt::Debug for Unpacked {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Unpacked").finish_non_exhaustive()
    }
}

impl Unpacked {
    pub fn read_into(&mut self, at: u64, buffer: &mut [u8]) -> Result<()> {
        let (stored, slot, position) = match &mut self.0 {
            Access::Random(span) => return span.read_in_parallel(at, buffer),
            Access::Forward { stored, decoder, position } => (stored, decoder, position),
        };
        let decoder = match slot {
            Some(decoder) if *position <= at => decoder,
            _ => {
                *position = 0;
                *slot = None;
                slot.insert(
                    zstd::Decoder::new(stored.reader()).map_err(undecodable)?.single_frame(),
                )
            }
        };
        skip(decoder, *position..at)
            .and_then(|()| decoder.read_exact(buffer))
            .map_err(undecodable)?;
        *position = at + buffer.len() as u64;
        Ok(())
    }
}

fn skip(reader: &mut impl Read, range: Range<u64>) -> io::Result<()> {
    let mut left = (range.end - range.start) as usize;
    let mut discarded = vec![0; left.min(DCtx::out_size())];
    while left > 0 {
        let step = left.min(discarded.len());
        reader.read_exact(&mut discarded[..step])?;
        left -= step;
    }
    Ok(())
}
