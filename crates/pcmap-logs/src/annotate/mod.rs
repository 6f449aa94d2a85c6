//! Finds the GPU PCs in a stream of text, and says where each is.
//!
//! Bytes are cut into lines here, [`forms`] parses a line, `wrapping` joins wrapped ones, and `queue`
//! holds each PC while later lines may still help to place it. All input is passed on unchanged,
//! and at once unless a PC above it is still waiting.

mod address;
mod finding;
mod origin;
mod process;
mod queue;
mod report;
mod search;
mod session;
mod window;
mod wrapping;

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::io;

pub use finding::Finding;

use self::queue::Queue;
use self::wrapping::Joiner;
use crate::forms;
use crate::place::Symbols;
use crate::record::{Address, Event, Record, Role};
use pcmap_core::internal::Store;
use pcmap_core::internal::limits::{LINE_LENGTH, LOOKAHEAD_BYTES, LOOKAHEAD_LINES};
use pcmap_core::internal::text::{self, count_lines, line_length, pending_crs};
use pcmap_core::{Note, Query, Resolver};

/// A sanitizer's `=====` is the only cue in some of its lines, and the user can replace it. So this
/// many lines after a record are parsed even without a cue.
const LINES_READ_AFTER_A_FORM: u64 = 4;

/// Gets the input and the findings, each after the line that it is about.
pub trait Sink {
    fn input(&mut self, bytes: &[u8]) -> io::Result<()>;
    fn finding(&mut self, finding: &Finding, layout: Layout) -> io::Result<()>;
    /// A part of a binary or of the input could not be searched.
    fn damage(&mut self, note: &Note) -> io::Result<()>;
}

/// How to write lines so that they fit into the input.
#[derive(Clone, Copy, Debug)]
pub struct Layout {
    newline: &'static str,
    /// The input has ended here, with no newline.
    is_unterminated: bool,
}

impl Layout {
    pub fn with_newline(self, line: &str) -> String {
        if self.is_unterminated { [self.newline, line] } else { [line, self.newline] }.concat()
    }
}

#[derive(Debug)]
pub struct Annotator<'a> {
    queue: Queue<'a>,
    joiner: Joiner,
    /// How the last whole line ended.
    newline: &'static str,
    /// The same for each line that a finding may yet follow, by the byte after it.
    newlines: BTreeMap<u64, &'static str>,
    /// The line that has begun. Of an endless one, only the end.
    partial: Vec<u8>,
    /// The CRs that the input so far ends in. The next byte shows whether they end lines.
    pending_crs: usize,
    lines: u64,
    /// Up to this line, those without a cue are read too.
    reads_all_until: u64,
    /// Input that comes after a waiting PC.
    held: Vec<u8>,
    received: u64,
}

impl<'a> Annotator<'a> {
    /// `query` narrows every look-up. Its kernel stands for the name where a line gives none.
    pub fn new(resolver: &'a Resolver, store: &'a Store, query: Query) -> Self {
        Self {
            queue: Queue::new(Symbols::new(resolver, store, query)),
            joiner: Joiner::default(),
            newline: "\n",
            newlines: BTreeMap::new(),
            partial: Vec::new(),
            pending_crs: 0,
            lines: 0,
            reads_all_until: 0,
            held: Vec::new(),
            received: 0,
        }
    }

    /// The byte of the input after the first PC that waits for later lines, until [`Self::settle`].
    pub fn waits_at(&self) -> Option<u64> {
        self.queue.waits_at().into_iter().chain(self.joiner.waits_at()).min()
    }

