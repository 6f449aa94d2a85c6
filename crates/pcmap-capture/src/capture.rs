//! From a request to a dump in a file of its own.
//!
//! The driver fixes `%t` when CUDA starts, so all dumps of a process go to one name. Each is moved
//! from there once it is written.

use std::fs::{File, TryLockError};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use pcmap_core::internal::{ErrorExt, FileStamp};
use pcmap_core::{Error, ErrorKind, Result};
use rustix::io::Errno;

use crate::pipe::Request;
use crate::template::Template;
use crate::{DumpFile, Failure, Process, Target};

const POLL: Duration = Duration::from_millis(20);
/// How long the pipe may have no reader, as happens while the driver reopens it.
const REOPENING: Duration = Duration::from_secs(3);
/// The clock may have been set since a process started.
const CLOCK_SLACK_SECONDS: u64 = 60;

/// Dumps all targets at once, so that they show one moment. The outcomes are in their order.
///
/// `stall_limit` is how long the driver may show no progress. `on_moved` gets the old and the new
/// path of an earlier dump that was in the way.
pub fn capture_all(
    targets: &[Target],
    stall_limit: Duration,
    on_moved: impl Fn(&Path, &Path) + Sync,
) -> Vec<Result<DumpFile, Failure>> {
    let take = |target: &Target| {
        let path = target.file();
        match targets.iter().filter(|other| other.file() == path).count() {
            1 => capture(target, stall_limit, &on_moved).map_err(Failure::Error),
            writers => Err(Failure::SharedFile { path, writers }),
        }
    };
    std::thread::scope(|scope| {
        let threads: Vec<_> = targets.iter().map(|target| scope.spawn(|| take(target))).collect();
        let joined = threads.into_iter().map(|thread| thread.join());
        joined.map(|it| it.unwrap_or_else(|panic| std::panic::resume_unwind(panic))).collect()
    })
}

fn capture(
    target: &Target,
    stall_limit: Duration,
    on_moved: impl Fn(&Path, &Path),
) -> Result<DumpFile> {
    let writer = Some(target.process);
    let _lock = lock_dumps_of(&target.process, stall_limit)?;
    for earlier in conflicting_files(target) {
        on_moved(
            &earlier,
            &DumpFile::wait_for(earlier.clone(), writer, stall_limit).rename_aside()?.path,
        );
    }
    DumpFile::wait_for(trigger(target, stall_limit)?, writer, stall_limit).rename_aside()
}

/// Waits until no other pcmap deals with this process's dumps. Dropping the file unlocks.
///
/// The lock is on `/proc/PID/fd`, which only the owner can open. The driver would notice if we
/// opened its pipe to lock that.
pub(crate) fn lock_dumps_of(process: &Process, stall_limit: Duration) -> Result<Option<File>> {
    let Ok(lock) = File::open(process.file("fd")) else { return Ok(None) };
    let start = Instant::now();
    while matches!(lock.try_lock(), Err(TryLockError::WouldBlock)) {
        if start.elapsed() > stall_limit {
            return Err(Error::new(ErrorKind::Timeout, "another pcmap is capturing it"));
        }
        std::thread::sleep(POLL);
    }
    Ok(Some(lock))
}

/// Files that may have the very name that the process writes to.
fn conflicting_files(target: &Target) -> Vec<PathBuf> {
    let earliest = target.process.unix_start_time().saturating_sub(CLOCK_SLACK_SECONDS);
    let of = |file: &Template| {
        let mut paths = file.existing();
        paths.retain(|path| path.is_file() && file.time_in(path).is_none_or(|at| at >= earliest));
        paths
    };
    target.files.iter().flat_map(of).collect()
}

/// Asks for a dump, and returns the file that the driver begins.
fn trigger(target: &Target, stall_limit: Duration) -> Result<PathBuf> {
    let existing = || {
        let paths = target.files.iter().flat_map(Template::existing);
        paths.map(|path| (FileStamp::at(&path), path))
    };
    let before: Vec<_> = existing().collect();
    let begun = || existing().find(|file| !before.contains(file)).map(|(_, path)| path);
    let mut request = ask(target, REOPENING.min(stall_limit))?;
    let asked = Instant::now();
    loop {
        std::thread::sleep(POLL);
        let was_running = target.process.is_running();
        if let Some(path) = begun() {
            return Ok(path);
        } else if !was_running {
            return Err(ended());
        } else if asked.elapsed() > stall_limit {
            let (seconds, file) = (stall_limit.as_secs(), target.file());
            let message = format!("no {} appeared within {seconds} s", file.display());
            return Err(Error::new(ErrorKind::Timeout, message));
        }
        request.write_more(|| begun().is_some());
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
