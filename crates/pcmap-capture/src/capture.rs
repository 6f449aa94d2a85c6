//! From a request to a dump in a file of its own.
//!
//! The driver fixes `%t` when CUDA starts, so all dumps of a process go to one name. Each is moved
//! from there once it is written.

use std::fs::{File, TryLockError};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use pcmap_core::internal::FileStamp;
use pcmap_core::{Error, ErrorKind, Result};
use rustix::io::Errno;

use crate::pipe::Request;
use crate::template::Template;
use crate::{Process, Target, Written};

const POLL: Duration = Duration::from_millis(20);
/// How long a pipe may have no reader, as it has none while a driver opens it anew.
const REOPENING: Duration = Duration::from_secs(3);
/// The clock may have been set since a process started.
const CLOCK_SLACK_SECONDS: u64 = 60;

/// `patience` is how long the driver may show no progress. `on_moved` gets the old and the new path
/// of an earlier dump that was in the way.
pub fn capture(
    target: &Target,
    patience: Duration,
    on_moved: impl Fn(&Path, &Path),
) -> Result<Written> {
    let writer = Some(target.process);
    let _turn = take_turn(&target.process, patience)?;
    for earlier in in_the_way(target) {
        on_moved(&earlier, &Written::wait_for(earlier.clone(), writer, patience).numbered()?.path);
    }
    Written::wait_for(start(target, patience)?, writer, patience).numbered()
}

/// Waits until no other pcmap deals with this process's dumps. The turn lasts as long as the file.
///
/// Opening the pipe to lock it would show to the driver. Only the owner can open this folder.
pub(crate) fn take_turn(process: &Process, patience: Duration) -> Result<Option<File>> {
    let Ok(lock) = File::open(process.file("fd")) else { return Ok(None) };
    let start = Instant::now();
    while matches!(lock.try_lock(), Err(TryLockError::WouldBlock)) {
        if start.elapsed() > patience {
            return Err(Error::new(ErrorKind::Timeout, "another pcmap is capturing it"));
        }
        std::thread::sleep(POLL);
    }
    Ok(Some(lock))
}

/// Files that may have the very name that the process writes to.
fn in_the_way(target: &Target) -> Vec<PathBuf> {
    let earliest = target.process.unix_start_time().saturating_sub(CLOCK_SLACK_SECONDS);
    let of = |file: &Template| {
        let mut paths = file.existing();
        paths.retain(|path| path.is_file() && file.time_in(path).is_none_or(|at| at >= earliest));
        paths
    };
    target.files.iter().flat_map(of).collect()
}

/// The file that the driver has begun.
fn start(target: &Target, patience: Duration) -> Result<PathBuf> {
    let existing = || {
        let paths = target.files.iter().flat_map(Template::existing);
        paths.map(|path| (FileStamp::at(&path), path))
    };
    let before: Vec<_> = existing().collect();
    let begun = || existing().find(|file| !before.contains(file)).map(|(_, path)| path);
    let mut request = ask(target, REOPENING.min(patience))?;
    let asked = Instant::now();
    loop {
        std::thread::sleep(POLL);
        let was_running = target.process.is_running();
        if let Some(path) = begun() {
            return Ok(path);
        } else if !was_running {
            return Err(ended());
        } else if asked.elapsed() > patience {
            let (seconds, file) = (patience.as_secs(), target.file());
            let message = format!("no {} appeared within {seconds} s", file.display());
            return Err(Error::new(ErrorKind::Timeout, message));
        }
        request.insist(|| begun().is_some());
    }
}

fn ask(target: &Target, limit: Duration) -> Result<Request<'_>> {
    let (name, start) = (target.pipe.path.display(), Instant::now());
    loop {
        let cause = match target.pipe.ask() {
            Ok(request) => return Ok(request),
            Err(cause) => cause,
        };
        if !matches!(Errno::from_io_error(&cause), Some(Errno::NXIO | Errno::PIPE)) {
            return Err(Error::io(name, &cause));
        } else if !target.process.is_running() {
            return Err(ended());
        } else if start.elapsed() > limit {
            return Err(Error::new(ErrorKind::Io, format!("nobody reads its pipe {name}")));
        }
        std::thread::sleep(POLL);
    }
}

fn ended() -> Error {
    Error::new(ErrorKind::Io, "it ended without a dump")
}
