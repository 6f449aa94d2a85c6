//! A dump's file, from when the driver begins it.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use pcmap_core::internal::{Dump, ErrorExt, FileStamp, Span};
use pcmap_core::{Error, Result};
use rustix::fs::{Mode, OFlags};

use crate::Process;

const POLL: Duration = Duration::from_millis(50);
/// How long a damaged file that nobody has open may stay unchanged before it counts as final.
const ABANDONED: Duration = Duration::from_secs(5);

/// A dump that will grow no more.
#[derive(Clone, Debug)]
pub struct DumpFile {
    pub path: PathBuf,
    /// Why it is not whole.
    pub problem: Option<Error>,
    /// Whether it records an exception or a trap, as one that was merely asked for doesn't.
    pub is_fault: bool,
}

/// One process's dump, and who wrote it.
#[derive(Clone, Debug)]
pub struct ProcessDump {
    pub pid: u32,
    /// `None` if it was gone when the dump was found.
    pub process: Option<Process>,
    pub rank: Option<u32>,
    pub file: DumpFile,
}

impl DumpFile {
    /// Makes the file its owner's alone. Then waits until the writer has closed it and it reads as
    /// a whole dump, or until it has not changed for `stall_limit`.
    pub(crate) fn wait_for(path: PathBuf, writer: Option<Process>, stall_limit: Duration) -> Self {
        make_private(&path);
        let (mut stamp, mut changed) = (FileStamp::at(&path), Instant::now());
        let mut last_read = None;
        loop {
            std::thread::sleep(POLL);
            let writer = writer.filter(Process::is_running);
            let is_open = writer.is_some_and(|writer| has_open(&writer, &path));
            if stamp != FileStamp::at(&path) {
                (stamp, changed, last_read) = (FileStamp::at(&path), Instant::now(), None);
                continue;
            }
            let quiet = changed.elapsed();
            if is_open && quiet < stall_limit {
                continue;
            }
            let dump = last_read.take().unwrap_or_else(|| Self::read(path.clone()));
            if dump.problem.is_none() || writer.is_none() || quiet > ABANDONED.min(stall_limit) {
                return dump;
            }
            last_read = Some(dump);
        }
    }

    fn read(path: PathBuf) -> Self {
        match Span::open(&path).and_then(|span| Dump::read(&span)) {
            Ok(dump) => {
                Self { path, is_fault: dump.has_fault(), problem: dump.problems.first().cloned() }
            }
            Err(error) => Self { path, problem: Some(error), is_fault: false },
        }
    }

    /// Moves it out of the way of its process's next dump.
    pub(crate) fn rename_aside(mut self) -> Result<Self> {
        self.move_to(unused_name(&self.path))?;
        Ok(self)
    }

    pub fn move_to(&mut self, path: PathBuf) -> Result<()> {
        let failed = |cause| Error::io(format_args!("renaming {}", self.path.display()), &cause);
        std::fs::rename(&self.path, &path).map_err(failed)?;
        self.path = path;
        Ok(())
    }
}

/// `path` itself if it is free, and else the first of `core-1.nvcudmp`, `core-2.nvcudmp`… that is.
fn unused_name(path: &Path) -> PathBuf {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    let end = name.rfind(".nvcudmp").unwrap_or(name.trim_end_matches(".gz").len());
    let (stem, extension) = name.split_at(end);
    let (mut candidate, mut number) = (path.to_owned(), 0);
    while candidate.symlink_metadata().is_ok() {
        number += 1;
        candidate.set_file_name(format!("{stem}-{number}{extension}"));
    }
    candidate
}

/// Never through a link: root may be capturing another user's job.
fn make_private(path: &Path) {
    let flags = OFlags::RDONLY | OFlags::NOFOLLOW | OFlags::NONBLOCK | OFlags::CLOEXEC;
    if let Ok(file) = rustix::fs::open(path, flags, Mode::empty()) {
        // Some file systems have no modes.
        let _ = rustix::fs::fchmod(file, Mode::RUSR | Mode::WUSR);
    }
}

fn has_open(process: &Process, path: &Path) -> bool {
    let identity = |path: &Path| path.metadata().ok().map(|it| (it.dev(), it.ino()));
    // By name first: asking about a file on a dead server would hang.
    let mut open = process.open_files().into_iter();
    open.any(|(link, to)| to.file_name() == path.file_name() && identity(&link) == identity(path))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_number_goes_before_the_extension() {
        let folder = tempfile::tempdir().unwrap();
        let next = |name: &str| {
            let path = unused_name(&folder.path().join(name));
            std::fs::write(&path, "").unwrap();
            path.file_name().unwrap().display().to_string()
        };
        assert_eq!([0; 3].map(|_| next("a.nvcudmp.gz"))[1..], ["a-1.nvcudmp.gz", "a-2.nvcudmp.gz"]);
        assert_eq!([0; 2].map(|_| next("core.12")), ["core.12", "core.12-1"]);
    }
}
