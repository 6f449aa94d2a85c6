//! `pcmap capture`: take a GPU core dump of a running process.

mod dumps;
mod folder;
mod report;
pub mod run;

use std::time::Duration;

use anyhow::{Context, bail, ensure};
use pcmap_hang::capture::{Obstacle, Process, RECOMMENDED, Target};
use serde_json::json;

use self::report::ReportArgs;
use crate::args::OutputArgs;
use crate::interrupt;
use crate::output::{Output, Status, complain};
use crate::render::printable;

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
    /// Print the variables to start a job with, for a shell's `eval`
    #[arg(long)]
    env: bool,
    /// Capture even a process that will abort after its dump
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

fn exports() -> String {
    RECOMMENDED.iter().map(|(name, value)| format!("export {name}={value}\n")).collect()
}

/// The obstacle, and for a process that was not prepared, what to do now and next time.
pub fn explain(pid: u32, obstacle: &Obstacle) -> String {
    if *obstacle != Obstacle::NotStartedForIt {
        return obstacle.to_string();
    }
    format!(
        "{obstacle}.\nThis works without that, and leaves it running:\n  \
         cuda-gdb -batch -p {pid} -ex 'info cuda kernels' -ex 'cuda kernel 0' -ex 'generate-core-file core.{pid}.nvcudmp'\n\
         Next time, start it under `pcmap run`, or after:\n  {}",
        exports().trim_end().replace('\n', "\n  ")
    )
}

pub fn run(args: &Args) -> anyhow::Result<Status> {
    let mut output = Output::new(&args.output);
    if args.env {
        if output.is_json {
            let variables: std::collections::BTreeMap<_, _> = RECOMMENDED.into();
            output.json(&json!({"variables": variables}))?;
        } else {
            output.text(&exports())?;
        }
        output.flush()?;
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
    let (wanted, mut targets) = (candidates.len(), Vec::new());
    for (pid, target) in candidates {
        match target.and_then(|target| check(target, args)) {
            Ok(target) => targets.push(target),
            Err(error) => complain(format_args!("{pid} is not captured: {error:#}")),
        }
    }
    let dumps = dumps::capture(&targets, args.timeout, args.report.label.as_deref());
    let summaries = args.report.summarise(&dumps);

    if output.is_json {
        let one = |(dump, summary): (&dumps::Taken, _)| {
            json!({"pid": dump.pid, "label": dump.label, "path": dump.written.path.to_string_lossy(),
                   "whole": dump.written.problem.is_none(), "summary": summary})
        };
        let names = summaries.iter().map(|path| path.as_ref().map(|path| path.to_string_lossy()));
        output.json(&json!({"dumps": dumps.iter().zip(names).map(one).collect::<Vec<_>>()}))?;
    } else if !dumps.is_empty() {
        output.text(&format!("{}\n", printable(&args.report.next_command(&dumps, &summaries))))?;
    }
    output.flush()?;
    let whole = dumps.iter().filter(|dump| dump.written.problem.is_none()).count();
    let is_summarised = args.report.summary.is_none() || summaries.iter().all(Option::is_some);
    Ok(if whole == wanted && is_summarised { Status::Answered } else { Status::Failed })
}

fn candidates(args: &Args) -> Vec<(u32, anyhow::Result<Target>)> {
    if args.matching.is_empty() {
        let target = |pid| match Target::of(Process::find(pid)?) {
            Ok(target) => Ok(target),
            Err(obstacle) => bail!(explain(pid, &obstacle)),
        };
        let pids: std::collections::BTreeSet<u32> = args.pids.iter().copied().collect();
        return pids.into_iter().map(|pid| (pid, target(pid))).collect();
    }
    let matches = |process: &Process| {
        process.inherited_environment().is_ok_and(|environment| {
            args.matching.iter().all(|(name, value)| environment.get(name) == Some(value.as_ref()))
        })
    };
    dumps::gpu_processes(Process::all().into_iter().map(|(process, _)| process).filter(matches))
}

/// All that can be refused is refused before the process is touched.
fn check(target: Target, args: &Args) -> anyhow::Result<Target> {
    ensure!(
        target.survives || args.force,
        "it would abort after its dump, since CUDA_COREDUMP_GENERATION_FLAGS lacks skip_abort; --force does it anyway"
    );
    let label = args.report.label.clone();
    args.report
        .check_room(&label.unwrap_or_else(|| dumps::label(target.rank, target.process.pid())))?;
    Ok(target)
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
