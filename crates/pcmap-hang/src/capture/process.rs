//! A running process, as `/proc` shows it.

use std::fs;
use std::path::{Path, PathBuf};

use pcmap_core::{Error, ErrorKind, Result};

use super::Environment;

/// A pid and its start time, which no later process shares.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Process {
    pub(super) pid: u32,
    pub(super) started: u64,
}

/// What `/proc/PID/stat` says.
#[derive(Debug, PartialEq, Eq)]
struct Stat {
    state: char,
    parent: u32,
    group: i32,
    /// The group that has its terminal, or -1 with no terminal.
    foreground: i32,
    started: u64,
}

impl Stat {
    fn of(pid: u32) -> Option<Self> {
        Self::parse(&String::from_utf8_lossy(&fs::read(format!("/proc/{pid}/stat")).ok()?))
    }

    fn is_live(&self) -> bool {
        !matches!(self.state, 'Z' | 'X')
    }

    fn parse(text: &str) -> Option<Self> {
        // The name before it may hold anything.
        let mut fields = text.rsplit_once(')')?.1.split_whitespace();
        Some(Self {
            state: fields.next()?.chars().next()?,
            parent: fields.next()?.parse().ok()?,
            group: fields.next()?.parse().ok()?,
            foreground: fields.nth(2)?.parse().ok()?,
            started: fields.nth(13)?.parse().ok()?,
        })
    }
}

impl Process {
    pub fn find(pid: u32) -> Result<Self> {
        let missing = || Error::new(ErrorKind::Io, format!("there is no process {pid}"));
        Ok(Self { pid, started: Stat::of(pid).ok_or_else(missing)?.started })
    }

    /// Every live process, with its parent's pid. Older ones come first.
    pub fn all() -> Vec<(Self, u32)> {
        let entries = fs::read_dir("/proc").into_iter().flatten().flatten();
        let live = |entry: fs::DirEntry| {
            let pid = entry.file_name().to_str()?.parse().ok()?;
            let stat = Stat::of(pid).filter(Stat::is_live)?;
            Some((Self { pid, started: stat.started }, stat.parent))
        };
        let mut all: Vec<_> = entries.filter_map(live).collect();
        all.sort_by_key(|(process, _)| (process.started, process.pid));
        all
    }

    fn stat(&self) -> Option<Stat> {
        Stat::of(self.pid).filter(|stat| stat.started == self.started)
    }

    pub fn is_running(&self) -> bool {
        self.stat().is_some_and(|stat| stat.is_live())
    }

    /// By a signal or a debugger.
    pub fn is_stopped(&self) -> bool {
        self.stat().is_some_and(|stat| matches!(stat.state, 'T' | 't'))
    }

    /// `None` with no terminal, and else whether the terminal's Ctrl-C reaches it.
    pub(super) fn is_in_foreground(&self) -> Option<bool> {
        let stat = self.stat().filter(|stat| stat.foreground != -1)?;
        Some(stat.group == stat.foreground)
    }

    pub fn name(&self) -> String {
        let name = fs::read(self.file("comm")).unwrap_or_default();
        String::from_utf8_lossy(&name).trim_end().to_owned()
    }

    fn environment(&self) -> std::io::Result<Environment> {
        Ok(Environment::parse(&fs::read(self.file("environ"))?))
    }

    /// Its environment, or its nearest ancestor's if that is blank. A worker that renames itself
    /// with `setproctitle` overwrites what `/proc` shows.
    pub fn inherited_environment(&self) -> std::io::Result<Environment> {
        let own = self.environment()?;
        let parent = |child: &Self| {
            Self::find(child.stat()?.parent).ok().filter(|parent| parent.started <= child.started)
        };
        let ancestors = std::iter::successors(own.is_empty().then_some(*self), parent).skip(1);
        let mut environments = ancestors.map_while(|ancestor| ancestor.environment().ok());
        Ok(environments.find(|environment| !environment.is_empty()).unwrap_or(own))
    }

    /// The rank that its launcher gave it. An ancestor's would count something else.
    pub fn rank(&self) -> Option<u32> {
        self.environment().ok()?.rank()
    }

    /// What `getpid` tells it, which differs in a container.
    pub(super) fn own_pid(&self) -> u32 {
        let status = fs::read(self.file("status")).unwrap_or_default();
        let status = String::from_utf8_lossy(&status);
        let pids = status.lines().find_map(|line| line.strip_prefix("NSpid:"));
        pids.and_then(|pids| pids.split_whitespace().last()?.parse().ok()).unwrap_or(self.pid)
    }

    pub(super) fn shares_namespace(&self, kind: &str) -> bool {
        let ours = fs::read_link(format!("/proc/self/ns/{kind}")).ok();
        fs::read_link(self.file("ns").join(kind)).ok() == ours
    }

    /// Our way to what it calls `path`: the plain one where there is one, which outlives it.
    pub(super) fn reach(&self, path: &Path) -> PathBuf {
        let (start, rest) = path.strip_prefix("/").map_or(("cwd", path), |rest| ("root", rest));
        let is_ours = self.shares_namespace("mnt");
        let plain = fs::read_link(self.file(start)).ok().filter(|start| is_ours && start.exists());
        plain.unwrap_or_else(|| self.file(start)).join(rest)
    }

    pub fn has_loaded_the_driver(&self) -> bool {
        let maps = fs::read(self.file("maps")).unwrap_or_default();
        String::from_utf8_lossy(&maps).contains("/libcuda.so")
    }

    pub fn pid(&self) -> u32 {
        self.pid
    }

    /// In clock ticks since boot.
    pub fn started(&self) -> u64 {
        self.started
    }

    pub fn program(&self) -> Option<PathBuf> {
        fs::read_link(self.file("exe")).ok()
    }

    /// Each descriptor's link, and what it points to.
    pub fn open_files(&self) -> Vec<(PathBuf, PathBuf)> {
        let links = fs::read_dir(self.file("fd")).into_iter().flatten().flatten();
        links.filter_map(|link| Some((link.path(), fs::read_link(link.path()).ok()?))).collect()
    }

    fn file(&self, name: &str) -> PathBuf {
        format!("/proc/{}/{name}", self.pid).into()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_cannot_pose_as_other_fields() {
        let text = "7 (a) S 1 (b) R 42 9 3 34816 11 4194304 0 0 0 0 0 0 0 0 20 0 1 0 5551 8 9";
        let stat = Stat { state: 'R', parent: 42, group: 9, foreground: 11, started: 5551 };
        assert_eq!(Stat::parse(text), Some(stat));
    }
}
