//! `pcmap hang`: who is stuck where, and why?

mod inputs;

use std::collections::HashMap;
use std::io::Read;
use std::path::{Path, PathBuf};

use anyhow::{Context, bail, ensure};
use pcmap_core::internal::{limits, open_regular_file};
use pcmap_core::{Note, VirtualPc};
use pcmap_hang::Analyzer;
use pcmap_hang::ranks::{self, Gathered, labels};
use pcmap_hang::report::{Report, Summary};

use self::inputs::Inputs;
use crate::args::{NarrowArgs, OutputArgs, ResolverArgs, parse_address};
use crate::output::{Output, Status, complain};
use crate::{interrupt, render};

const EXAMPLES: &str = "\
Examples:
  pcmap hang core.nvcudmp                          a GPU core dump
  pcmap hang core.nvcudmp --with build-lineinfo/   of a build without -lineinfo
  pcmap hang gdb.txt --with ./solver               saved cuda-gdb output, and the binary that ran
  pcmap hang dumps/ --expect 512                   which rank differs, and which is missing?
  pcmap hang core.nvcudmp --label rank3 --json     a summary, which is a SNAPSHOT too
  pcmap hang later/ --since earlier/               stuck, or only slow?
  pcmap hang dumps/ --html hang.html               one page to attach to a bug report";

/// Instructions on each side of a site: the first suspect in a summary, and any on a page.
const SUMMARY_CONTEXT: usize = 3;
const PAGE_CONTEXT: usize = 6;

#[derive(Debug, clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// A GPU core dump, saved cuda-gdb output, a summary, or a folder of them; - is text on stdin
    #[arg(value_name = "SNAPSHOT", required = true)]
    snapshots: Vec<PathBuf>,
    /// How many ranks the job has, so that absent ones are named
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u64).range(1..=limits::RANKS))]
    expect: Option<u64>,
    /// The label of a single snapshot, in place of its file's stem
    #[arg(long, value_name = "NAME", value_parser = clap::builder::NonEmptyStringValueParser::new())]
    label: Option<String>,
    /// Earlier snapshots of the same processes, paired by label, to tell stuck from slow. Repeatable
    #[arg(long, value_name = "EARLIER")]
    since: Vec<PathBuf>,
    /// Also write the report as one self-contained web page
    #[arg(long, value_name = "FILE")]
    html: Option<PathBuf>,
    /// Where the kernel was loaded, if a transcript doesn't tell
    #[arg(long, value_name = "ADDR", value_parser = parse_address)]
    base: Option<VirtualPc>,
    /// Instructions on each side of every site, in JSON and HTML [default: 3 for the first
    /// suspect; with --html, 6 for all]
    #[arg(long, short = 'C', value_name = "N")]
    context: Option<usize>,
    #[command(flatten)]
    narrow: NarrowArgs,
    #[command(flatten)]
    resolver: ResolverArgs,
    #[command(flatten)]
    output: OutputArgs,
}

pub fn run(args: &Args) -> anyhow::Result<Status> {
    interrupt::clean_up_on_signals();
    let (inputs, earlier) = (Inputs::list(&args.snapshots), Inputs::list(&args.since));
    if let Some(path) = inputs.shared_with(&earlier) {
        bail!("{} is given as both the earlier and the later snapshot", path.display());
    }
    args.html.as_deref().map(check_page_path).transpose()?;
    let reader = Reader::new(args, inputs.len())?;
    let (mut gathered, mut has_failed) = inputs.read(&reader)?;
    if let Some(label) = &args.label {
        let count = gathered.snapshots.len();
        ensure!(count == 1, "--label names one snapshot, and there are {count}");
        gathered.snapshots[0].relabel(label);
    }
    if !args.since.is_empty() {
        let (earlier, has_also_failed) = earlier.read(&reader).context("--since")?;
        compare(&mut gathered, earlier)?;
        has_failed |= has_also_failed;
    }
    gathered.expected = args.expect.or(gathered.expected);
    let report = gathered.report();
    warn_of_namesakes(&report);

    // First, since a closed pipe ends the command.
    if let Some(path) = &args.html
        && let Err(cause) = std::fs::write(path, render::html::page(&report))
    {
        complain(format_args!("--html {}: {cause}", path.display()));
        has_failed = true;
    }
    let mut output = Output::new(&args.output);
    if output.is_json {
        output.json(&report)?;
    } else {
        output.text(&render::ranks::report(&report, output.palette))?;
    }
    output.flush()?;
    let is_answered = report.snapshots.iter().any(Summary::is_answer);
    let sites = report.snapshots.iter().flat_map(|summary| &summary.sites);
    let notes = sites.flat_map(|site| &site.location).flat_map(|location| &location.notes);
    let failure = notes.filter(|note| [Note::REBUILD_FAILED, Note::DAMAGED].contains(&&*note.kind));
    let status = Status::of(is_answered, &failure.cloned().collect::<Vec<_>>());
    // Freeing ten thousand summaries one by one takes as long as printing them.
    std::mem::forget(report);
    Ok(if has_failed { Status::Failed } else { status })
}

