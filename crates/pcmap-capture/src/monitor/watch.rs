//! Finds a stall, by comparing each round of snapshots with the one before.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use pcmap_core::internal::ErrorExt;
use pcmap_core::{Error, ErrorKind, Result};
use pcmap_hang::ranks::{Progress, compare_with_earlier};
use pcmap_hang::report::Summary;
use tempfile::TempPath;

use super::{Context, Event};
use crate::ProcessDump;

pub struct Watch<'a> {
    period: Duration,
    context: Context<'a>,
    rounds: u64,
    last: Vec<Snapshot>,
    last_taken: Instant,
    last_compared: Instant,
    /// The job has not moved since it was reported.
    is_reported: bool,
    has_failed: bool,
}

struct Snapshot {
    dump: ProcessDump,
    /// Dropping it removes the dump.
    file: Option<TempPath>,
    summary: Summary,
}

/// Two rounds between which nothing has moved.
pub struct Stall {
    pub interval: Duration,
    /// Each later dump, and its process's earlier one.
    pub snapshots: Vec<(ProcessDump, Option<PathBuf>)>,
}

impl<'a> Watch<'a> {
    pub fn new(period: Duration, context: Context<'a>) -> Self {
        let (last_taken, last_compared) = (Instant::now(), Instant::now());
        let (rounds, last, is_reported, has_failed) = Default::default();
        Self { period, context, rounds, last, last_taken, last_compared, is_reported, has_failed }
    }

    /// The job gets a whole period to itself, however long a round takes.
    pub fn is_due(&self) -> bool {
        self.last_compared.elapsed() >= self.period
    }

    /// The dumps are ours to remove, unless they come back in a stall.
    pub fn compare(&mut self, dumps: Vec<ProcessDump>) -> Option<Stall> {
        let interval = std::mem::replace(&mut self.last_taken, Instant::now()).elapsed();
        let now = self.summarise(dumps).unwrap_or_else(|error| {
            self.notify_of_first_failure(Event::SnapshotsUnreadable(&error));
            Vec::new()
        });
        self.last_compared = Instant::now();
        let mut before = std::mem::replace(&mut self.last, now);
        let progress: Vec<Progress> = self.last.iter().map(|now| now.progress(&before)).collect();
        // A process that gave no snapshot may be the one that is working, so this round proves no
        // stall. The next round does without it.
        let is_missed = |earlier: &Snapshot| {
            is_running(&earlier.dump)
                && self.last.iter().all(|now| now.dump.process != earlier.dump.process)
        };
        let is_whole_round = !before.iter().any(is_missed);
        // Ranks may well wait for one that works, as during an evaluation.
        if progress.contains(&Progress::Moving) {
            self.is_reported = false;
        } else if self.is_reported {
            self.last.iter_mut().for_each(|snapshot| snapshot.file = None);
        } else if is_whole_round && progress.contains(&Progress::Stuck) {
            self.is_reported = true;
            let pair = |now: &mut Snapshot| {
                let earlier = before.iter_mut().find(|it| it.dump.process == now.dump.process);
                now.keep();
                (now.dump.clone(), earlier.and_then(Snapshot::keep))
            };
            return Some(Stall { interval, snapshots: self.last.iter_mut().map(pair).collect() });
        }
        None
    }

    fn notify_of_first_failure(&mut self, failure: Event<'_>) {
        // An event of the job's cuts a round short, which is no failure.
        if !self.context.job.has_event() && !std::mem::replace(&mut self.has_failed, true) {
            self.context.reporter.notify(failure);
        }
    }

    fn summarise(&mut self, dumps: Vec<ProcessDump>) -> Result<Vec<Snapshot>> {
        let Context { job, folder, reporter, .. } = self.context;
        self.rounds += 1;
        let mut files = Vec::new();
        for mut dump in dumps {
            let stem = format!("watch-{}-pid{}", self.rounds, dump.pid);
            let moved = dump.file.move_to(folder.join(format!("{stem}.nvcudmp")));
            let file = TempPath::try_from_path(&dump.file.path)
                .map_err(|cause| Error::new(ErrorKind::Io, cause))?;
            match moved.err().or_else(|| dump.file.problem.clone()) {
                None => files.push((stem, dump, file)),
                // A process may end during its dump.
                Some(_) if !is_running(&dump) => {}
                Some(problem) => {
                    let (pid, problem) = (dump.pid, &problem);
                    self.notify_of_first_failure(Event::SnapshotDamaged { pid, problem });
                }
            }
        }
        if files.is_empty() {
            return Ok(Vec::new());
        }
        let paths: Vec<&Path> = files.iter().map(|(.., file)| &**file).collect();
        let summaries = reporter.summarise(&paths, folder, job)?;
        let mut summaries: HashMap<_, _> =
            summaries.into_iter().map(|summary| (summary.label.clone(), summary)).collect();
        let snapshot = |(stem, dump, file): (String, _, _)| {
            Some(Snapshot { dump, file: Some(file), summary: summaries.remove(&stem)? })
        };
        Ok(files.into_iter().filter_map(snapshot).collect())
    }
}

fn is_running(dump: &ProcessDump) -> bool {
    dump.process.is_some_and(|process| process.is_running())
}

impl Snapshot {
    fn progress(&self, before: &[Self]) -> Progress {
        let mut summary = self.summary.clone();
        match before.iter().find(|earlier| earlier.dump.process == self.dump.process) {
            Some(earlier) => compare_with_earlier(&mut summary, &earlier.summary),
            // A new process with a kernel running has got somewhere.
            None if !summary.sites.is_empty() => return Progress::Moving,
            None => {}
        }
        summary.progress()
    }

    fn keep(&mut self) -> Option<PathBuf> {
        self.file.take()?.keep().ok()
    }
}
