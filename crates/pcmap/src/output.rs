//! Results go to stdout, and everything else to stderr.

use std::collections::HashSet;
use std::fmt::Display;
use std::io::{self, BufWriter, StdoutLock, Write};
use std::process::ExitCode;

use anstream::{AutoStream, ColorChoice};
use pcmap_core::Note;
use pcmap_core::internal::{NoteCode, NoteKind};
use serde::Serialize;

use crate::args::OutputArgs;
use crate::render::{Palette, printable};

/// How a command went. Of several queries, the worst counts.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Status {
    Answered = 0,
    NoMatch = 1,
    Failed = 2,
}

impl Status {
    /// With damage in the way, finding nothing does not show that nothing is there.
    pub fn of(has_results: bool, notes: &[Note]) -> Self {
        if NoteKind::RebuildFailed.is_among(notes)
            || !has_results && NoteKind::Damaged.is_among(notes)
        {
            Self::Failed
        } else if has_results {
            Self::Answered
        } else {
            Self::NoMatch
        }
    }
}

/// Whether the note tells of a broken binary or rebuild, which affects every query alike.
pub fn is_failure(note: &Note) -> bool {
    matches!(NoteKind::of(note), NoteKind::Damaged | NoteKind::RebuildFailed)
}

impl From<Status> for ExitCode {
    fn from(status: Status) -> Self {
        Self::from(status as u8)
    }
}

#[derive(Debug)]
pub struct Output {
    pub stdout: BufWriter<StdoutLock<'static>>,
    pub palette: Palette,
    pub is_json: bool,
    warned: HashSet<Note>,
    line: Vec<u8>,
}

impl Output {
    pub fn new(args: &OutputArgs) -> Self {
        let is_colored = match args.color {
            clap::ColorChoice::Auto => AutoStream::choice(&io::stdout()) != ColorChoice::Never,
            chosen => chosen == clap::ColorChoice::Always,
        };
        Self {
            stdout: BufWriter::with_capacity(64 << 10, io::stdout().lock()),
            palette: Palette::new(is_colored),
            is_json: args.json,
            warned: HashSet::new(),
            line: Vec::new(),
        }
    }

    pub fn text(&mut self, text: &str) -> io::Result<()> {
        self.stdout.write_all(text.as_bytes())
    }

    /// One line, with the schema's version added.
    pub fn json(&mut self, document: &impl Serialize) -> io::Result<()> {
        #[derive(Serialize)]
        struct Versioned<'a, T> {
            schema: u32,
            #[serde(flatten)]
            document: &'a T,
        }
        self.line.clear();
        serde_json::to_writer(&mut self.line, &Versioned { schema: 1, document })?;
        write_without_controls(&mut self.stdout, &self.line)?;
        self.stdout.write_all(b"\n")
    }

    pub fn flush(&mut self) -> io::Result<()> {
        self.stdout.flush()
    }

    /// Prints notes on stderr, after the results so far. A failure is told only once.
    pub fn warn(&mut self, notes: &[Note]) -> io::Result<()> {
        for note in notes {
            if !is_failure(note) || self.warned.insert(note.clone()) {
                self.flush()?;
                complain(&note.text);
            }
        }
        Ok(())
    }
}

/// JSON may hold DEL and the C1 controls as they are, and a terminal may obey those.
fn write_without_controls(out: &mut impl Write, json: &[u8]) -> io::Result<()> {
    if json.is_ascii() && !json.contains(&0x7f) {
        return out.write_all(json);
    }
    String::from_utf8_lossy(json).chars().try_for_each(|character| {
        if character.is_control() {
            write!(out, "\\u{:04x}", u32::from(character))
        } else {
            write!(out, "{character}")
        }
    })
}

/// One message on stderr.
pub fn complain(message: impl Display) {
    let message = message.to_string();
    let lines: Vec<_> = message.lines().map(printable).collect();
    // There is nowhere left to report that stderr is closed.
    let _ = writeln!(io::stderr(), "pcmap: {}", lines.join("\n  "));
}

pub fn is_closed_pipe(error: &anyhow::Error) -> bool {
    error.downcast_ref::<io::Error>().is_some_and(|cause| cause.kind() == io::ErrorKind::BrokenPipe)
}
