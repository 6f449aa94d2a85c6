//! The dumps that a job's driver writes by itself, on a fault.

use std::collections::HashSet;
use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::sync::LazyLock;
use std::time::Duration;

use regex::Regex;
use rustix::fs::inotify::{self, CreateFlags, WatchFlags};

use crate::capture::take_turn;
use crate::job::Tree;
use crate::label::own_rank;
use crate::{Process, Written, folder};

/// [`Arrivals::file`] as the driver expands it, and the number that a capture may have added.
static NAME: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"^pid(\d+)\.\d+(-\d+)?\.nvcudmp").expect("the pattern is valid"));

#[derive(Debug)]
pub struct Arrivals {
    folder: PathBuf,
    /// Without it, thousands of ranks would list a shared file system ten times a second.
    changes: Option<File>,
    /// Files that have been looked at, and left.
    seen: HashSet<PathBuf>,
}

/// One process's dump, and who wrote it.
#[derive(Clone, Debug)]
pub struct Taken {
    pub pid: u32,
    /// `None` if it was gone when the dump was found.
    pub process: Option<Process>,
    pub rank: Option<u32>,
    pub written: Written,
}

impl Arrivals {
    pub fn new(folder: PathBuf) -> Self {
        Self { changes: watch(&folder).ok(), folder, seen: HashSet::new() }
    }

    /// The name to give the driver.
    pub fn file(&self) -> PathBuf {
        self.folder.join("pid%p.%t.nvcudmp")
    }

    /// The faults since the last call, once their dumps are written. Dumps that somebody asked for
    /// are left in the folder.
    pub fn faults(&mut self, job: &Tree, patience: Duration) -> Vec<Taken> {
        // All ranks are read first, while the processes may still be there.
        let found: Vec<_> =
            self.new_files().into_iter().filter_map(|it| identify(it, job)).collect();
        let mut faults = Vec::new();
        for Arrival { path, pid, process, rank, is_numbered } in found {
            // A capture by hand moves its own dump.
            let _turn = process.map(|process| take_turn(&process, patience));
            if !path.exists() {
                continue;
            }
            let mut written = Written::wait_for(path, process, patience);
            if !is_numbered {
                written = written.clone().numbered().unwrap_or(written);
            }
            self.seen.insert(written.path.clone());
            let has_died = !process.is_some_and(|process| process.is_running());
            if written.is_fault || written.problem.is_some() && has_died && !is_numbered {
                faults.push(Taken { pid, process, rank, written });
            }
        }
        faults
    }

    /// A dump that the caller has asked for is no arrival, whatever it shows.
    pub fn claim(&mut self, dump: &Written) {
        self.seen.insert(dump.path.clone());
    }

    fn new_files(&mut self) -> Vec<PathBuf> {
        if self.changes.as_mut().is_some_and(|events| events.read(&mut [0; 64 << 10]).is_err()) {
            return Vec::new();
        }
        // The job may have cleaned its working folder.
        if !self.folder.exists() && folder::make(&self.folder).is_ok() {
            self.changes = watch(&self.folder).ok();
        }
        let entries = self.folder.read_dir().into_iter().flatten().flatten();
        let paths: HashSet<PathBuf> = entries.map(|entry| entry.path()).collect();
        self.seen.retain(|path| paths.contains(path));
        let mut new: Vec<PathBuf> = paths.difference(&self.seen).cloned().collect();
        new.sort();
        new
    }
}

struct Arrival {
    path: PathBuf,
    pid: u32,
    process: Option<Process>,
    rank: Option<u32>,
    is_numbered: bool,
}

fn identify(path: PathBuf, job: &Tree) -> Option<Arrival> {
    let name = NAME.captures(path.file_name()?.to_str()?)?;
    let (pid, is_numbered) = (name[1].parse().ok()?, name.get(2).is_some());
    let process = job.processes().into_iter().find(|process| process.own_pid() == pid);
    let rank = process.map_or_else(|| job.rank_of_command(pid), own_rank);
    Some(Arrival { pid: process.map_or(pid, |it| it.pid()), path, process, rank, is_numbered })
}

fn watch(folder: &Path) -> io::Result<File> {
    let events = inotify::init(CreateFlags::CLOEXEC | CreateFlags::NONBLOCK)?;
    let entries = WatchFlags::CREATE | WatchFlags::MOVE | WatchFlags::DELETE;
    inotify::add_watch(&events, folder, entries | WatchFlags::DELETE_SELF | WatchFlags::MOVE_SELF)?;
    Ok(events.into())
}
