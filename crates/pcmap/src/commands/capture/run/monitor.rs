//! Decides when a job's processes are dumped, and what is reported.

use std::collections::HashSet;
use std::fs;
use std::path::Path;
use std::time::Duration;

use pcmap_capture::driver::Risk;
use pcmap_capture::job::{Event, Link};
use pcmap_capture::label::own_rank;
use pcmap_capture::{Arrivals, Process, Taken, Target};

use super::Args;
use super::reports::Reports;
use super::watch::Watch;
use crate::commands::capture::{dumps, unless_harmful};
use crate::output::complain;

const POLL: Duration = Duration::from_millis(50);
/// How long the driver may show no progress on a dump.
const PATIENCE: Duration = Duration::from_secs(60);
/// A job that handles its faults, as an autotuner does, must not fill the disk with them.
const MOST_FAULTS: usize = 32;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Occasion {
    Watch,
    Report,
    /// The job is about to be ended, so it may as well abort.
    Timeout,
}

pub struct Monitor<'a> {
    args: &'a Args,
    job: &'a Link,
    arrivals: Arrivals,
    reports: Reports<'a>,
    watch: Option<Watch<'a>>,
    /// Their contexts are dead, so there is nothing more to ask of them.
    faulted: HashSet<Process>,
    fault_count: usize,
    /// Those whose failure to give a snapshot has been told.
    told: HashSet<Process>,
}

impl<'a> Monitor<'a> {
    pub fn new(args: &'a Args, job: &'a Link, folder: &'a Path, arrivals: Arrivals) -> Self {
        let reports = Reports::new(&args.report, job, folder);
        let watch = args.watch.map(|period| Watch::new(period, job, folder));
        let (faulted, fault_count, told) = Default::default();
        Self { args, job, arrivals, reports, watch, faulted, fault_count, told }
    }

    pub fn run(mut self) {
        loop {
            let event = self.job.next_event(POLL);
            let faults = self.new_faults();
            match event {
                Some(Event::Terminate) => self.report("got SIGTERM", faults, Occasion::Report),
                Some(Event::Timeout) => {
                    return self.report("the job is out of time", faults, Occasion::Timeout);
                }
                Some(Event::Exit) => return self.report_faults(faults),
                None if faults.is_empty() => self.watch(),
                None => self.report_faults(faults),
            }
        }
    }

    fn new_faults(&mut self) -> Vec<Taken> {
        let faults = self.arrivals.faults(&self.job.tree, PATIENCE);
        self.admit(faults)
    }

    /// Those that there is room for.
    fn admit(&mut self, mut faults: Vec<Taken>) -> Vec<Taken> {
        self.faulted.extend(faults.iter().flat_map(|fault| fault.process));
        faults.retain(|fault| {
            self.fault_count += 1;
            if self.fault_count == MOST_FAULTS + 1 {
                complain(format_args!(
                    "after {MOST_FAULTS} faults, no more dumps of them are kept"
                ));
            }
            self.fault_count <= MOST_FAULTS || fs::remove_file(&fault.written.path).is_err()
        });
        faults
    }

    /// The first comes with the other processes, which may be waiting for it.
    fn report_faults(&mut self, mut faults: Vec<Taken>) {
        if faults.is_empty() {
            return;
        }
        complain("the job has faulted on the GPU");
        if self.fault_count == faults.len() {
            faults = self.with_the_rest(faults, Occasion::Report);
        }
        self.reports.add(faults);
    }

    fn report(&mut self, cause: &str, faults: Vec<Taken>, occasion: Occasion) {
        let dumps = self.with_the_rest(faults, occasion);
        // Before any output, which can block.
        self.job.release_sigterm();
        complain(cause);
        if dumps.is_empty() {
            return complain(
                "there is no GPU dump to report on: no process with a CUDA context has given one.",
            );
        }
        self.reports.add(dumps);
    }

    fn with_the_rest(&mut self, mut faults: Vec<Taken>, occasion: Occasion) -> Vec<Taken> {
        let mut rest = self.capture(occasion);
        // Ranks tend to fault together, so some may have done so meanwhile.
        faults.extend(self.new_faults());
        rest.retain(|dump| {
            let is_superseded = faults.iter().any(|fault| fault.pid == dump.pid);
            !is_superseded || fs::remove_file(&dump.written.path).is_err()
        });
        faults.append(&mut rest);
        faults
    }

    fn watch(&mut self) {
        let Some(mut watch) = self.watch.take_if(|watch| watch.is_due()) else { return };
        let (faults, snapshots) =
            self.capture(Occasion::Watch).into_iter().partition(|dump| dump.written.is_fault);
        let stall = watch.compare(snapshots);
        self.watch = Some(watch);
        let faults = self.admit(faults);
        self.report_faults(faults);
        if let Some(stall) = stall {
            complain(format_args!(
                "the GPUs show no progress in {:.1?}; the job is left running",
                stall.interval
            ));
            self.reports.add_stall(stall.snapshots);
        }
    }

    /// Every GPU process that has not faulted, and that a dump would not harm.
    fn capture(&mut self, occasion: Occasion) -> Vec<Taken> {
        let mut processes = self.job.tree.processes();
        processes.retain(|process| !self.faulted.contains(process));
        let check = |mut target: Target| {
            if occasion == Occasion::Timeout {
                target.risks.retain(|risk| !matches!(risk, Risk::Aborts(_)));
            }
            unless_harmful(target, self.args.force, |risk| *risk == Risk::FaultsOtherClients)
        };
        let (mut targets, mut failures) = (Vec::new(), Vec::new());
        for (process, target) in Target::among(processes) {
            match target.map_err(Into::into).and_then(check) {
                Ok(target) => targets.push(target),
                Err(error) => failures.push((process, error)),
            }
        }
        // Now, while they are sure to be there.
        let ranks: Vec<_> = targets.iter().map(|target| own_rank(target.process)).collect();
        let (outcomes, mut taken) = (dumps::capture(&targets, PATIENCE), Vec::new());
        for ((Target { process, .. }, rank), outcome) in
            targets.into_iter().zip(ranks).zip(outcomes)
        {
            match outcome {
                Ok(written) => {
                    self.arrivals.claim(&written);
                    taken.push(Taken { pid: process.pid(), process: Some(process), rank, written });
                }
                Err(error) => failures.push((process, error)),
            }
        }
        for (process, error) in failures {
            // A healthy process may end at any time.
            if occasion != Occasion::Watch || process.is_running() && self.told.insert(process) {
                dumps::tell_of_failure(process.pid(), &error);
            }
        }
        taken
    }
}
