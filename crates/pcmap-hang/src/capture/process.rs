//! A running process, as `/proc` shows it.

use std::fs;
use std::path::PathBuf;

use pcmap_core::{Error, ErrorKind, Result};

/// A pid and its start time, which no later process shares.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Process {
    pid: u32,
    started: u64,
}

/// What `/proc/PID/stat` says.
#[derive(Debug, PartialEq, Eq)]
struct Stat {
    state: char,
    parent: u32,
    started: u64,
}

impl Stat {
    fn of(pid: u32) -> Option<Self> {
        Self::parse(&String::from_utf8_lossy(&fs::read(format!("/proc/{pid}/stat")).ok()?))
    }

    fn parse(text: &str) -> Option<Self> {
        // The name before it may hold anything.
        let mut fields = text.rsplit_once(')')?.1.split_whitespace();
        Some(Self {
            state: fields.next()?.chars().next()?,
            parent: fields.next()?.parse().ok()?,
            started: fields.nth(17)?.parse().ok()?,
        })
    }
}

impl Process {
    pub fn find(pid: u32) -> Result<Self> {
        let missing = || Error::new(ErrorKind::Io, format!("there is no process {pid}"));
        Ok(Self { pid, started: Stat::of(pid).ok_or_else(missing)?.started })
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
