//! `pcmap run`: run a job so that a fault, a timeout or SIGTERM ends in a report.

use std::ffi::OsString;
use std::os::unix::process::ExitStatusExt;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode, ExitStatus};
use std::time::{Duration, Instant};
use std::{fs, io};

use pcmap_core::toolkit::cleanup::Scratch;
use pcmap_hang::capture::{FILE, FLAGS, Job, PIPE, Process, RECOMMENDED, Written, is_fault};
use rustix::process::{Resource, Rlimit, Signal};
use signal_hook::consts::{SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2};
use signal_hook::iterator::Signals;

use super::dumps::{self, Taken};
use super::folder::DumpFolder;
use super::parse_duration;
use super::report::ReportArgs;
use crate::interrupt::is_ignored;
use crate::output::complain;

const EXAMPLES: &str = "\
The job keeps its input, output and exit status; the report goes to stderr. After --timeout the
status is 124.

Examples:
  pcmap run --timeout 10m -- ./solver input.dat
  pcmap run --timeout 2h -- torchrun --nproc-per-node 8 train.py
  mpirun -n 64 pcmap run --timeout 30m --summary ranks/ -- ./solver";

const TIMED_OUT: u8 = 124;
const POLL: Duration = Duration::from_millis(100);
/// How long the driver may show no progress on a dump.
const PATIENCE: Duration = Duration::from_secs(60);

#[derive(Debug, clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// Report and end the job after this long, such as 90s, 10m or 2h
    #[arg(long, value_name = "T", value_parser = parse_duration)]
    timeout: Option<Duration>,
    /// How long the job is left alone after a fault or a summary, and then has to obey SIGTERM
    #[arg(long, value_name = "T", default_value = "10s", value_parser = parse_duration)]
    grace: Duration,
    /// Where to make the folder for dumps. It is removed if it stays empty
    #[arg(long, value_name = "DIR", default_value = ".")]
    dumps: PathBuf,
    /// The job
    #[arg(value_name = "COMMAND", required = true, trailing_var_arg = true)]
    command: Vec<OsString>,
    #[command(flatten)]
    report: ReportArgs,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Event {
    Exit,
    Fault,
    Timeout,
    Terminate,
}

struct Supervisor<'a> {
    args: &'a Args,
    job: Job,
    folder: DumpFolder,
    dumps: Vec<Taken>,
}

pub fn run(args: &Args) -> anyhow::Result<ExitCode> {
    args.report.prepare()?;
    let handled = [SIGTERM, SIGINT, SIGQUIT, SIGHUP, SIGUSR1, SIGUSR2];
    let mut signals = Signals::new(handled.into_iter().filter(|&signal| !is_ignored(signal)))?;
    let (folder, pipes) = (DumpFolder::new(&args.dumps)?, Scratch::new()?);
    let job = match Job::start(&mut command(args, &folder.path, pipes.path())) {
        Ok(job) => job,
        Err(cause) => {
            complain(format_args!("{}: {cause}", args.command[0].display()));
            // As a shell has it.
            return Ok(if cause.kind() == io::ErrorKind::NotFound { 127 } else { 126 }.into());
        }
    };
    let mut supervisor = Supervisor { args, job, folder, dumps: Vec::new() };
    let event = supervisor.watch(&mut signals);
    let status = supervisor.conclude(event);
    drop((supervisor, pipes));
    Ok(match status {
        _ if event == Event::Timeout => TIMED_OUT.into(),
        Some(status) => end_as(status),
        None => anyhow::bail!("the job outlives even SIGKILL: the driver may be holding it"),
    })
}

fn command(args: &Args, dumps: &Path, pipes: &Path) -> Command {
    let mut command = Command::new(&args.command[0]);
    command.args(&args.command[1..]).envs(RECOMMENDED);
    command.env(PIPE, pipes.join("pipe.%p")).env(FILE, dumps.join("pid%p.%t.nvcudmp"));
    // The user's own flags stand, as for a dump with all memory.
    if let Some(flags) = std::env::var(FLAGS).ok().filter(|flags| !flags.is_empty()) {
        let survive = if flags.contains("skip_abort") { "" } else { ",skip_abort" };
        command.env(FLAGS, flags + survive);
    }
    command
}

