//! The folder that a job's dumps appear in.

use std::collections::HashSet;
use std::fs::{self, File};
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use anyhow::Context;
use pcmap_hang::capture::host_name;
use rustix::fs::inotify;

/// It is removed if it stays empty.
#[derive(Debug)]
pub struct DumpFolder {
    pub path: PathBuf,
    /// Without it, thousands of ranks would list a shared file system ten times a second.
    creations: Option<File>,
    seen: HashSet<PathBuf>,
}

impl DumpFolder {
    pub fn new(parent: &Path) -> anyhow::Result<Self> {
        let path = make_within(parent).or_else(|cause| {
            // A job may well run in a folder that it cannot write.
            if parent == Path::new(".") { make_within(&std::env::temp_dir()) } else { Err(cause) }
        });
        let path = path.with_context(|| format!("--dumps {}", parent.display()))?;
        Ok(Self { creations: watch(&path).ok(), path, seen: HashSet::new() })
    }

    /// Those that have appeared since the last call.
    pub fn new_files(&mut self) -> Vec<PathBuf> {
        if self.creations.as_mut().is_some_and(|events| events.read(&mut [0; 4096]).is_err()) {
            return Vec::new();
        }
        let paths = self.path.read_dir().into_iter().flatten().flatten().map(|entry| entry.path());
        paths.filter(|path| self.seen.insert(path.clone())).collect()
    }
}

impl Drop for DumpFolder {
    fn drop(&mut self) {
        let _ = fs::remove_dir(&self.path);
    }
}

fn make_within(parent: &Path) -> io::Result<PathBuf> {
    fs::create_dir_all(parent)?;
    let prefix = format!("pcmap-dumps.{}.", host_name());
    std::path::absolute(tempfile::Builder::new().prefix(&prefix).tempdir_in(parent)?.keep())
}

fn watch(folder: &Path) -> io::Result<File> {
    let events = inotify::init(inotify::CreateFlags::CLOEXEC | inotify::CreateFlags::NONBLOCK)?;
    inotify::add_watch(
        &events,
        folder,
        inotify::WatchFlags::CREATE | inotify::WatchFlags::MOVED_TO,
    )?;
    Ok(events.into())
}
