//! `pcmap annotate`: a log, with a location under each GPU PC.

use std::cell::Cell;
use std::collections::HashSet;
use std::io::{self, IsTerminal, Read, Write};
use std::path::PathBuf;
use std::time::{Duration, Instant};

use anyhow::Context;
use pcmap_core::internal::text::utf8_reader;
use pcmap_core::internal::{BinaryExt, Format, Store, Tier};
use pcmap_core::{Binary, Note, Resolver, VirtualPc};
use pcmap_logs::annotate::{Annotator, Finding, Layout, Sink};
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::io::retry_on_intr;

use crate::args::{NarrowArgs, OutputArgs, ResolverArgs, parse_address};
use crate::interrupt;
use crate::output::{Output, Status, complain};
use crate::render::annotation::{self, Document, Tally};

const EXAMPLES: &str = "\
It reads what cuda-gdb, compute-sanitizer, the driver, profilers and disassemblers print.

Examples:
  pcmap annotate ./solver < ci.log
  compute-sanitizer ./solver 2>&1 | pcmap annotate ./solver
  tail -f train.log | pcmap annotate venv/lib/python3.12/site-packages/vllm
  pcmap annotate core.nvcudmp < session.txt         a dump places every address
  pcmap annotate ./solver --rebuild 'nvcc -O3 -arch=sm_90 solver.cu'
                                                    then paste `x/20i $pc-80` and press Ctrl-D";

/// How long output is held for a line that may complete a PC, once the input has gone quiet.
const PATIENCE: Duration = Duration::from_secs(1);
/// Small enough to stay in a core's cache.
const BLOCK: usize = 128 << 10;
const PAGE: usize = 4096;

#[derive(Debug, clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// The programs, libraries, core dumps, listings or folders that hold the log's kernels
    #[arg(required = true, value_name = "BINARY")]
    binaries: Vec<PathBuf>,
    /// Where the kernel was loaded, for a log that does not say
    #[arg(long, value_name = "ADDR", value_parser = parse_address)]
    base: Option<VirtualPc>,
    #[command(flatten)]
    narrow: NarrowArgs,
    #[command(flatten)]
    resolver: ResolverArgs,
    #[command(flatten)]
    output: OutputArgs,
}

struct Printer {
    output: Output,
    tally: Tally,
    status: Status,
    /// The warnings given so far: a kind, and for some, a kernel.
    warned: HashSet<(String, String)>,
}

pub fn run(args: &Args) -> anyhow::Result<Status> {
    interrupt::clean_up_on_signals();
    let binaries = args.binaries.iter().map(Binary::open).collect::<Result<Vec<_>, _>>()?;
    let mut options = args.resolver.options()?;
    // A dump or listing says where the code is, and the files beside it may know its lines.
    let is_copy = |binary: &&Binary| matches!(binary.format(), Format::Dump | Format::Listing);
    if binaries.iter().any(|binary| is_copy(&binary)) {
        let builds = binaries.iter().filter(|binary| !is_copy(binary));
        options.with.extend(builds.map(|binary| binary.path().to_owned()));
    }
    let resolver = Resolver::new(options);
    // A wrong file is told now, and not at the first PC, which may be hours away.
    for binary in &binaries {
        binary.show_progress();
        binary.contents(Tier::Ordinary)?;
    }
    let mut query = args.narrow.query();
    query.base = args.base;
    let mut printer = Printer {
        output: Output::new(&args.output),
        tally: Tally::default(),
        status: Status::Answered,
        warned: HashSet::new(),
    };
    printer.output.screen.names_files = args.binaries.iter().any(|path| path.is_dir());
    if io::stdin().is_terminal() {
        complain("paste the text; Ctrl-D ends");
    }
    let store = Store::of_binaries(binaries);
    let outcome = pump(Annotator::new(&resolver, &store, query), &mut printer);
    printer.output.flush()?;
    outcome?;
    complain(printer.tally.summary());
    Ok(printer.status)
}

fn pump(mut annotator: Annotator<'_>, printer: &mut Printer) -> anyhow::Result<()> {
    // On AMD processors the kernel copies several times as slowly to just past a page's start,
    // which is where a large allocation begins.
    let mut space = vec![0u8; BLOCK + PAGE];
    let start = space.as_ptr().addr().wrapping_neg() % PAGE;
    let buffer = &mut space[start..][..BLOCK];
    // The first read looks for a byte-order mark, and must not be cut short.
    let timeout = Cell::new(Duration::MAX);
    let mut input = utf8_reader(TimedStdin(&timeout));
    let mut waiting: Option<(u64, Instant)> = None;
    loop {
        let is_same_wait = |(at, _): &(u64, Instant)| Some(*at) == annotator.waits_at();
        waiting =
            waiting.filter(is_same_wait).or(annotator.waits_at().map(|at| (at, Instant::now())));
        let mut outcome = input.read(buffer);
        if is_timeout(&outcome) {
            printer.output.flush()?;
            let left = |(_, since): (u64, Instant)| PATIENCE.saturating_sub(since.elapsed());
            timeout.set(waiting.map_or(Duration::MAX, left));
            outcome = input.read(buffer);
        }
        timeout.set(Duration::ZERO);
        match outcome {
            Ok(0) => return Ok(annotator.finish(printer)?),
            Ok(count) => annotator.feed(&buffer[..count], printer)?,
            Err(_) if is_timeout(&outcome) => annotator.settle(printer)?,
            Err(cause) => {
                annotator.finish(printer)?;
                return Err(cause).context("reading stdin");
            }
        }
    }
}

fn is_timeout(outcome: &io::Result<usize>) -> bool {
    outcome.as_ref().is_err_and(|cause| cause.kind() == io::ErrorKind::TimedOut)
}

/// Fails with `TimedOut` if no input comes in that time. `Stdin` has a buffer that a poll can't see.
struct TimedStdin<'a>(&'a Cell<Duration>);

impl Read for TimedStdin<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let (stdin, timeout) = (io::stdin(), Timespec::try_from(self.0.get()).ok());
        let poll = || poll(&mut [PollFd::new(&stdin, PollFlags::IN)], timeout.as_ref());
        if retry_on_intr(poll) == Ok(0) {
            return Err(io::ErrorKind::TimedOut.into());
        }
        Ok(retry_on_intr(|| rustix::io::read(&stdin, &mut *buffer))?)
    }
}

impl Sink for Printer {
    fn input(&mut self, bytes: &[u8]) -> io::Result<()> {
        if self.output.is_json { Ok(()) } else { self.output.stdout.write_all(bytes) }
    }

    fn finding(&mut self, finding: &Finding, layout: Layout) -> io::Result<()> {
        let document = Document::of(finding);
        if self.output.is_json {
            self.output.json(&document)?;
        } else {
            for line in annotation::lines(finding, self.output.screen) {
                self.output.text(&layout.with_newline(&line))?;
            }
        }
        self.tally.add(finding);
        let has_matches = !finding.matches.is_empty();
        self.status = self.status.max(Status::of(has_matches, &document.notes));
        for (note, subject) in annotation::warnings(finding) {
            self.status = self.status.max(Status::of(true, std::slice::from_ref(&note)));
            if self.warned.len() < annotation::MOST_WARNINGS
                && self.warned.insert((note.kind.clone(), subject))
            {
                self.output.warn(std::slice::from_ref(&note))?;
            }
        }
        Ok(())
    }

    fn damage(&mut self, note: &Note) -> io::Result<()> {
        self.output.warn(std::slice::from_ref(note))
    }
}
