//! Finds the GPU PCs in a stream of text, and says where each is.
//!
//! Bytes are cut into lines here, [`forms`] reads a line, [`wrapping`] joins wrapped ones, and
//! [`questions`] holds each PC until the lines after it have had their say. All input is passed on
//! unchanged, and at once unless a PC above it is still waiting.

mod address;
mod finding;
mod forms;
mod gdb_forms;
mod process;
mod questions;
mod report;
mod sanitizer_forms;
mod search;
mod sighting;
mod symbols;
mod tracer_forms;
mod window;
mod wrapping;

use std::collections::BTreeMap;
use std::io;

pub use finding::Finding;

use self::questions::Questions;
use self::symbols::Symbols;
use self::wrapping::Joiner;
use pcmap_core::internal::limits::{LINE_LENGTH, LOOKAHEAD_BYTES};
use pcmap_core::internal::{Encoding, clean, has_inner_cr};
use pcmap_core::{Binary, Note, Query, Resolver};

/// Starts every added line. A line that has it is never read, so annotating twice finds no more.
pub const MARK: &str = "pcmap> ";

/// A sanitizer's `--prefix` takes the cue from a line, so the lines after any form are all read.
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
    encoding: Encoding,
    newline: &'static str,
    /// The input has ended here, with no newline.
    is_unterminated: bool,
}

impl Layout {
    pub fn encode(self, line: &str) -> Vec<u8> {
        let parts = if self.is_unterminated { [self.newline, line] } else { [line, self.newline] };
        self.encoding.encode(&parts.concat())
    }
}

#[derive(Debug)]
pub struct Annotator<'a> {
    questions: Questions<'a>,
    joiner: Joiner,
    encoding: Option<Encoding>,
    /// Of the last whole line.
    newline: &'static str,
    /// Of the lines that a finding may yet follow, by where each ends.
    newlines: BTreeMap<u64, &'static str>,
    /// The line that has begun. Of an endless one, such as a progress bar, only the end.
    partial: Vec<u8>,
    lines: u64,
    /// Of the line that was read last.
    has_inner_cr: bool,
    /// The first line is always read, since it may be all of a log whose lines end in CR.
    reads_all_until: u64,
    /// Input that a finding may yet have to go before.
    held: Vec<u8>,
    received: u64,
}

impl<'a> Annotator<'a> {
    /// `query` narrows every look-up. Its kernel stands for the name where a line gives none.
    pub fn new(resolver: &'a Resolver, binaries: &'a [Binary], query: Query) -> Self {
        Self {
            questions: Questions::new(Symbols::new(resolver, binaries, query)),
            joiner: Joiner::default(),
            encoding: None,
            newline: "\n",
            newlines: BTreeMap::new(),
            partial: Vec::new(),
            lines: 0,
            has_inner_cr: false,
            reads_all_until: 1,
            held: Vec::new(),
            received: 0,
        }
    }

    /// The byte of the input after the first PC that waits for later lines, until [`Self::settle`].
    pub fn waits_at(&self) -> Option<u64> {
        self.questions.waits_at().into_iter().chain(self.joiner.waits_at()).min()
    }