    /// Takes the next bytes of UTF-8, valid or not. Within the limits, the output is the same
    /// however the input is cut into blocks.
    pub fn feed(&mut self, bytes: &[u8], sink: &mut dyn Sink) -> io::Result<()> {
        let bytes: Cow<'_, [u8]> = match self.pending_crs {
            0 => bytes.into(),
            count => [&b"\r\r"[..count], bytes].concat().into(),
        };
        self.pending_crs = pending_crs(&bytes);
        self.take_lines(&bytes[..bytes.len() - self.pending_crs], sink)
    }

    fn take_lines(&mut self, mut bytes: &[u8], sink: &mut dyn Sink) -> io::Result<()> {
        while !bytes.is_empty() {
            let starts_line = self.partial.is_empty();
            let (skipped, rest) =
                bytes.split_at(if starts_line { self.without_cues(bytes) } else { 0 });
            self.lines += count_lines(skipped) as u64;
            self.newline = newline_of(skipped).unwrap_or(self.newline);
            let (piece, rest) = rest.split_at(line_length(rest).unwrap_or(rest.len()));
            self.pass(&bytes[..skipped.len() + piece.len()], sink)?;
            bytes = rest;
            self.partial.extend(piece);
            if let Some(newline) = newline_of(piece) {
                self.newline = newline;
                // A line that came in several blocks is skipped if it would have been in one.
                if starts_line || self.without_cues(&self.partial) == 0 {
                    self.read_line();
                } else {
                    self.lines += 1;
                }
                self.partial.clear();
            } else if self.partial.len() as u64 > LINE_LENGTH {
                self.partial.drain(..self.partial.len() - LINE_LENGTH as usize / 2);
            }
            if self.joiner.waits_at().is_none() {
                self.queue.expire(self.lines + 1);
            }
            if self.held.len() as u64 > LOOKAHEAD_BYTES {
                self.give_up_waiting();
            }
            self.release(sink)?;
        }
        Ok(())
    }

    /// Answers all that waits, with what is known by now. More input may follow.
    pub fn settle(&mut self, sink: &mut dyn Sink) -> io::Result<()> {
        self.give_up_waiting();
        self.release(sink)
    }

    pub fn finish(mut self, sink: &mut dyn Sink) -> io::Result<()> {
        self.take_lines(&b"\r\r"[..self.pending_crs], sink)?;
        if !self.partial.is_empty() {
            self.read_line();
        }
        self.settle(sink)
    }

    fn give_up_waiting(&mut self) {
        if let Some((process, seen)) = self.joiner.close() {
            self.queue.add(process, seen);
        }
        self.queue.answer_all();
    }

    /// The length of the whole lines at the start of `bytes` that need not be read.
    fn without_cues(&self, bytes: &[u8]) -> usize {
        if self.lines < self.reads_all_until || self.joiner.waits_at().is_some() {
            return 0;
        }
        let before_cue = &bytes[..forms::first_cue(bytes).unwrap_or(bytes.len())];
        memchr::memrchr2(b'\n', b'\r', before_cue).map_or(0, |ending| ending + 1)
    }

    /// Reads `partial`, which ends where the input so far does.
    fn read_line(&mut self) {
        self.lines += 1;
        self.newlines.insert(self.received, self.newline);
        let raw = text::lossy(&self.partial);
        let cleaned = text::clean(&raw);
        for (process, seen) in
            self.joiner.add(self.lines, &cleaned, self.received, &self.queue.symbols)
        {
            // Any command may change what `$pc` and `$errorpc` hold, and commands have no cue.
            let lines = match seen.what {
                Record::Event(Event::SymbolOf(_)) => LOOKAHEAD_LINES,
                Record::Address(Address { is_surely_gpu: true, role, .. })
                    if role != Role::Other && !forms::is_drivers(&cleaned) =>
                {
                    LOOKAHEAD_LINES
                }
                _ => LINES_READ_AFTER_A_FORM,
            };
            self.reads_all_until = self.reads_all_until.max(self.lines + lines);
            self.queue.add(process, seen);
        }
    }

    fn pass(&mut self, bytes: &[u8], sink: &mut dyn Sink) -> io::Result<()> {
        self.received += bytes.len() as u64;
        if self.waits_at().is_some() {
            self.held.extend(bytes);
            return Ok(());
        }
        sink.input(bytes)
    }

    /// Passes on the input and findings up to the first line that still waits.
    fn release(&mut self, sink: &mut dyn Sink) -> io::Result<()> {
        self.queue.symbols.take_damage().iter().try_for_each(|note| sink.damage(note))?;
        let limit = self.waits_at().unwrap_or(self.received);
        let start = self.received - self.held.len() as u64;
        let mut done = 0;
        while let Some(next) = self.queue.answered.first_entry().filter(|next| *next.key() <= limit)
        {
            let (end, finding) = next.remove_entry();
            sink.input(&self.held[done..(end - start) as usize])?;
            done = (end - start) as usize;
            let is_unterminated = end == self.received && !self.partial.is_empty();
            let newline = self.newlines.get(&end).unwrap_or(&self.newline);
            sink.finding(&finding, Layout { newline, is_unterminated })?;
        }
        while let Some(passed) = self.newlines.first_entry().filter(|line| *line.key() < limit) {
            passed.remove();
        }
        let end = (limit - start) as usize;
        if end > 0 {
            sink.input(&self.held[done..end])?;
            self.held.drain(..end);
        }
        Ok(())
    }
}

fn newline_of(lines: &[u8]) -> Option<&'static str> {
    ["\r\n", "\n", "\r"].into_iter().find(|newline| lines.ends_with(newline.as_bytes()))
}
