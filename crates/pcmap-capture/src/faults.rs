//! The dumps that a job's driver writes by itself, on a fault.

use std::collections::HashSet;
use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::sync::LazyLock;
use std::time::Duration;

use regex::Regex;
use rustix::fs::inotify::{self, CreateFlags, WatchFlags};

use crate::capture::lock_dumps_of;
use crate::job::Tree;
use crate::label::own_rank;
use crate::{DumpFile, Process, ProcessDump, folder};

/// [`FaultWatcher::file`] as the driver expands it, and the number that a capture may have added.
static NAME: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"^pid(\d+)\.\d+(-\d+)?\.nvcudmp").expect("the pattern is valid"));

#[derive(Debug)]
pub struct FaultWatcher {
    folder: PathBuf,
    /// inotify events. Without them, thousands of ranks would list a shared file system ten times a second.
    changes: Option<File>,
    /// Files that have been dealt with.
    seen: HashSet<PathBuf>,
}

impl FaultWatcher {
    pub fn new(folder: PathBuf) -> Self {
        Self { changes: watch(&folder).ok(), folder, seen: HashSet::new() }
    }

    /// The name to give the driver.
    pub fn file(&self) -> PathBuf {
        self.folder.join("pid%p.%t.nvcudmp")
    }

    /// The faults since the last call, once their dumps are written. Dumps that somebody asked for
    /// are left in the folder.
    pub fn take_new(&mut self, job: &Tree, stall_limit: Duration) -> Vec<ProcessDump> {
        // Look up every rank before waiting for a dump: the processes may soon be gone.
        let found: Vec<_> =
            self.new_files().into_iter().filter_map(|it| identify(it, job)).collect();
        let mut faults = Vec::new();
        for NewFile { path, pid, process, rank, is_renamed } in found {
            // A `pcmap capture` that is under way renames its dump, so wait for it.
            let _lock = process.map(|process| lock_dumps_of(&process, stall_limit));
            if !path.exists() {
                continue;
            }
            let mut file = DumpFile::wait_for(path, process, stall_limit);
            if !is_renamed {
                file = file.clone().rename_aside().unwrap_or(file);
            }
            self.seen.insert(file.path.clone());
            let has_died = !process.is_some_and(|process| process.is_running());
            if file.is_fault || file.problem.is_some() && has_died && !is_renamed {
                faults.push(ProcessDump { pid, process, rank, file });
            }
        }
        faults
    }

    /// Keeps a dump that the caller asked for out of [`Self::take_new`], even if it shows a fault.
    pub fn ignore(&mut self, dump: &DumpFile) {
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

struct NewFile {
    path: PathBuf,
    pid: u32,
    process: Option<Process>,
    rank: Option<u32>,
    is_renamed: bool,
}

fn identify(path: PathBuf, job: &Tree) -> Option<NewFile> {
    let name = NAME.captures(path.file_name()?.to_str()?)?;
    let (pid, is_renamed) = (name[1].parse().ok()?, name.get(2).is_some());
    let process = job.processes().into_iter().find(|process| process.own_pid() == pid);
    let rank = process.map_or_else(|| job.rank_of_command(pid), own_rank);
    Some(NewFile { pid: process.map_or(pid, |it| it.pid()), path, process, rank, is_renamed })
}

fn watch(folder: &Path) -> io::Result<File> {
    let events = inotify::init(CreateFlags::CLOEXEC | CreateFlags::NONBLOCK)?;
    let entries = WatchFlags::CREATE | WatchFlags::MOVE | WatchFlags::DELETE;
    inotify::add_watch(&events, folder, entries | WatchFlags::DELETE_SELF | WatchFlags::MOVE_SELF)?;
    Ok(events.into())
}
