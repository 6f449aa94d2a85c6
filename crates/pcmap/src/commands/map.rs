//! `pcmap map`: where is this PC?

use std::io::{self, IsTerminal};
use std::path::{Path, PathBuf};

use pcmap_core::internal::text::{LineReader, utf8_reader};
use pcmap_core::internal::{AnswerExt, NoteCode, NoteKind, Told, limits};
use pcmap_core::{Answer, Binary, Error, ErrorKind, Note, Query, Resolver, VirtualPc};

use super::command_like;
use crate::args::{NarrowArgs, OutputArgs, ResolverArgs, parse_address};
use crate::output::{Output, Status, complain};
use crate::{interrupt, render};

const EXAMPLES: &str = "\
Examples:
  pcmap ./solver 0x1f0 --kernel relax --arch sm_90    hex, as cuobjdump prints it
  pcmap ./solver '<_Z5relaxPfPKfi+496>'               decimal, as cuda-gdb prints it
  pcmap core.nvcudmp 0x7f3a5d2b01e0                   an address in a core dump
  pcmap ./solver spin.cu:12                           which instructions come from this line?
  pcmap ./solver relax+0x1f0 --with build-lineinfo/   a build without -lineinfo
  pcmap ./solver --json < pcs.txt                     one PC a line";

/// Instructions on each side of the PC in text, unless `--context` says otherwise.
pub const USUAL_CONTEXT: usize = 3;

#[derive(Debug, clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// An executable, library, object, archive, fatbin, cubin, SASS listing, GPU core dump or folder
    binary: PathBuf,
    /// 0x1f0, /*01f0*/, kernel+0x1f0, <kernel+496>, an address, or file.cu:42. With none, one a
    /// line from stdin
    #[arg(value_name = "PC")]
    pcs: Vec<String>,
    /// Where the kernel was loaded, to place an absolute address
    #[arg(long, value_name = "ADDR", value_parser = parse_address)]
    base: Option<VirtualPc>,
    /// Instructions to show on each side [default: 3 in text, 0 in JSON]
    #[arg(long, short = 'C', value_name = "N")]
    context: Option<usize>,
    #[command(flatten)]
    narrow: NarrowArgs,
    #[command(flatten)]
    resolver: ResolverArgs,
    #[command(flatten)]
    output: OutputArgs,
}

struct Session {
    binary: Binary,
    resolver: Resolver,
    query: Query,
    output: Output,
    /// With several PCs, each gets something on stdout, so that answers can be paired with them.
    has_several: bool,
    asked: usize,
    told: Told,
    status: Status,
}

pub fn run(args: &Args) -> anyhow::Result<Status> {
    interrupt::clean_up_on_signals();
    let mut query = args.narrow.query();
    query.base = args.base;
    query.context = args.context.unwrap_or(if args.output.json { 0 } else { USUAL_CONTEXT });
    query.limit = (!args.output.json).then_some(render::MOST_ROWS);
    let mut session = Session {
        binary: open(&args.binary)?,
        resolver: Resolver::new(args.resolver.options()?),
        query,
        output: Output::new(&args.output),
        has_several: args.pcs.len() != 1,
        asked: 0,
        told: Told::default(),
        status: Status::Answered,
    };
    session.output.screen.names_files = args.binary.is_dir();
    if args.pcs.is_empty() {
        session.answer_stdin()?;
    }
    for pc in &args.pcs {
        session.answer(pc)?;
        session.output.flush()?;
    }
    if session.asked == 0 {
        anyhow::bail!(
            "no PC was given, as an argument or on stdin; try `pcmap {} 0x1f0`",
            args.binary.display()
        );
    }
    // The process is about to end, which frees a library's thousands of names at once.
    std::mem::forget(session.binary);
    Ok(session.status)
}

/// Since `map` may be left out, a mistyped command arrives here as a file.
fn open(path: &Path) -> anyhow::Result<Binary> {
    Binary::open(path).map_err(|error| {
        match path.to_str().filter(|_| !path.exists()).and_then(command_like) {
            Some(command) => anyhow::anyhow!("{error}. Did you mean `pcmap {command}`?"),
            None => error.into(),
        }
    })
}

impl Session {
    fn answer_stdin(&mut self) -> anyhow::Result<()> {
        if io::stdin().is_terminal() {
            complain("reading one PC a line; Ctrl-D ends");
        }
        let mut input = LineReader::new(utf8_reader(io::stdin().lock()));
        while let Some(line) = input.next().transpose()? {
            if !line.text.trim().is_empty() {
                self.answer(&line.text)?;
            }
            // Whoever writes the next PC may be waiting for this answer.
            if !input.has_line_ready() {
                self.output.flush()?;
            }
        }
        Ok(self.output.flush()?)
    }

    fn answer(&mut self, pc: &str) -> anyhow::Result<()> {
        self.asked += 1;
        let is_too_long = pc.trim().len() as u64 > limits::NAME_LENGTH;
        let is_bad = |error: &Error| error.kind() == ErrorKind::InvalidQuery || is_too_long;
        let mut answer = match self.resolver.map(&self.binary, pc, &self.query) {
            Ok(answer) => answer,
            // One bad line must not lose the answers to the rest.
            Err(error) if self.has_several && is_bad(&error) => {
                self.status = Status::Failed;
                Answer::without_matches(pc, NoteKind::InvalidQuery.note(error))
            }
            Err(error) => return Err(error.into()),
        };
        lift_failed_rebuilds(&mut answer, self.output.is_json);
        self.status = self.status.max(Status::of(!answer.matches.is_empty(), &answer.notes));
        if self.output.is_json {
            self.output.json(&answer)?;
        } else if !answer.matches.is_empty() || self.has_several {
            for location in &mut answer.matches {
                location.notes.retain(|note| !self.told.repeats(note));
            }
            let gap = if self.asked > 1 { "\n" } else { "" };
            let text = render::answer(&answer, self.output.screen);
            self.output.text(&format!("{gap}{text}"))?;
        }
        Ok(self.output.warn(&answer.notes)?)
    }
}

/// Moves a failed rebuild's note from the matches to the answer, whose notes go to stderr once.
/// JSON keeps it with each match too.
fn lift_failed_rebuilds(answer: &mut Answer, is_json: bool) {
    let is_failure = |note: &Note| NoteKind::of(note) == NoteKind::RebuildFailed;
    for location in &mut answer.matches {
        for note in location.notes.iter().filter(|note| is_failure(note)) {
            if !answer.notes.contains(note) {
                answer.notes.push(note.clone());
            }
        }
        location.notes.retain(|note| is_json || !is_failure(note));
    }
}
