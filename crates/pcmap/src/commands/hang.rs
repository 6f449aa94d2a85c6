//! `pcmap hang`: who is stuck where, and why?

use std::io::Read;
use std::path::{Path, PathBuf};

use anyhow::{Context, bail, ensure};
use pcmap_core::VirtualPc;
use pcmap_core::internal::{limits, open_regular_file};
use pcmap_hang::Analyzer;
use pcmap_hang::inputs::{Inputs, Loaded};
use pcmap_hang::ranks::{Packer, Rank, Report, Summaries, labels};

use crate::args::{NarrowArgs, OutputArgs, ResolverArgs, parse_address};
use crate::output::{Output, Status, complain};
use crate::render::plural;
use crate::render::wording::HANG_FLAGS;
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
/// Failures that get a line each on stderr. JSON holds them all.
const MOST_FAILURES: usize = 20;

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
    let analyzer = analyzer(args)?;
    let packer = Packer::default();
    let (mut summaries, mut has_failed) = read(inputs, &args.snapshots, &analyzer, &packer)?;
    if let Some(label) = &args.label {
        let count = summaries.snapshots.len();
        ensure!(count == 1, "--label names one snapshot, and there are {count}");
        let mut summary = summaries.snapshots[0].summary();
        summary.relabel(label);
        summaries.snapshots[0] = packer.pack(&summary)?;
    }
    if !args.since.is_empty() {
        let (earlier, has_also_failed) =
            read(earlier, &args.since, &analyzer, &packer).context("--since")?;
        compare(&mut summaries, earlier, &packer)?;
        has_failed |= has_also_failed;
    }
    summaries.expected = args.expect.or(summaries.expected);
    let report = summaries.report(&HANG_FLAGS);
    warn_of_shared_labels(&report);

    // First, since a closed pipe ends the command.
    if let Some(path) = &args.html
        && let Err(cause) = std::fs::write(path, render::html::page(&report))
    {
        complain(format_args!("--html {}: {cause}", path.display()));
        has_failed = true;
    }
    let mut output = Output::new(&args.output);
    output.screen.names_files = args.resolver.with.iter().any(|path| path.is_dir());
    if output.is_json {
        output.json_with(|out| report.write_json(out))?;
    } else {
        output.text(&render::ranks::report(&report, output.screen))?;
    }
    output.flush()?;
    let is_answered = report.snapshots.iter().any(Rank::is_answer);
    let status = report.snapshots.iter().map(|rank| Status::of(is_answered, rank.failures())).max();
    Ok(if has_failed { Status::Failed } else { status.unwrap_or(Status::NoMatch) })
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

fn analyzer(args: &Args) -> anyhow::Result<Analyzer> {
    let mut query = args.narrow.query();
    let default = if args.html.is_some() { PAGE_CONTEXT } else { SUMMARY_CONTEXT };
    (query.base, query.context) = (args.base, args.context.unwrap_or(default));
    let analyzer = Analyzer::new(args.resolver.options()?, query).with_flags(HANG_FLAGS);
    Ok(if args.context.is_some() || args.html.is_some() { analyzer } else { analyzer.trimming() })
}

/// All that could be read, and whether anything could not. That is told on stderr.
fn read(
    inputs: Inputs,
    named: &[PathBuf],
    analyzer: &Analyzer,
    packer: &Packer,
) -> anyhow::Result<(Summaries, bool)> {
    let count_one = crate::progress::bar(inputs.count() > 1, "reading snapshots", inputs.count());
    let Loaded { summaries, failures, skipped } = inputs.read(analyzer, packer, &count_one)?;
    drop(count_one);
    let listed = |paths: &[PathBuf]| {
        labels::abridged(&Vec::from_iter(paths.iter().map(|path| path.display().to_string())))
    };
    if !skipped.is_empty() {
        let count = plural(skipped.len(), "file");
        complain(format_args!("skipped {count} with no snapshot: {}", listed(&skipped)));
    }
    if let ([], [only]) = (&summaries.snapshots[..], &failures[..]) {
        return Err(only.clone().into());
    }
    failures.iter().take(MOST_FAILURES).for_each(complain);
    if let Some(more @ 1..) = failures.len().checked_sub(MOST_FAILURES) {
        complain(format_args!("and {} could not be read", plural(more, "more file")));
    }
    ensure!(!summaries.snapshots.is_empty(), "no snapshot was found in {}", listed(named));
    Ok((summaries, !failures.is_empty()))
}

fn compare(later: &mut Summaries, earlier: Summaries, packer: &Packer) -> anyhow::Result<()> {
    let unpaired = later.compare_with(earlier, packer)?;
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

fn warn_of_shared_labels(report: &Report) {
    let labels = report.shared_labels();
    if !labels.is_empty() {
        complain(format_args!(
            "different snapshots share a label, and each counts as a rank: {}\n\
             Give each its own with --label, or use --since if they are of one process.",
            labels::abridged(&labels)
        ));
    }
}