    /// Takes the next bytes. Within the limits, where they are cut changes nothing in the output.
    pub fn feed(&mut self, mut bytes: &[u8], sink: &mut dyn Sink) -> io::Result<()> {
        while !bytes.is_empty() {
            let skippable = if self.partial.is_empty() { self.without_cues(bytes) } else { 0 };
            let (skipped, rest) = bytes.split_at(skippable);
            self.lines += memchr::memchr_iter(b'\n', skipped).count() as u64;
            self.newline = newline_of(skipped).unwrap_or(self.newline);
            let (piece, rest) = rest.split_at(self.rest_of_line(rest));
            self.pass(&bytes[..skipped.len() + piece.len()], sink)?;
            bytes = rest;
            self.partial.extend(piece);
            self.encoding = self.encoding.or_else(|| Encoding::of(&self.partial));
            if self.has_whole_line() {
                self.read_line();
            } else if self.partial.len() as u64 > LINE_LENGTH {
                self.partial.drain(..(self.partial.len() - LINE_LENGTH as usize / 2) & !1);
            }
            if self.joiner.waits_at().is_none() {
                self.questions.expire(self.lines + 1);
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
        let unterminated = self.partial.clone();
        if !unterminated.is_empty() {
            self.read_line();
        }
        self.partial = unterminated;
        self.settle(sink)?;
        if self.lines == 1 && self.has_inner_cr {
            let text = r"The input's lines end in CR alone, so it was read as one line. Pass it through `tr '\r' '\n'` first.";
            sink.damage(&Note::new("cr_line_ends", text))?;
        }
        Ok(())
    }

    fn give_up_waiting(&mut self) {
        if let Some((process, seen)) = self.joiner.close() {
            self.questions.add(process, seen);
        }
        self.questions.answer_all();
    }

    /// The length of the whole lines at the start of `bytes` that need not be read.
    fn without_cues(&self, bytes: &[u8]) -> usize {
        let can_skip = self.encoding == Some(Encoding::Utf8)
            && self.lines >= self.reads_all_until
            && self.joiner.waits_at().is_none();
        if !can_skip {
            return 0;
        }
        let before_cue = &bytes[..forms::first_cue(bytes).unwrap_or(bytes.len())];
        memchr::memrchr(b'\n', before_cue).map_or(0, |newline| newline + 1)
    }

    fn rest_of_line(&self, bytes: &[u8]) -> usize {
        match self.encoding {
            Some(encoding)
                if encoding == Encoding::Utf8 || self.partial.len().is_multiple_of(2) =>
            {
                encoding.line_length(bytes).unwrap_or(bytes.len())
            }
            _ => bytes.len().min(1),
        }
    }

    fn has_whole_line(&self) -> bool {
        let Some(encoding) = self.encoding else { return false };
        let width = if encoding == Encoding::Utf8 { 1 } else { 2 };
        let last_unit = &self.partial[self.partial.len().saturating_sub(width)..];
        self.partial.len().is_multiple_of(width) && encoding.line_length(last_unit).is_some()
    }

    fn read_line(&mut self) {
        // A line that a block's end cut must fare as it would have in one piece.
        let is_skipped = self.without_cues(&self.partial) > 0;
        self.lines += 1;
        let text = self.encoding.unwrap_or_default().decode(&self.partial);
        self.newline = newline_of(text.as_bytes()).unwrap_or(self.newline);
        if is_skipped {
            return self.partial.clear();
        }
        self.newlines.insert(self.received, self.newline);
        self.has_inner_cr = has_inner_cr(&text);
        let cleaned = clean(&text);
        self.partial.clear();
        for (process, seen) in
            self.joiner.add(self.lines, &cleaned, self.received, &self.questions.symbols)
        {
            self.reads_all_until = self.lines + LINES_READ_AFTER_A_FORM;
            self.questions.add(process, seen);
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
        self.questions.symbols.take_damage().iter().try_for_each(|note| sink.damage(note))?;
        let limit = self.waits_at().unwrap_or(self.received);
        let start = self.received - self.held.len() as u64;
        let mut done = 0;
        while let Some(next) =
            self.questions.answered.first_entry().filter(|next| *next.key() <= limit)
        {
            let (end, finding) = next.remove_entry();
            sink.input(&self.held[done..(end - start) as usize])?;
            done = (end - start) as usize;
            let is_unterminated = end == self.received && !self.partial.is_empty();
            let encoding = self.encoding.unwrap_or_default();
            let newline = self.newlines.get(&end).unwrap_or(&self.newline);
            sink.finding(&finding, Layout { encoding, newline, is_unterminated })?;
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
    ["\r\n", "\n"].into_iter().find(|newline| lines.ends_with(newline.as_bytes()))
}
