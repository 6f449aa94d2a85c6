//! The names that tell a job's dumps apart.

use std::path::PathBuf;

use crate::process::descendants;
use crate::template::host_name;
use crate::{DumpFile, Process, Target};

#[derive(Debug)]
pub struct LabelledDump {
    pub pid: u32,
    pub label: String,
    pub file: DumpFile,
    /// A dump of the same process to compare it with.
    pub earlier: Option<PathBuf>,
}

/// The rank that its launcher gave it, unless another GPU process has inherited the same. Such
/// workers get their true ranks at run time, where `/proc` does not show them.
pub fn own_rank(process: Process) -> Option<u32> {
    let (rank, variable) = process.rank()?;
    let has_it = |process: &Process| process.rank() == Some((rank, variable));
    let Some(first) = process.ancestors().take_while(has_it).last() else { return Some(rank) };
    let mut inheritors = descendants(&Process::all(), first, &[process]);
    inheritors.push(first);
    let uses_a_gpu =
        |process| !Target::of(process).is_err_and(|obstacle| obstacle.is_no_gpu_process());
    (!inheritors.into_iter().filter(has_it).any(uses_a_gpu)).then_some(rank)
}

/// A different label for each pid and rank. `chosen` is the user's.
pub fn labels(processes: &[(u32, Option<u32>)], chosen: Option<&str>) -> Vec<String> {
    let is_sole = |rank| processes.iter().filter(|other| other.1 == Some(rank)).count() == 1;
    let label = |(index, &(pid, rank)): (usize, &(u32, Option<u32>))| match (chosen, rank) {
        (Some(chosen), _) if index == 0 => chosen.to_owned(),
        (Some(chosen), _) => format!("{chosen}-pid{pid}"),
        (None, Some(rank)) if is_sole(rank) => format!("rank{rank}"),
        (None, _) => format!("{}-pid{pid}", host_name()),
    };
    processes.iter().enumerate().map(label).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_rank_that_two_processes_have_names_neither() {
        let processes = [(10, Some(0)), (11, Some(1)), (12, Some(1))];
        let by_pid = |pid| format!("{}-pid{pid}", host_name());
        assert_eq!(labels(&processes, None), ["rank0".into(), by_pid(11), by_pid(12)]);
        assert_eq!(labels(&processes, Some("a")), ["a", "a-pid11", "a-pid12"]);
    }
}
