//! Results go to stdout, and everything else to stderr.

use std::collections::HashSet;
use std::fmt::Display;
use std::io::{self, BufWriter, StdoutLock, Write};
use std::os::fd::AsFd;
use std::process::ExitCode;

use anstream::{AutoStream, ColorChoice};
use anstyle::Style;
use pcmap_core::Note;
use pcmap_core::internal::columns::columns;
use pcmap_core::internal::{NoteCode, NoteKind};
use serde::Serialize;

use crate::args::OutputArgs;
use crate::render::{PIPE_WIDTH, Screen, prose};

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

/// Rows are laid out for no less.
const NARROWEST: usize = 40;

/// The terminal's columns, or else those that `COLUMNS` gives.
fn width_of(stream: impl AsFd) -> usize {
    let of_terminal = terminal_size::terminal_size_of(stream).map(|(width, _)| width.0);
    let given = || std::env::var("COLUMNS").ok()?.parse().ok().filter(|&width| width > 0);
    of_terminal.or_else(given).map_or(PIPE_WIDTH, usize::from).max(NARROWEST)
}

#[derive(Debug)]
pub struct Output {
    pub stdout: BufWriter<StdoutLock<'static>>,
    pub screen: Screen,
    pub is_json: bool,
    warned: HashSet<Note>,
}

impl Output {
    pub fn new(args: &OutputArgs) -> Self {
        let is_colored = match args.color {
            clap::ColorChoice::Auto => AutoStream::choice(&io::stdout()) != ColorChoice::Never,
            chosen => chosen == clap::ColorChoice::Always,
        };
        let screen = if is_colored { Screen::colored() } else { Screen::default() };
        Self {
            stdout: BufWriter::with_capacity(64 << 10, io::stdout().lock()),
            screen: Screen {
                width: width_of(io::stdout()),
                has_full_names: args.full_names,
                ..screen
            },
            is_json: args.json,
            warned: HashSet::new(),
        }
    }

    pub fn text(&mut self, text: &str) -> io::Result<()> {
        self.stdout.write_all(text.as_bytes())
    }

    pub fn sentence(&mut self, text: &str) -> io::Result<()> {
        self.text(&prose::wrapped("", text, Style::new(), self.screen))
    }

    /// One line, with the schema's version added.
    pub fn json(&mut self, document: &impl Serialize) -> io::Result<()> {
        #[derive(Serialize)]
        struct Versioned<'a, T> {
            schema: u32,
            #[serde(flatten)]
            document: &'a T,
        }
        self.json_with(|out| Ok(serde_json::to_writer(out, &Versioned { schema: 1, document })?))
    }

    /// One line of any length. Each write to it must hold whole characters.
    pub fn json_with(
        &mut self,
        write: impl FnOnce(&mut JsonWriter<'_>) -> io::Result<()>,
    ) -> io::Result<()> {
        let mut out = BufWriter::new(WithoutControls(&mut self.stdout));
        write(&mut out)?;
        out.into_inner()?.0.write_all(b"\n")
    }

    pub fn flush(&mut self) -> io::Result<()> {
        self.stdout.flush()
    }

    /// Prints notes on stderr, after the results so far. A failure is told only once.
    pub fn warn(&mut self, notes: &[Note]) -> io::Result<()> {
        for note in notes {
            if !is_failure(note) || self.warned.insert(note.clone()) {
                self.flush()?;
                complain_with(&note.text, self.screen.has_full_names);
            }
        }
        Ok(())
    }
}

/// Buffered, so that the check for controls sees many tokens at once.
pub type JsonWriter<'a> = BufWriter<WithoutControls<'a>>;

/// JSON may hold DEL and the C1 controls as they are, and a terminal may obey those.
#[derive(Debug)]
pub struct WithoutControls<'a>(&'a mut BufWriter<StdoutLock<'static>>);

impl Write for WithoutControls<'_> {
    fn write(&mut self, json: &[u8]) -> io::Result<usize> {
        if json.is_ascii() && !json.contains(&0x7f) {
            return self.0.write_all(json).map(|()| json.len());
        }
        for character in String::from_utf8_lossy(json).chars() {
            if character.is_control() {
                write!(self.0, "\\u{:04x}", u32::from(character))?;
            } else {
                write!(self.0, "{character}")?;
            }
        }
        Ok(json.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        self.0.flush()
    }
}

/// One message on stderr.
pub fn complain(message: impl Display) {
    complain_with(&message.to_string(), false);
}

/// The command follows on the same line if there is room, and else stands whole on the next.
pub fn suggest(words: &str, command: &str) {
    let line = format!("{words} {command}");
    let fits = PREFIX.len() + columns(&line) <= width_of(io::stderr());
    complain(if fits { line } else { format!("{words}\n  {command}") });
}

const PREFIX: &str = "pcmap: ";

fn complain_with(message: &str, has_full_names: bool) {
    let screen = Screen { width: width_of(io::stderr()), has_full_names, ..Screen::default() };
    let lines = message.lines().flat_map(|line| prose::lines(line, screen.after(PREFIX.len())));
    // There is nowhere left to report that stderr is closed.
    let _ = writeln!(io::stderr(), "{PREFIX}{}", Vec::from_iter(lines).join("\n  "));
}

pub fn is_closed_pipe(error: &anyhow::Error) -> bool {
    error.downcast_ref::<io::Error>().is_some_and(|cause| cause.kind() == io::ErrorKind::BrokenPipe)
}
