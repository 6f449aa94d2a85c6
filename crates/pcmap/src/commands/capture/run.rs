//! `pcmap run`: run a job so that a fault, a hang, a timeout or SIGTERM gives a report.

use std::ffi::OsString;
use std::io;
use std::os::unix::process::ExitStatusExt;
use std::path::PathBuf;
use std::process::{Command, ExitCode, ExitStatus};
use std::time::Duration;

use anyhow::Context;
use pcmap_capture::driver::FLAGS;
use pcmap_capture::folder::JobFolders;
use pcmap_capture::job::{Limits, die_of};
use pcmap_capture::monitor::{self, Settings};

use super::report::ReportArgs;
use super::{parse_duration, variables};
use crate::output::complain;

const EXAMPLES: &str = "\
The job keeps its input, output, signals and exit status; reports go to stderr. Only --timeout ends
the job, and the status is then 124.

Examples:
  pcmap run --timeout 10m -- ./solver input.dat
  pcmap run --watch 3m -- torchrun --nproc-per-node 8 train.py     before PyTorch's watchdog
  mpirun -n 64 pcmap run --timeout 30m --summary ranks/ -- ./solver";

const TIMED_OUT: u8 = 124;

#[derive(Debug, clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// Take a snapshot this often, and report when two in a row show no progress. The job runs on
    #[arg(long, value_name = "T", value_parser = parse_duration)]
    watch: Option<Duration>,
    /// Report and end the job after this long, such as 90s, 10m or 2h
    #[arg(long, value_name = "T", value_parser = parse_duration)]
    timeout: Option<Duration>,
    /// At the timeout: how long the job is left alone after a summary, and then has to obey SIGTERM
    #[arg(long, value_name = "T", default_value = "10s", value_parser = parse_duration)]
    grace: Duration,
    /// Where to make the folder for dumps. It is removed if it stays empty
    #[arg(long, value_name = "DIR", default_value = ".")]
    dumps: PathBuf,
    /// Take dumps even under MPS, where one faults the GPU's other clients
    #[arg(long)]
    force: bool,
    /// The job
    #[arg(value_name = "COMMAND", required = true, trailing_var_arg = true)]
    command: Vec<OsString>,
    #[command(flatten)]
    report: ReportArgs,
}

pub fn run(args: &Args) -> anyhow::Result<ExitCode> {
    args.report.prepare()?;
    let folders = JobFolders::new(&args.dumps)
        .with_context(|| format!("--dumps {}", args.dumps.display()))?;
    // A launcher ends every rank once one has ended, so the others get time for their dumps.
    let linger = if args.report.summary.is_some() { args.grace } else { Duration::ZERO };
    let settings = Settings {
        limits: Limits { timeout: args.timeout, linger, grace: args.grace },
        watch: args.watch,
        label: args.report.label.clone(),
        may_fault_other_clients: args.force,
    };
    let ending = match monitor::run(command(args), &folders, settings, args.report.clone()) {
        Ok(ending) => ending,
        Err(cause) => {
            complain(format_args!("{}: {cause}", args.command[0].display()));
            // A shell's statuses for these failures.
            return Ok(if cause.kind() == io::ErrorKind::NotFound { 127 } else { 126 }.into());
        }
    };
    if !ending.has_monitor_finished {
        complain(format_args!("interrupted; any dumps are in {}", folders.dumps.display()));
    }
    drop(folders);
    Ok(ending.status.map_or(TIMED_OUT.into(), end_as))
}

fn command(args: &Args) -> Command {
    // The user's own flags stand, as for a dump with all memory.
    let own_flags = std::env::var(FLAGS).ok().filter(|flags| !flags.is_empty());
    let switches = variables::switches(own_flags.as_deref(), args.force);
    let mut command = Command::new(&args.command[0]);
    command.args(&args.command[1..]).envs(switches);
    command
}

fn end_as(status: ExitStatus) -> ExitCode {
    let Some(signal) = status.signal() else { return (status.code().unwrap_or(1) as u8).into() };
    die_of(signal);
    (128 + signal as u8).into()
}
