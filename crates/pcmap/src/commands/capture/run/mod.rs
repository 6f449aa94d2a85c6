//! `pcmap run`: run a job so that a fault, a hang, a timeout or SIGTERM gives a report.

mod monitor;
mod reports;
mod watch;

use std::ffi::OsString;
use std::os::unix::process::ExitStatusExt;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode, ExitStatus};
use std::time::Duration;
use std::{fs, io};

use anyhow::Context;
use pcmap_capture::driver::{FILE, FLAGS, PIPE};
use pcmap_capture::job::{Job, Limits, die_of};
use pcmap_capture::{Arrivals, folder};

use self::monitor::Monitor;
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

#[derive(Clone, Debug, clap::Args)]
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

/// Dropping it removes the pipes, and the folder of dumps if that is empty.
struct Folders {
    dumps: PathBuf,
    pipes: Option<PathBuf>,
}

impl Folders {
    fn new(args: &Args) -> anyhow::Result<Self> {
        let dumps = folder::for_dumps(Some(&args.dumps));
        let dumps = dumps.with_context(|| format!("--dumps {}", args.dumps.display()))?;
        Ok(Self { dumps, pipes: folder::for_pipes().ok() })
    }

    fn pipe(&self) -> PathBuf {
        self.pipes.as_ref().unwrap_or(&self.dumps).join("pipe.%p")
    }
}

impl Drop for Folders {
    fn drop(&mut self) {
        let _ = self.pipes.as_ref().map(fs::remove_dir_all);
        let _ = fs::remove_dir(&self.dumps);
    }
}

pub fn run(args: &Args) -> anyhow::Result<ExitCode> {
    args.report.prepare()?;
    let folders = Folders::new(args)?;
    let arrivals = Arrivals::new(folders.dumps.clone());
    let job = match Job::start(&mut command(args, &folders.pipe(), &arrivals.file())) {
        Ok(job) => job,
        Err(cause) => {
            complain(format_args!("{}: {cause}", args.command[0].display()));
            // As a shell has it.
            return Ok(if cause.kind() == io::ErrorKind::NotFound { 127 } else { 126 }.into());
        }
    };
    // A launcher ends every rank once one has ended, so the others get time for their dumps.
    let linger = if args.report.summary.is_some() { args.grace } else { Duration::ZERO };
    let limits = Limits { timeout: args.timeout, linger, grace: args.grace };
    let (args, dumps) = (args.clone(), folders.dumps.clone());
    let ending =
        job.supervise(limits, move |link| Monitor::new(&args, &link, &dumps, arrivals).run());
    if !ending.has_monitor_finished {
        complain(format_args!("interrupted; any dumps are in {}", folders.dumps.display()));
    }
    drop(folders);
    Ok(ending.status.map_or(TIMED_OUT.into(), end_as))
}

fn command(args: &Args, pipe: &Path, file: &Path) -> Command {
    // The user's own flags stand, as for a dump with all memory.
    let own_flags = std::env::var(FLAGS).ok().filter(|flags| !flags.is_empty());
    let switches = variables::switches(own_flags.as_deref(), args.force);
    let mut command = Command::new(&args.command[0]);
    command.args(&args.command[1..]).envs(switches).env(PIPE, pipe).env(FILE, file);
    command
}

fn end_as(status: ExitStatus) -> ExitCode {
    let Some(signal) = status.signal() else { return (status.code().unwrap_or(1) as u8).into() };
    die_of(signal);
    (128 + signal as u8).into()
}
