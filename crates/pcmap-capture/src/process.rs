//! A running process, as `/proc` shows it.

use std::collections::HashMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use pcmap_core::internal::ErrorExt;
use pcmap_core::{Error, ErrorKind, Result};
use procfs_core::FromRead;
use procfs_core::process::Stat;

use crate::Environment;

/// A pid and its start time, which no later process shares.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Process {
    pid: u32,
    started: u64,
}

fn stat_of(pid: u32) -> Option<Stat> {
    Stat::from_file(format!("/proc/{pid}/stat")).ok()
}

/// The state is that of the main thread, which the others can outlive.
fn is_live(stat: &Stat) -> bool {
    !matches!(stat.state, 'Z' | 'X') || stat.num_threads > 1
}

impl Process {
    pub fn find(pid: u32) -> Result<Self> {
        let missing = || Error::new(ErrorKind::Io, format!("there is no process {pid}"));
        Ok(Self { pid, started: stat_of(pid).ok_or_else(missing)?.starttime })
    }

    /// Every live process, with its parent's pid. Older ones come first.
    pub(crate) fn all() -> Vec<(Self, u32)> {
        let entries = fs::read_dir("/proc").into_iter().flatten().flatten();
        let live = |entry: fs::DirEntry| {
            let pid = entry.file_name().to_str()?.parse().ok()?;
            let stat = stat_of(pid).filter(is_live)?;
            Some((Self { pid, started: stat.starttime }, stat.ppid.cast_unsigned()))
        };
        let mut all: Vec<_> = entries.filter_map(live).collect();
        all.sort_by_key(|(process, _)| (process.started, process.pid));
        all
    }

    fn stat(&self) -> Option<Stat> {
        stat_of(self.pid).filter(|stat| stat.starttime == self.started)
    }

    pub fn is_running(&self) -> bool {
        self.stat().is_some_and(|stat| is_live(&stat))
    }

    /// By a signal or a debugger.
    pub(crate) fn is_stopped(&self) -> bool {
        self.stat().is_some_and(|stat| matches!(stat.state, 'T' | 't'))
    }

    /// Whether a terminal's Ctrl-C reaches it.
    pub(crate) fn is_in_foreground(&self) -> bool {
        self.stat().is_some_and(|stat| stat.pgrp == stat.tpgid)
    }

    pub(crate) fn is_in_our_group(&self) -> bool {
        let ours = stat_of(std::process::id());
        self.stat().zip(ours).is_some_and(|(stat, ours)| stat.pgrp == ours.pgrp)
    }

    pub(crate) fn is_traced(&self) -> bool {
        self.status("TracerPid").is_some_and(|pid| pid != "0")
    }

    /// Signal n is bit n - 1.
    pub(crate) fn pending_signals(&self) -> u64 {
        self.status("ShdPnd").and_then(|mask| u64::from_str_radix(&mask, 16).ok()).unwrap_or(0)
    }

