//! What the monitor needs of the program that runs it.

use std::path::Path;
use std::time::Duration;

use pcmap_core::{Error, Result};
use pcmap_hang::report::Summary;

use crate::Failure;
use crate::job::JobHandle;
use crate::label::LabelledDump;

/// Something that the user should hear of.
#[derive(Debug)]
pub enum Event<'a> {
    /// A report follows this and the next three, unless there are no dumps.
    Faulted,
    Terminated,
    TimedOut,
    /// Nothing has moved for this long.
    Stalled(Duration),
    NoDumps,
    /// The dumps of faults past this number are removed.
    TooManyFaults(usize),
    NotCaptured {
        pid: u32,
        failure: &'a Failure,
    },
    /// An earlier dump had the name that the driver writes to.
    DumpMoved {
        from: &'a Path,
        to: &'a Path,
    },
    /// A watch reports only the first failure of this kind or the next.
    SnapshotDamaged {
        pid: u32,
        problem: &'a Error,
    },
    SnapshotsUnreadable(&'a Error),
}

/// The dumps of one moment, each in a file that is named for its label.
#[derive(Debug)]
pub struct Report {
    /// From 1.
    pub number: usize,
    pub dumps: Vec<LabelledDump>,
    /// Whether an earlier report had one of these labels.
    pub is_repeat: bool,
}

pub trait Reporter: Send + Sync + 'static {
    fn notify(&self, event: Event<'_>);

    fn report(&self, report: &Report, job: &JobHandle);

    /// Summaries that are enough to compare dumps by, each labelled with its file's stem. It gives
    /// up as soon as the job has an event.
    fn summarise(&self, dumps: &[&Path], scratch: &Path, job: &JobHandle) -> Result<Vec<Summary>>;
}
