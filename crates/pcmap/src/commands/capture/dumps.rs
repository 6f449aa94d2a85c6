//! Dumps of several processes at once.

use std::path::{Path, PathBuf};
use std::time::Duration;

use pcmap_capture::{Target, Written};

use crate::output::complain;

#[derive(Clone, Debug)]
pub struct Labelled {
    pub pid: u32,
    pub label: String,
    pub written: Written,
    /// A dump of the same process to compare it with.
    pub earlier: Option<PathBuf>,
}

/// All at once, so that they show one moment. The outcomes are in the order of the targets.
pub fn capture(targets: &[Target], patience: Duration) -> Vec<anyhow::Result<Written>> {
    let on_moved = |from: &Path, to: &Path| {
        complain(format_args!("the earlier dump {} is now {}", from.display(), to.display()));
    };
    let take = |target: &Target| {
        let file = target.file();
        let sharers = targets.iter().filter(|other| other.file() == file).count();
        anyhow::ensure!(
            sharers == 1,
            "{sharers} processes would write {}; capture one at a time, and next time put %p in CUDA_COREDUMP_FILE",
            file.display()
        );
        Ok(pcmap_capture::capture(target, patience, on_moved)?)
    };
    std::thread::scope(|scope| {
        let threads: Vec<_> = targets.iter().map(|target| scope.spawn(|| take(target))).collect();
        let joined = threads.into_iter().map(|thread| thread.join());
        joined.map(|it| it.unwrap_or_else(|panic| std::panic::resume_unwind(panic))).collect()
    })
}

pub fn tell_of_failure(pid: u32, error: &anyhow::Error) {
    complain(format_args!("{pid} is not captured: {error:#}"));
}

pub fn tell_of_damage(written: &Written) {
    if let Some(problem) = &written.problem {
        complain(format_args!("{} is not whole: {problem}", written.path.display()));
    }
}