    /// The last word of a line of `/proc/PID/status`. procfs refuses the whole file if the process's
    /// name is not UTF-8, or if a sandbox's kernel leaves out a line.
    fn status(&self, name: &str) -> Option<String> {
        let status = fs::read(self.file("status")).ok()?;
        let status = String::from_utf8_lossy(&status);
        let line = status.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(':'))?;
        line.split_whitespace().last().map(str::to_owned)
    }

    /// Nearest first.
    pub(crate) fn ancestors(&self) -> impl Iterator<Item = Self> + use<> {
        let parent = |child: &Self| {
            let parent = Self::find(child.stat()?.ppid.cast_unsigned()).ok();
            parent.filter(|parent| parent.started <= child.started)
        };
        std::iter::successors(Some(*self), parent).skip(1)
    }

    pub fn name(&self) -> String {
        self.stat().map(|stat| stat.comm).unwrap_or_default()
    }

    fn environment(&self) -> std::io::Result<Environment> {
        Ok(Environment::parse(&fs::read(self.file("environ"))?))
    }

    /// Its environment, or its nearest ancestor's if that is blank. A worker that renames itself
    /// with `setproctitle` overwrites what `/proc` shows.
    pub(crate) fn inherited_environment(&self) -> std::io::Result<Environment> {
        let own = self.environment()?;
        if !own.is_empty() {
            return Ok(own);
        }
        let mut environments = self.ancestors().map_while(|ancestor| ancestor.environment().ok());
        Ok(environments.find(|environment| !environment.is_empty()).unwrap_or(own))
    }

    /// The rank that its launcher gave it. An ancestor's is not used: it may count nodes.
    pub(crate) fn rank(&self) -> Option<(u32, &'static str)> {
        self.environment().ok()?.rank()
    }

    /// What `getpid` tells it, which differs in a container.
    pub(crate) fn own_pid(&self) -> u32 {
        self.status("NSpid").and_then(|pid| pid.parse().ok()).unwrap_or(self.pid)
    }

    pub(crate) fn shares_namespace(&self, kind: &str) -> bool {
        let ours = fs::read_link(format!("/proc/self/ns/{kind}")).ok();
        fs::read_link(self.file("ns").join(kind)).ok() == ours
    }

    /// Its `path`, as we can open it. A path under `/proc/PID` ends with the process, so that is
    /// used only across mount namespaces.
    pub(crate) fn resolve_path(&self, path: &Path) -> PathBuf {
        let (start, rest) = path.strip_prefix("/").map_or(("cwd", path), |rest| ("root", rest));
        let is_ours = self.shares_namespace("mnt");
        let plain = fs::read_link(self.file(start)).ok().filter(|start| is_ours && start.exists());
        plain.unwrap_or_else(|| self.file(start)).join(rest)
    }

    /// The `libcuda` that it has loaded.
    pub(crate) fn driver_library(&self) -> Option<PathBuf> {
        let maps = fs::read(self.file("maps")).ok()?;
        let maps = String::from_utf8_lossy(&maps);
        let line = maps.lines().find(|line| line.contains("/libcuda.so"))?;
        Some(line[line.find('/')?..].into())
    }

    pub fn pid(&self) -> u32 {
        self.pid
    }

    /// In clock ticks since boot.
    pub fn started(&self) -> u64 {
        self.started
    }

    pub(crate) fn unix_start_time(&self) -> u64 {
        let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs();
        let booted = now.saturating_add_signed(-rustix::system::sysinfo().uptime);
        booted + self.started / rustix::param::clock_ticks_per_second()
    }

    pub fn program(&self) -> Option<PathBuf> {
        fs::read_link(self.file("exe")).ok()
    }

    /// Each descriptor's link, and what it points to.
    pub fn open_files(&self) -> Vec<(PathBuf, PathBuf)> {
        let links = fs::read_dir(self.file("fd")).into_iter().flatten().flatten();
        links.filter_map(|link| Some((link.path(), fs::read_link(link.path()).ok()?))).collect()
    }

    pub(crate) fn file(&self, name: &str) -> PathBuf {
        format!("/proc/{}/{name}", self.pid).into()
    }
}

/// `table` pairs each process with its parent's pid.
pub(crate) fn descendants(
    table: &[(Process, u32)],
    root: Process,
    left_out: &[Process],
) -> Vec<Process> {
    let mut children: HashMap<u32, Vec<Process>> = HashMap::new();
    for &(process, parent) in table.iter().filter(|(it, _)| *it != root && !left_out.contains(it)) {
        children.entry(parent).or_default().push(process);
    }
    let (mut found, mut next) = (vec![root], 0);
    while let Some(&parent) = found.get(next) {
        let own = children.remove(&parent.pid()).unwrap_or_default().into_iter();
        // The table is not read in one instant, and an older "child" means a reused pid.
        found.extend(own.filter(|child| child.started() >= parent.started()));
        next += 1;
    }
    found.split_off(1)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// With as many fields as Linux 2.6 gives.
    fn stat(start: &str) -> Stat {
        Stat::from_read(format!("{start}{}", " 0".repeat(22)).as_bytes()).unwrap()
    }

    #[test]
    fn a_name_cannot_pose_as_other_fields() {
        let Stat { state, ppid, pgrp, tpgid, num_threads, starttime, .. } =
            stat("7 (a) S 1 (b) R 42 9 3 34816 11 4194304 0 0 0 0 0 0 0 0 20 0 1 0 5551");
        assert_eq!((state, ppid, pgrp, tpgid, num_threads, starttime), ('R', 42, 9, 11, 1, 5551));
    }

    #[test]
    fn a_process_lives_until_its_last_thread_ends() {
        let zombie = |threads| {
            stat(&format!("7 (a) Z 42 9 3 0 -1 4194304 0 0 0 0 0 0 0 0 20 0 {threads} 0 5551"))
        };
        assert_eq!([1, 2].map(zombie).each_ref().map(is_live), [false, true]);
    }

    #[test]
    fn only_what_descends_from_us_belongs_to_the_job() {
        // Pid, start time and parent.
        let table = [
            (1, 0, 0),
            (5, 1, 1),
            (10, 20, 5),  // Us.
            (11, 21, 5),  // A sibling.
            (12, 21, 10), // Ours from before the job,
            (13, 30, 12), // and its later child.
            (14, 25, 10),
            (3, 26, 14),
            (15, 2, 14), // The child of an earlier 14.
            (16, 27, 15),
        ]
        .map(|(pid, started, parent)| (Process { pid, started }, parent));
        let found = descendants(&table, table[2].0, &[table[4].0]);
        assert_eq!(found.iter().map(Process::pid).collect::<Vec<_>>(), [14, 3]);
    }
}
