//! `pcmap capture`: take a GPU core dump of a running process.

mod dumps;
mod report;
pub mod run;
mod variables;

use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, bail, ensure};
use pcmap_capture::driver::Risk;
use pcmap_capture::label::{labels, own_rank};
use pcmap_capture::{Obstacle, Process, Target};
use serde_json::json;

use self::dumps::Labelled;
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

/// The obstacle, and for a process that was not prepared, what to do now and next time.
pub fn explain(pid: u32, obstacle: &Obstacle) -> String {
    if *obstacle != Obstacle::NotStartedForIt {
        return obstacle.to_string();
    }
    // The command's plain argument would name a dump of the CPU's memory.
    let dump = format!(
        "generate-core-file --no-cpu --cuda-flags skip_global_memory,skip_local_memory --cuda-core-file core.{pid}.nvcudmp"
    );
    format!(
        "{obstacle}.\nThis works without that, from cuda-gdb 12.7 on, and leaves it running:\n  \
         (umask 077; cuda-gdb -batch -p {pid} -ex 'info cuda kernels' -ex 'cuda kernel 0' -ex '{dump}')\n\
         Next time, start it under `pcmap run`, or after:\n  eval \"$(pcmap capture --env)\""
    )
}

/// The target, unless a dump would do harm. `yields` says which risks `--force` overrides.
fn unless_harmful(
    target: Target,
    is_forced: bool,
    yields: fn(&Risk) -> bool,
) -> anyhow::Result<Target> {
    let risks = Vec::from_iter(target.risks.iter().filter(|risk| !(is_forced && yields(risk))));
    let hint = if risks.iter().copied().all(yields) { "; --force does it anyway" } else { "" };
    let reasons = Vec::from_iter(risks.iter().map(|risk| risk.to_string())).join(", and ");
    ensure!(risks.is_empty(), "{reasons}{hint}");
    Ok(target)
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
    let summaries = args.report.summarise(&dumps, None);

    if output.is_json {
        let one = |(dump, summary): (&Labelled, _)| {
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
    let processes = Process::all().into_iter().map(|(process, _)| process).filter(matches);
    let found = Target::among(processes).into_iter();
    found.map(|(process, target)| (process.pid(), target.map_err(Into::into))).collect()
}

/// Says on stderr how each went. All that can be refused is refused before a process is touched.
fn take(candidates: Vec<(u32, anyhow::Result<Target>)>, args: &Args) -> Vec<Labelled> {
    let rank = |(pid, target): &(u32, anyhow::Result<Target>)| {
        (*pid, target.as_ref().ok().and_then(|target| own_rank(target.process)))
    };
    let labels = labels(&Vec::from_iter(candidates.iter().map(rank)), args.report.label.as_deref());
    let admit = |((pid, target), label): ((u32, anyhow::Result<Target>), String)| {
        let target = target.and_then(|target| unless_harmful(target, args.force, |_| true));
        let target = target.and_then(|target| args.report.check_room(&label).map(|()| target));
        Some((target.inspect_err(|error| dumps::tell_of_failure(pid, error)).ok()?, (pid, label)))
    };
    let (targets, names): (Vec<_>, Vec<_>) =
        candidates.into_iter().zip(labels).filter_map(admit).unzip();
    let labelled = |(outcome, (pid, label)): (anyhow::Result<_>, _)| {
        let written = outcome.inspect_err(|error| dumps::tell_of_failure(pid, error)).ok()?;
        dumps::tell_of_damage(&written);
        Some(Labelled { pid, label, written, earlier: None })
    };
    dumps::capture(&targets, args.timeout).into_iter().zip(names).filter_map(labelled).collect()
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
