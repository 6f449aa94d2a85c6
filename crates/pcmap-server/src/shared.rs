//! The state that the daemon and its connections share.

use std::fs::{self, File};
use std::os::unix::fs::MetadataExt;
use std::sync::Mutex;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant};

use pcmap_core::internal::{Wording, locked};
use tokio::sync::{Notify, RwLock};

use crate::protocol::{Build, Outcome, Request, Status};
use crate::socket::Socket;
use crate::warm::Warm;

#[derive(Clone, Copy, Debug)]
pub struct Limits {
    /// Zero stays for ever.
    pub idle: Duration,
    pub memory: u64,
    /// How long the rest of a request may take after its first byte.
    pub half_sent: Duration,
}

impl Limits {
    pub fn new(idle_seconds: u64, mebibytes: u64) -> Self {
        Self {
            idle: Duration::from_secs(idle_seconds),
            memory: mebibytes.saturating_mul(1 << 20),
            half_sent: Duration::from_secs(10),
        }
    }
}

#[derive(Debug)]
pub(crate) struct Shared {
    pub socket: Socket,
    pub limits: Limits,
    pub warm: Warm,
    /// [`Warm::answer`]. Tests of the daemon put a faulty one here.
    pub answer: fn(&Warm, &Request) -> Outcome,
    /// How notes give their advice: to gdb, and to any other client.
    pub gdb_wording: Wording,
    pub wording: Wording,
    pub requests: AtomicU64,
    /// Each request under way holds it for reading.
    pub busy: RwLock<()>,
    pub last_active: Mutex<Instant>,
    pub leave: Notify,
    started: Instant,
    claim: Mutex<Option<Claim>>,
}

/// The right to the socket's path. The kernel releases the lock even after `kill -9`.
#[derive(Debug)]
struct Claim {
    _lock: File,
    inode: u64,
}

impl Shared {
    /// `lock` is held, and `inode` is that of the bound socket.
    pub fn new(socket: Socket, limits: Limits, lock: File, inode: u64) -> Self {
        Self {
            socket,
            limits,
            warm: Warm::new(limits.memory),
            answer: Warm::answer,
            gdb_wording: Wording::default(),
            wording: Wording::default(),
            requests: AtomicU64::new(0),
            busy: RwLock::new(()),
            last_active: Mutex::new(Instant::now()),
            leave: Notify::new(),
            started: Instant::now(),
            claim: Mutex::new(Some(Claim { _lock: lock, inode })),
        }
    }

    pub fn is_idle(&self) -> bool {
        !self.limits.idle.is_zero()
            && locked(&self.last_active).elapsed() > self.limits.idle
            && self.busy.try_write().is_ok()
    }

    /// Whether our socket is still at its path. If not, the daemon must leave: no client can reach
    /// it, and its lock keeps a successor from starting.
    pub fn has_socket(&self) -> bool {
        let inode = self.socket.path.symlink_metadata().map(|file| file.ino());
        locked(&self.claim).as_ref().is_some_and(|claim| inode.ok() == Some(claim.inode))
    }

    /// From here on, a successor can start.
    pub fn release_socket(&self) {
        if self.has_socket() {
            let _ = fs::remove_file(&self.socket.path);
        }
        locked(&self.claim).take();
    }

    pub fn status(&self) -> Status {
        Status {
            pid: std::process::id(),
            build: Build::ours().clone(),
            uptime_seconds: self.started.elapsed().as_secs(),
            idle_limit_seconds: self.limits.idle.as_secs(),
            requests: self.requests.load(Ordering::Relaxed),
            memory: self.warm.memory(),
            memory_budget: self.limits.memory,
            binaries: self.warm.binaries(),
        }
    }
}
