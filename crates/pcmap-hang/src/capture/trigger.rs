//! Asks the driver for a dump, and tells when one is whole.

use std::fs::File;
use std::io::{self, Read, Write};
use std::os::unix::fs::{FileTypeExt, MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant, SystemTime};

use pcmap_core::dump::Dump;
use pcmap_core::span::Span;
use pcmap_core::stamp::FileStamp;
use pcmap_core::{Error, ErrorKind, Result};
use rustix::fs::OFlags;
use rustix::io::Errno;

use super::template::Template;
use super::{Process, Target};

const POLL: Duration = Duration::from_millis(50);
/// A short write may not trigger a dump, and this much is known to.
const TRIGGER_SIZE: usize = 1 << 20;
/// How long a damaged file that nobody has open may stay unchanged before it counts as final.
const ABANDONED: Duration = Duration::from_secs(5);

/// One request to one process.
#[derive(Debug)]
pub struct Capture<'a> {
    target: &'a Target,
    /// How long the driver may show no progress.
    patience: Duration,
}

/// A dump that will grow no more.
#[derive(Clone, Debug)]
pub struct Written {
    pub path: PathBuf,
    /// Why it is not whole.
    pub problem: Option<Error>,
}

fn open_fifo(path: &Path, for_writing: bool) -> io::Result<File> {
    let mut options = File::options();
    options.read(!for_writing).write(for_writing);
    let file = options.custom_flags(OFlags::NONBLOCK.bits().cast_signed()).open(path)?;
    if !file.metadata()?.file_type().is_fifo() {
        return Err(io::Error::other("it is no pipe"));
    }
    Ok(file)
}

impl<'a> Capture<'a> {
    pub fn new(target: &'a Target, patience: Duration) -> Self {
        Self { target, patience }
    }

    pub fn take(&self) -> Result<Written> {
        let Target { process, pipe, files, .. } = self.target;
        let failed = |cause: io::Error| match Errno::from_io_error(&cause) {
            Some(Errno::NXIO) => {
                Error::new(ErrorKind::Io, format!("nobody reads its pipe {}", pipe.display()))
            }
            _ => Error::io(pipe.display(), &cause),
        };
        let existing = || files.iter().flat_map(Template::existing).collect::<Vec<_>>();
        self.wait_for_an_unused_name();
        let before = existing();
        let mut writer = open_fifo(pipe, true).map_err(failed)?;
        // Held until the dump starts, so that two requests never share one.
        if writer.try_lock().is_err_and(|it| matches!(it, std::fs::TryLockError::WouldBlock)) {
            return Err(Error::new(ErrorKind::Io, "another pcmap is capturing it"));
        }
        let (mut unsent, asked) = (&vec![0; TRIGGER_SIZE][..], Instant::now());
        let path = loop {
            // A full pipe is the driver being slow, and a closed one is the driver at work.
            while let Ok(count @ 1..) = writer.write(unsent) {
                unsent = &unsent[count..];
            }
            std::thread::sleep(POLL);
            let was_running = process.is_running();
            if let Some(path) = existing().into_iter().find(|path| !before.contains(path)) {
                break Ok(path);
            } else if !was_running {
                break Err(Error::new(ErrorKind::Io, "it ended without a dump"));
            } else if asked.elapsed() > self.patience {
                let (seconds, file) = (self.patience.as_secs(), self.target.file());
                let message = format!("no {} appeared within {seconds} s", file.display());
                break Err(Error::new(ErrorKind::Timeout, message));
            }
        };
        // What the driver left unread would ask for another dump.
        if let Ok(reader) = open_fifo(pipe, false) {
            let _ = io::copy(&mut reader.take(TRIGGER_SIZE as u64), &mut io::sink());
        }
        drop(writer);
        Ok(Written::wait_for(path?, Some(*process), self.patience))
    }

    /// `%t` counts in seconds, so a second dump within one would replace the first.
    fn wait_for_an_unused_name(&self) {
        let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs();
        let is_taken = |file: &Template| {
            file.existing().iter().any(|path| file.time_in(path).is_some_and(|time| time >= now))
        };
        if self.target.files.iter().any(is_taken) {
            std::thread::sleep(Duration::from_millis(1100));
        }
    }
}

impl Written {
    /// Waits until the writer has closed the file and it reads as a whole dump, or until it has
    /// not changed for `patience`.
    pub fn wait_for(path: PathBuf, writer: Option<Process>, patience: Duration) -> Self {
        let (mut stamp, mut changed) = (FileStamp::at(&path), Instant::now());
        let mut problem = None;
        loop {
            std::thread::sleep(2 * POLL);
            let writer = writer.filter(Process::is_running);
            let is_open = writer.is_some_and(|writer| has_open(&writer, &path));
            if stamp != FileStamp::at(&path) {
                (stamp, changed, problem) = (FileStamp::at(&path), Instant::now(), None);
                continue;
            }
            let quiet = changed.elapsed();
            if is_open && quiet < patience {
                continue;
            }
            problem = problem.or_else(|| first_problem(&path));
            if problem.is_none() || writer.is_none() || quiet > ABANDONED.min(patience) {
                return Self { path, problem };
            }
        }
    }
}

fn has_open(process: &Process, path: &Path) -> bool {
    let identity = |path: &Path| path.metadata().ok().map(|it| (it.dev(), it.ino()));
    // By name first: asking about a file on a dead server would hang.
    let mut open = process.open_files().into_iter();
    open.any(|(link, to)| to.file_name() == path.file_name() && identity(&link) == identity(path))
}

fn read(path: &Path) -> Result<Dump> {
    Dump::read(&Span::open(path)?)
}

fn first_problem(path: &Path) -> Option<Error> {
    read(path).map_or_else(Some, |dump| dump.problems.into_iter().next())
}

/// Whether a dump records an exception, as one that was merely asked for doesn't.
pub fn is_fault(path: &Path) -> bool {
    read(path).is_ok_and(|dump| {
        let has_faulted = |warp| dump.lanes(warp).any(|lane| lane.exception.is_some());
        dump.sms.iter().any(|sm| sm.exception.is_some())
            || dump.warps.iter().any(|warp| warp.error_pc.is_some() || has_faulted(warp))
    })
}