/// Dies of the signal that the job died of, which is what a shell looks for.
fn end_as(status: ExitStatus) -> ExitCode {
    let Some(signal) = status.signal() else { return (status.code().unwrap_or(1) as u8).into() };
    let _ =
        rustix::process::setrlimit(Resource::Core, Rlimit { current: Some(0), maximum: Some(0) });
    let _ = signal_hook::low_level::emulate_default_handler(signal);
    (128 + signal as u8).into()
}

impl Supervisor<'_> {
    fn watch(&mut self, signals: &mut Signals) -> Event {
        let start = Instant::now();
        loop {
            let has_ended = self.job.wait(POLL).is_some();
            if self.finds_a_fault() {
                return Event::Fault;
            } else if has_ended {
                return Event::Exit;
            } else if self.args.timeout.is_some_and(|limit| start.elapsed() > limit) {
                return Event::Timeout;
            }
            for signal in signals.pending().filter_map(Signal::from_named_raw) {
                if signal == Signal::TERM {
                    return Event::Terminate;
                }
                self.job.forward(signal);
            }
        }
    }

    /// Takes the dumps that the driver has written by itself. One that `pcmap capture` asked for
    /// is no reason to end the job.
    fn finds_a_fault(&mut self) -> bool {
        let new = self.folder.new_files();
        // Ranks are read at once, while the processes may still be there.
        let identified: Vec<_> = new.into_iter().filter_map(|path| self.identify(path)).collect();
        for (path, pid, writer, label) in identified {
            let written = Written::wait_for(path, writer, PATIENCE);
            let died_writing =
                written.problem.is_some() && !writer.is_some_and(|it| it.is_running());
            if died_writing || is_fault(&written.path) {
                dumps::add(&mut self.dumps, Taken { pid, label, written });
            }
        }
        !self.dumps.is_empty()
    }

    fn identify(&self, dump: PathBuf) -> Option<(PathBuf, u32, Option<Process>, String)> {
        let name = dump.file_name()?.to_str()?;
        let pid = name.strip_prefix("pid")?.split_once('.')?.0.parse().ok()?;
        let writer = self.job.processes().into_iter().find(|process| process.pid() == pid);
        // The command itself has our environment, even if it has gone.
        let like_it = if self.job.is_command(pid) && writer.is_none() {
            Process::find(std::process::id()).ok()
        } else {
            writer
        };
        let rank = like_it.and_then(|process| process.rank());
        let label = self.args.report.label.clone().unwrap_or_else(|| dumps::label(rank, pid));
        Some((dump, pid, writer, label))
    }

    fn conclude(&mut self, event: Event) -> Option<ExitStatus> {
        complain(match event {
            Event::Exit => return self.job.status(),
            Event::Fault => "the job has faulted on the GPU",
            Event::Timeout => "the job is out of time",
            Event::Terminate => "got SIGTERM",
        });
        self.capture_the_rest();
        self.report();
        // A launcher ends every rank once one has ended, so the others get time for their dumps.
        let has_peers = event == Event::Timeout && self.args.report.summary.is_some();
        if has_peers || event == Event::Fault {
            self.job.wait_for_all(self.args.grace);
        }
        self.job.end(self.args.grace)
    }

    fn capture_the_rest(&mut self) {
        self.finds_a_fault();
        let mut processes = self.job.processes();
        processes.retain(|process| self.dumps.iter().all(|dump| dump.pid != process.pid()));
        let mut targets = Vec::new();
        for (pid, target) in dumps::gpu_processes(processes) {
            match target {
                Ok(target) => targets.push(target),
                Err(error) => complain(format_args!("{pid} is not captured: {error:#}")),
            }
        }
        for dump in dumps::capture(&targets, PATIENCE, self.args.report.label.as_deref()) {
            dumps::add(&mut self.dumps, dump);
        }
    }

    fn report(&mut self) {
        if self.dumps.is_empty() {
            return complain(
                "there is no GPU dump to report on: the job had no CUDA context, or its driver makes no dumps.",
            );
        }
        for Taken { label, written, .. } in &mut self.dumps {
            let named = self.folder.path.join(format!("{label}.nvcudmp"));
            if !named.exists() && fs::rename(&written.path, &named).is_ok() {
                written.path = named;
            }
        }
        let report = &self.args.report;
        let summaries = report.summarise(&self.dumps);
        // With a summary for each rank, a report for each would bury the one that matters.
        if report.summary.is_none()
            && let Err(error) = report.print(&self.dumps)
        {
            complain(format_args!("{error:#}"));
        }
        let next = report.next_command(&self.dumps, &summaries);
        complain(format_args!("for the report, run: {next}"));
    }
}
