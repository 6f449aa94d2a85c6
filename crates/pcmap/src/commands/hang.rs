//! `pcmap hang`: who is stuck where, and why?

use std::path::{Path, PathBuf};

use anyhow::Context;
use pcmap_core::container::Format;
use pcmap_core::{Binary, VirtualPc};
use pcmap_hang::Analyzer;
use pcmap_hang::report::{Finding, Group, Report, Summary};

use crate::args::{NarrowArgs, OutputArgs, ResolverArgs, parse_address};
use crate::output::{Output, Status};
use crate::{interrupt, render};

const EXAMPLES: &str = "\
Examples:
  pcmap hang core.nvcudmp                          a GPU core dump
  pcmap hang core.nvcudmp --with build-lineinfo/   of a build without -lineinfo
  pcmap hang gdb.txt --with ./solver               saved cuda-gdb output, and the binary that ran";

#[derive(Debug, clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// A GPU core dump, or saved cuda-gdb output; - is stdin
    #[arg(value_name = "SNAPSHOT", required = true)]
    snapshots: Vec<PathBuf>,
    /// Where the kernel was loaded, if a transcript doesn't tell
    #[arg(long, value_name = "ADDR", value_parser = parse_address)]
    base: Option<VirtualPc>,
    /// Instructions to give on each side of a site, in JSON
    #[arg(long, short = 'C', value_name = "N", default_value_t = 0)]
    context: usize,
    #[command(flatten)]
    narrow: NarrowArgs,
    #[command(flatten)]
    resolver: ResolverArgs,
    #[command(flatten)]
    output: OutputArgs,
}

pub fn run(args: &Args) -> anyhow::Result<Status> {
    interrupt::clean_up_on_signals();
    let mut query = args.narrow.query();
    (query.base, query.context) = (args.base, args.context);
    let mut analyzer = Analyzer::new(args.resolver.options()?, query);
    if !args.output.json {
        analyzer = analyzer.without_operands();
    }
    let mut snapshots = Vec::new();
    for path in &args.snapshots {
        snapshots.extend(read(&analyzer, path)?);
    }
    let report = report(snapshots);
    let mut output = Output::new(&args.output);
    if output.is_json {
        output.json(&report)?;
    } else {
        let text = |summary| render::snapshot::snapshot(summary, output.palette);
        output.text(&report.snapshots.iter().map(text).collect::<Vec<_>>().join("\n"))?;
    }
    output.flush()?;
    let is_answered = report.snapshots.iter().any(Summary::is_answer);
    let sites = report.snapshots.iter().flat_map(|summary| &summary.sites);
    let notes = sites.flat_map(|site| &site.location).flat_map(|location| &location.notes);
    Ok(Status::of(is_answered, &notes.cloned().collect::<Vec<_>>()))
}

/// A transcript gives one summary for each process in it.
fn read(analyzer: &Analyzer, path: &Path) -> anyhow::Result<Vec<Summary>> {
    if path == Path::new("-") {
        return analyzer.transcript(std::io::stdin().lock(), "stdin").context("stdin");
    }
    let label = path.file_stem().unwrap_or_default().to_string_lossy();
    let binary = Binary::open(path)?;
    if binary.format() == Format::Dump {
        return Ok(vec![analyzer.dump(&binary, &label)?]);
    }
    let name = || path.display().to_string();
    analyzer.transcript(std::fs::File::open(path).with_context(name)?, &label).with_context(name)
}

fn report(snapshots: Vec<Summary>) -> Report {
    let mut groups: Vec<(&str, Group)> = Vec::new();
    for summary in &snapshots {
        match groups.iter_mut().find(|(signature, _)| *signature == summary.signature) {
            Some((_, group)) => group.labels.push(summary.label.clone()),
            None => {
                groups.push((&summary.signature, Group { labels: vec![summary.label.clone()] }))
            }
        }
    }
    let mut groups: Vec<Group> = groups.into_iter().map(|(_, group)| group).collect();
    groups.sort_by_key(|group| std::cmp::Reverse(group.labels.len()));
    let mut findings: Vec<Finding> =
        snapshots.iter().flat_map(|summary| summary.findings.clone()).collect();
    findings.sort_by_key(Finding::order);
    Report { snapshots, groups, findings }
}