/// `pcmap hang --html *.nvcudmp` must not cost the user a dump.
fn check_page_path(path: &Path) -> anyhow::Result<()> {
    let mut first = [b'<'];
    if let Ok(mut file) = open_regular_file(path) {
        // An empty file leaves the byte as it is.
        file.read_exact(&mut first).ok();
    }
    ensure!(first == *b"<", "--html would overwrite {}, which is no web page", path.display());
    Ok(())
}

/// Makes summaries as the flags ask.
struct Reader {
    analyzer: Analyzer,
    keeps_detail: bool,
}

impl Reader {
    fn new(args: &Args, files: usize) -> anyhow::Result<Self> {
        let mut query = args.narrow.query();
        let default = if args.html.is_some() { PAGE_CONTEXT } else { SUMMARY_CONTEXT };
        (query.base, query.context) = (args.base, args.context.unwrap_or(default));
        let mut analyzer = Analyzer::new(args.resolver.options()?, query);
        // Among several, a dump must read just as its summary would.
        if !args.output.json && args.html.is_none() && files == 1 {
            analyzer = analyzer.without_operands();
        }
        Ok(Self { analyzer, keeps_detail: args.context.is_some() || args.html.is_some() })
    }

    fn trimmed(&self, mut summary: Summary) -> Summary {
        if !self.keeps_detail {
            summary.trim();
        }
        summary
    }
}

/// Pairs snapshots by label. One on each side are a pair whatever their labels.
fn compare(later: &mut Gathered, mut earlier: Gathered) -> anyhow::Result<()> {
    later.settle();
    earlier.settle();
    if let ([later], [earlier]) = (&mut later.snapshots[..], &earlier.snapshots[..]) {
        ranks::compare_with_earlier(later, earlier);
        return Ok(());
    }
    let namesakes = earlier.snapshots.chunk_by(|a, b| a.label == b.label);
    let by_label: HashMap<&str, &[Summary]> = namesakes.map(|all| (&*all[0].label, all)).collect();
    let mut unpaired = Vec::new();
    for summary in &mut later.snapshots {
        match by_label.get(&*summary.label) {
            Some([earlier]) => ranks::compare_with_earlier(summary, earlier),
            _ => unpaired.push(summary.label.clone()),
        }
    }
    ensure!(
        unpaired.len() < later.snapshots.len(),
        "--since pairs snapshots by label, and no earlier one is labelled {}",
        labels::abridged(&unpaired)
    );
    if !unpaired.is_empty() {
        complain(format_args!("no single earlier snapshot for {}", labels::abridged(&unpaired)));
    }
    Ok(())
}

fn warn_of_namesakes(report: &Report) {
    let namesakes =
        report.snapshots.chunk_by(|a, b| a.label == b.label).filter(|all| all.len() > 1);
    let labels: Vec<String> = namesakes.map(|all| all[0].label.clone()).collect();
    if !labels.is_empty() {
        complain(format_args!(
            "different snapshots share a label, and each counts as a rank: {}\n\
             Give each its own with --label, or use --since if they are of one process.",
            labels::abridged(&labels)
        ));
    }
}
