//! Decides when a job's processes are dumped, and what is reported.

mod reporter;
mod reports;
mod watch;

use std::collections::HashSet;
use std::path::Path;
use std::process::Command;
use std::time::Duration;
use std::{fs, io};

pub use self::reporter::{Event, Report, Reporter};
use self::reports::Reports;
use self::watch::Watch;
use crate::driver::{FILE, PIPE, Risk};
use crate::faults::FaultWatcher;
use crate::folder::JobFolders;
use crate::job::{Ending, Job, JobEvent, JobHandle, Limits};
use crate::label::own_rank;
use crate::{Process, ProcessDump, Target, capture_all};

const POLL: Duration = Duration::from_millis(50);
/// How long the driver may show no progress on a dump.
const STALL_LIMIT: Duration = Duration::from_secs(60);
/// A job that handles its faults, as an autotuner does, must not fill the disk with them.
const MOST_FAULTS: usize = 32;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Trigger {
    Watch,
    Report,
    /// The job is about to be ended, so it may as well abort.
    Timeout,
}

#[derive(Debug)]
pub struct Settings {
    pub limits: Limits,
    /// How often to take snapshots and compare them.
    pub watch: Option<Duration>,
    /// In place of the rank.
    pub label: Option<String>,
    pub may_fault_other_clients: bool,
}

/// Runs `command` with a monitor beside it, and fails only if it cannot be started. It takes over
/// this process's signals and descriptors, as [`Job::start`] says.
pub fn run(
    mut command: Command,
    folders: &JobFolders,
    settings: Settings,
    reporter: impl Reporter,
) -> io::Result<Ending> {
    let folder = folders.dumps.clone();
    let faults = FaultWatcher::new(folder.clone());
    let job = Job::start(command.env(PIPE, folders.pipe()).env(FILE, faults.file()))?;
    Ok(job.supervise(settings.limits, move |job| {
        let context =
            Context { settings: &settings, job: &job, folder: &folder, reporter: &reporter };
        Monitor::new(context, faults).run();
    }))
}

#[derive(Clone, Copy)]
struct Context<'a> {
    settings: &'a Settings,
    job: &'a JobHandle,
    /// Where the dumps are.
    folder: &'a Path,
    reporter: &'a dyn Reporter,
}

struct Monitor<'a> {
    context: Context<'a>,
    faults: FaultWatcher,
    reports: Reports<'a>,
    watch: Option<Watch<'a>>,
    /// Their CUDA contexts are dead, so they are not asked for dumps.
    faulted: HashSet<Process>,
    fault_count: usize,
    /// Those whose failure to give a snapshot has been reported.
    failed_snapshots: HashSet<Process>,
}

impl<'a> Monitor<'a> {
    fn new(context: Context<'a>, faults: FaultWatcher) -> Self {
        let reports = Reports::new(context);
        let watch = context.settings.watch.map(|period| Watch::new(period, context));
        let (faulted, fault_count, failed_snapshots) = Default::default();
        Self { context, faults, reports, watch, faulted, fault_count, failed_snapshots }
    }

    fn run(mut self) {
        loop {
            let event = self.context.job.next_event(POLL);
            let faults = self.new_faults();
            match event {
                Some(JobEvent::Terminate) => {
                    self.report(Event::Terminated, faults, Trigger::Report)
                }
                Some(JobEvent::Timeout) => {
                    return self.report(Event::TimedOut, faults, Trigger::Timeout);
                }
                Some(JobEvent::Exit) => return self.report_faults(faults),
                None if faults.is_empty() => self.watch(),
                None => self.report_faults(faults),
            }
        }
    }

    fn new_faults(&mut self) -> Vec<ProcessDump> {
        let faults = self.faults.take_new(&self.context.job.tree, STALL_LIMIT);
        self.limit_faults(faults)
    }

    /// Removes the dumps of faults past [`MOST_FAULTS`], and returns the others.
    fn limit_faults(&mut self, mut faults: Vec<ProcessDump>) -> Vec<ProcessDump> {
        self.faulted.extend(faults.iter().flat_map(|fault| fault.process));
        faults.retain(|fault| {
            self.fault_count += 1;
            if self.fault_count == MOST_FAULTS + 1 {
                self.context.reporter.notify(Event::TooManyFaults(MOST_FAULTS));
            }
            self.fault_count <= MOST_FAULTS || fs::remove_file(&fault.file.path).is_err()
        });
        faults
    }

