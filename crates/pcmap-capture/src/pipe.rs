//! Asks for one dump through the driver's pipe.
//!
//! It is not known whether a driver wants one byte or many, or takes a surplus for more requests.
//! So a request is one byte. More follow only while the driver reads them and starts no dump, and
//! whatever it leaves unread is drained.

use std::fs::File;
use std::io::{self, Read, Write};
use std::os::fd::{AsRawFd, OwnedFd};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use pcmap_core::internal::cleanup;
use rustix::fs::{FileType, Mode, OFlags};
use rustix::io::ioctl_fionread;

/// How long the driver has to start a dump before it is offered more.
const PAUSE: Duration = Duration::from_secs(1);
/// How long an offer may lie unread, at first. It doubles up to [`PAUSE`].
const FIRST_STALL: Duration = Duration::from_millis(20);
const CHUNK: usize = 4 << 10;
/// The most that any known client writes.
const MOST_BYTES: usize = 1 << 20;

/// A FIFO, held without being a reader or a writer. A path under `/proc/PID/fd` could come to mean
/// another pipe of the job's.
#[derive(Debug)]
pub struct Pipe {
    pub path: PathBuf,
    /// Its device and inode.
    pub identity: (u64, u64),
    handle: OwnedFd,
}

impl Pipe {
    pub fn at(path: &Path) -> Option<Self> {
        let handle = rustix::fs::open(path, OFlags::PATH | OFlags::CLOEXEC, Mode::empty()).ok()?;
        let stat = rustix::fs::fstat(&handle).ok()?;
        let path = std::fs::read_link(link_to(&handle)).ok()?;
        let is_fifo = FileType::from_raw_mode(stat.st_mode) == FileType::Fifo;
        is_fifo.then_some(Self { path, identity: (stat.st_dev, stat.st_ino), handle })
    }

    fn open(&self, access: OFlags) -> io::Result<File> {
        let flags = access | OFlags::NONBLOCK | OFlags::CLOEXEC;
        Ok(rustix::fs::open(link_to(&self.handle), flags, Mode::empty())?.into())
    }

    /// Fails with `ENXIO` while nobody reads it. It closes the pipe at once, in case the driver
    /// reads to the end.
    pub fn ask(&self) -> io::Result<Request<'_>> {
        self.open(OFlags::WRONLY)?.write_all(b"\n")?;
        Ok(Request { pipe: self, offered: Instant::now(), stall: FIRST_STALL, sent: 1 })
    }
}

fn link_to(handle: &OwnedFd) -> String {
    format!("/proc/self/fd/{}", handle.as_raw_fd())
}

/// Dropping it drains what the driver has not read.
#[derive(Debug)]
pub struct Request<'a> {
    pipe: &'a Pipe,
    offered: Instant,
    stall: Duration,
    sent: usize,
}

impl Request<'_> {
    /// Offers more, if it is time to. Call it for as long as no dump has started.
    pub fn write_more(&mut self, has_started: impl Fn() -> bool) {
        if self.offered.elapsed() < PAUSE || self.sent >= MOST_BYTES {
            return;
        }
        // A driver that has closed its pipe is at work, and one that has not read needs no more.
        let writer = self.pipe.open(OFlags::WRONLY).ok();
        let Some(mut writer) = writer.filter(|writer| ioctl_fionread(writer) == Ok(0)) else {
            return;
        };
        // Ctrl-C must not leave an offer behind.
        let _no_interrupt = cleanup::postpone();
        while self.sent < MOST_BYTES && !has_started() {
            // Doubling, so that the surplus is never more than a request.
            let offer = &[0; CHUNK][..self.sent.min(CHUNK)];
            if writer.write(offer).is_err() || !self.is_read(&writer, &has_started) {
                self.stall = PAUSE.min(2 * self.stall);
                break;
            }
            self.sent += offer.len();
        }
        self.drain();
        self.offered = Instant::now();
    }

    fn is_read(&self, writer: &File, has_started: impl Fn() -> bool) -> bool {
        let (mut unread, mut since) = (u64::MAX, Instant::now());
        while since.elapsed() < self.stall && !has_started() {
            std::thread::sleep(Duration::from_millis(2));
            match ioctl_fionread(writer) {
                Ok(0) => return true,
                Ok(left) if left < unread => (unread, since) = (left, Instant::now()),
                _ => {}
            }
        }
        false
    }

    fn drain(&self) {
        if let Ok(mut reader) = self.pipe.open(OFlags::RDONLY) {
            let _ = reader.read(&mut [0; CHUNK]);
        }
    }
}

impl Drop for Request<'_> {
    fn drop(&mut self) {
        self.drain();
    }
}
