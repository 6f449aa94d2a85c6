//! `pcmap capture`: take a GPU core dump of a running process.

mod report;
pub mod run;
mod variables;

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, ensure};
use pcmap_capture::label::{LabelledDump, labels, own_rank};
use pcmap_capture::{Failure, Process, Target, capture_all};
use serde_json::json;

use self::report::{ReportArgs, warn_if_damaged};
use crate::args::OutputArgs;
use crate::interrupt;
use crate::output::{Output, Status, complain};
use crate::render::{capture as words, printable};

const EXAMPLES: &str = r#"Examples:
  eval "$(pcmap capture --env)"; ./solver &     start a job so that it can be captured
  pcmap capture 4711                            dump it; it lives on
  srun --jobid 123 --overlap --ntasks-per-node 1 \
    pcmap capture --matching SLURM_JOB_ID=123 --summary ranks/      every rank of a job"#;

#[derive(Debug, clap::Args)]
#[command(after_help = EXAMPLES)]
#[command(group = clap::ArgGroup::new("what").required(true).args(["pids", "matching", "env"]))]
pub struct Args {
    /// The processes that use the GPU
    #[arg(value_name = "PID")]
    pids: Vec<u32>,
    /// Take every GPU process on this machine that has this variable. Repeat it to narrow
    #[arg(long, value_name = "NAME=VALUE", value_parser = parse_variable)]
    matching: Vec<(String, String)>,
    /// Make a private folder for dumps, and print the variables to start a job with, for `eval`
    #[arg(long)]
    env: bool,
    /// With --env: where to make that folder [default: .]
    #[arg(long, value_name = "DIR", conflicts_with_all = ["pids", "matching"])]
    dumps: Option<PathBuf>,
    /// Capture even if the process will abort, or if under MPS the GPU's other clients will fault
    #[arg(long)]
    force: bool,
    /// How long the driver may show no progress, such as 90s or 5m
    #[arg(long, value_name = "T", default_value = "60s", value_parser = parse_duration)]
    timeout: Duration,
    #[command(flatten)]
    report: ReportArgs,
    #[command(flatten)]
    output: OutputArgs,
}

fn parse_variable(text: &str) -> anyhow::Result<(String, String)> {
    let pair = text.split_once('=').filter(|(name, value)| !name.is_empty() && !value.is_empty());
    let (name, value) = pair.context("write it as NAME=VALUE, as in SLURM_JOB_ID=123")?;
    Ok((name.to_owned(), value.to_owned()))
}

fn parse_duration(text: &str) -> anyhow::Result<Duration> {
    let units = [("ms", 0.001), ("s", 1.0), ("m", 60.0), ("h", 3600.0), ("d", 86400.0), ("", 1.0)];
    let in_unit = |(unit, seconds): (&str, f64)| {
        let count: f64 = text.strip_suffix(unit)?.parse().ok()?;
        Duration::try_from_secs_f64(count * seconds).ok().filter(|time| !time.is_zero())
    };
    units.into_iter().find_map(in_unit).context("write a time above 0, as in 90s, 10m or 1.5h")
}

pub fn run(args: &Args) -> anyhow::Result<Status> {
    let mut output = Output::new(&args.output);
    if args.env {
        variables::print(args.dumps.as_deref(), args.force, &mut output)?;
        return Ok(Status::Answered);
    }
    interrupt::clean_up_on_signals();
    args.report.prepare()?;
    let candidates = candidates(args);
    if candidates.is_empty() {
        complain("no process on this machine has those variables and the driver's pipe");
        return Ok(Status::NoMatch);
    }
    ensure!(args.report.label.is_none() || candidates.len() == 1, "--label names one process only");
    let wanted = candidates.len();
    let dumps = take(candidates, args);
    let summaries = args.report.write_summaries(&dumps, None);

    if output.is_json {
        let one = |(dump, summary): (&LabelledDump, _)| {
            json!({"pid": dump.pid, "label": dump.label, "path": dump.file.path.to_string_lossy(),
                   "whole": dump.file.problem.is_none(), "summary": summary})
        };
        let names = summaries.iter().map(|path| path.as_ref().map(|path| path.to_string_lossy()));
        output.json(&json!({"dumps": dumps.iter().zip(names).map(one).collect::<Vec<_>>()}))?;
    } else if !dumps.is_empty() {
        output.text(&format!("{}\n", printable(&args.report.next_command(&dumps, &summaries))))?;
    }
    output.flush()?;
    let whole = dumps.iter().filter(|dump| dump.file.problem.is_none()).count();
    let is_summarised = args.report.summary.is_none() || summaries.iter().all(Option::is_some);
    Ok(if whole == wanted && is_summarised { Status::Answered } else { Status::Failed })
}

fn candidates(args: &Args) -> Vec<(u32, Result<Target, Failure>)> {
    if !args.matching.is_empty() {
        let found = Target::matching(&args.matching).into_iter();
        return found.map(|(process, target)| (process.pid(), target)).collect();
    }
    let target =
        |pid| Target::of(Process::find(pid).map_err(Failure::Error)?).map_err(Failure::Obstacle);
    BTreeSet::from_iter(&args.pids).into_iter().map(|&pid| (pid, target(pid))).collect()
}

/// Says on stderr how each went. All that can be refused is refused before a process is touched.
fn take(candidates: Vec<(u32, Result<Target, Failure>)>, args: &Args) -> Vec<LabelledDump> {
    let warn = |pid, failure| complain(words::not_captured(pid, &failure, |_| true));
    let rank = |(pid, target): &(u32, Result<Target, Failure>)| {
        (*pid, target.as_ref().ok().and_then(|target| own_rank(target.process)))
    };
    let labels = labels(&Vec::from_iter(candidates.iter().map(rank)), args.report.label.as_deref());
    let admit = |((pid, target), label): ((u32, Result<Target, Failure>), String)| {
        let target = target.and_then(|target| target.unless_harmful(|_| args.force));
        let is_new = || args.report.check_summary_is_new(&label).map_err(Failure::Error);
        let target = target.and_then(|target| is_new().map(|()| target));
        Some((target.map_err(|failure| warn(pid, failure)).ok()?, (pid, label)))
    };
    let (targets, names): (Vec<_>, Vec<_>) =
        candidates.into_iter().zip(labels).filter_map(admit).unzip();
    let labelled = |(outcome, (pid, label)): (Result<_, Failure>, _)| {
        let file = outcome.map_err(|failure| warn(pid, failure)).ok()?;
        Some(LabelledDump { pid, label, file, earlier: None }).inspect(warn_if_damaged)
    };
    let on_moved = |from: &Path, to: &Path| complain(words::dump_moved(from, to));
    let outcomes = capture_all(&targets, args.timeout, on_moved);
    outcomes.into_iter().zip(names).filter_map(labelled).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn times_have_units() {
        for (text, millis) in
            [("90", 90_000), ("250ms", 250), ("10m", 600_000), ("1.5h", 5_400_000)]
        {
            assert_eq!(parse_duration(text).unwrap().as_millis(), millis);
        }
        for text in ["", "0", "-1s", "m", "10min", "inf", "NaN", "1e99"] {
            assert!(parse_duration(text).is_err(), "{text}");
        }
    }
}
