//! Dumps of several processes at once, each with its label.

use std::collections::HashSet;
use std::os::unix::fs::MetadataExt;
use std::time::Duration;

use pcmap_hang::capture::{Capture, Process, Target, Written, host_name};

use crate::output::complain;

#[derive(Clone, Debug)]
pub struct Taken {
    pub pid: u32,
    pub label: String,
    pub written: Written,
}

pub fn label(rank: Option<u32>, pid: u32) -> String {
    rank.map_or_else(|| format!("{}-pid{pid}", host_name()), |rank| format!("rank{rank}"))
}

/// Those that have the driver's pipe. Parents must come first: children inherit a pipe whose name
/// has no `%p`.
pub fn gpu_processes(
    processes: impl IntoIterator<Item = Process>,
) -> Vec<(u32, anyhow::Result<Target>)> {
    let mut pipes = HashSet::new();
    let mut is_new = |target: &Target| {
        target.pipe.metadata().is_ok_and(|pipe| pipes.insert((pipe.dev(), pipe.ino())))
    };
    let candidate = |process: Process| match Target::of(process) {
        Ok(target) => is_new(&target).then_some((process.pid(), Ok(target))),
        Err(obstacle) if obstacle.is_no_gpu_process() => None,
        Err(obstacle) => Some((process.pid(), Err(anyhow::anyhow!(obstacle)))),
    };
    processes.into_iter().filter_map(candidate).collect()
}

/// All at once, so that they show one moment. Says on stderr how each went.
pub fn capture(targets: &[Target], patience: Duration, own_label: Option<&str>) -> Vec<Taken> {
    let take = |target: &Target| {
        let file = target.file();
        let sharers = targets.iter().filter(|other| other.file() == file).count();
        anyhow::ensure!(
            sharers == 1,
            "{sharers} processes would write {}; capture one at a time, and next time put %p in CUDA_COREDUMP_FILE",
            file.display()
        );
        Ok(Capture::new(target, patience).take()?)
    };
    let outcomes: Vec<_> = std::thread::scope(|scope| {
        let threads: Vec<_> = targets.iter().map(|target| scope.spawn(|| take(target))).collect();
        let joined = threads.into_iter().map(|thread| thread.join());
        joined.map(|it| it.unwrap_or_else(|panic| std::panic::resume_unwind(panic))).collect()
    });
    let mut dumps = Vec::new();
    for (target, outcome) in targets.iter().zip(outcomes) {
        let pid = target.process.pid();
        match outcome {
            Ok(written) => {
                if let Some(problem) = &written.problem {
                    complain(format_args!("{} is not whole: {problem}", written.path.display()));
                }
                let label = own_label.map_or_else(|| label(target.rank, pid), str::to_owned);
                add(&mut dumps, Taken { pid, label, written });
            }
            Err(error) => complain(format_args!("{pid} is not captured: {error:#}")),
        }
    }
    dumps
}

/// Keeps labels distinct, since one rank can have several GPU processes.
pub fn add(dumps: &mut Vec<Taken>, mut dump: Taken) {
    if dumps.iter().any(|other| other.label == dump.label) {
        dump.label += &format!("-pid{}", dump.pid);
    }
    dumps.push(dump);
}