    /// The job's first fault is reported with the other processes, which may be waiting for it.
    fn report_faults(&mut self, mut faults: Vec<ProcessDump>) {
        if faults.is_empty() {
            return;
        }
        self.context.reporter.notify(Event::Faulted);
        if self.fault_count == faults.len() {
            faults = self.with_other_processes(faults, Trigger::Report);
        }
        self.reports.add(faults);
    }

    fn report(&mut self, cause: Event<'_>, faults: Vec<ProcessDump>, trigger: Trigger) {
        let dumps = self.with_other_processes(faults, trigger);
        // Before any output, which can block.
        self.context.job.release_sigterm();
        self.context.reporter.notify(cause);
        if dumps.is_empty() {
            return self.context.reporter.notify(Event::NoDumps);
        }
        self.reports.add(dumps);
    }

    fn with_other_processes(
        &mut self,
        mut faults: Vec<ProcessDump>,
        trigger: Trigger,
    ) -> Vec<ProcessDump> {
        let mut rest = self.capture(trigger);
        // Ranks tend to fault together, so some may have done so meanwhile.
        faults.extend(self.new_faults());
        rest.retain(|dump| {
            let is_superseded = faults.iter().any(|fault| fault.pid == dump.pid);
            !is_superseded || fs::remove_file(&dump.file.path).is_err()
        });
        faults.append(&mut rest);
        faults
    }

    fn watch(&mut self) {
        let Some(mut watch) = self.watch.take_if(|watch| watch.is_due()) else { return };
        let (faults, snapshots) =
            self.capture(Trigger::Watch).into_iter().partition(|dump| dump.file.is_fault);
        let stall = watch.compare(snapshots);
        self.watch = Some(watch);
        let faults = self.limit_faults(faults);
        self.report_faults(faults);
        if let Some(stall) = stall {
            self.context.reporter.notify(Event::Stalled(stall.interval));
            self.reports.add_stall(stall.snapshots);
        }
    }

    /// Dumps every GPU process that has not faulted, and that a dump would not harm.
    fn capture(&mut self, trigger: Trigger) -> Vec<ProcessDump> {
        let Context { settings, job, reporter, .. } = self.context;
        let mut processes = job.tree.processes();
        processes.retain(|process| !self.faulted.contains(process));
        let is_accepted = |risk: &Risk| match risk {
            Risk::FaultsOtherClients => settings.may_fault_other_clients,
            Risk::Aborts(_) => trigger == Trigger::Timeout,
        };
        let (mut targets, mut failures) = (Vec::new(), Vec::new());
        for (process, target) in Target::among(processes) {
            match target.and_then(|target| target.unless_harmful(is_accepted)) {
                Ok(target) => targets.push(target),
                Err(failure) => failures.push((process, failure)),
            }
        }
        // Before the dumps, which the processes may not outlive.
        let ranks: Vec<_> = targets.iter().map(|target| own_rank(target.process)).collect();
        let on_moved = |from: &Path, to: &Path| reporter.notify(Event::DumpMoved { from, to });
        let (outcomes, mut dumps) = (capture_all(&targets, STALL_LIMIT, on_moved), Vec::new());
        for ((Target { process, .. }, rank), outcome) in
            targets.into_iter().zip(ranks).zip(outcomes)
        {
            match outcome {
                Ok(file) => {
                    self.faults.ignore(&file);
                    dumps.push(ProcessDump {
                        pid: process.pid(),
                        process: Some(process),
                        rank,
                        file,
                    });
                }
                Err(failure) => failures.push((process, failure)),
            }
        }
        for (process, failure) in failures {
            // A healthy process may end at any time.
            if trigger != Trigger::Watch
                || process.is_running() && self.failed_snapshots.insert(process)
            {
                reporter.notify(Event::NotCaptured { pid: process.pid(), failure: &failure });
            }
        }
        dumps
    }
}
