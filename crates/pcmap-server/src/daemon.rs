//! The daemon's life: taking the socket, serving it, and leaving.

use std::fs::{self, TryLockError};
use std::io;
use std::os::unix::fs::{FileTypeExt, MetadataExt, PermissionsExt};
use std::os::unix::net::UnixListener;
use std::sync::Arc;
use std::time::{Duration, Instant};

use pcmap_core::internal::Wording;
use tokio::signal::unix::{SignalKind, signal};

use crate::connection;
use crate::protocol::Failure;
pub use crate::shared::Limits;
use crate::shared::Shared;
use crate::socket::{Socket, failed};

pub const USUAL_IDLE_SECONDS: u64 = 30 * 60;
pub const USUAL_BUDGET_MEBIBYTES: u64 = 1024;

const TICK: Duration = Duration::from_millis(500);
const SWEEP: Duration = Duration::from_secs(20);
/// How long requests under way may still take once the daemon is leaving.
const GRACE: Duration = Duration::from_secs(2);
/// How long a daemon that is leaving, or starting, may hold the lock without listening.
const HANDOVER: Duration = Duration::from_secs(3);

/// A daemon that has taken its socket.
#[derive(Debug)]
pub struct Daemon {
    listener: UnixListener,
    pub(crate) shared: Shared,
}

impl Daemon {
    /// `None` if another daemon has the socket.
    pub fn bind(socket: Socket, limits: Limits) -> Result<Option<Self>, Failure> {
        let failed = |cause: io::Error| failed(&socket.path, &cause);
        let lock = socket.companion("lock")?;
        let deadline = Instant::now() + HANDOVER;
        loop {
            let is_held = match lock.try_lock() {
                Ok(()) => false,
                Err(TryLockError::WouldBlock) => true,
                Err(TryLockError::Error(cause)) => return Err(failed(cause)),
            };
            // Asked even with the lock in hand, since a cleaner may have removed the first one's.
            if socket.connect()?.is_some() {
                return Ok(None);
            } else if !is_held {
                break;
            } else if Instant::now() > deadline {
                return Err(failed(io::Error::other("its lock is held, but nothing listens")));
            }
            std::thread::sleep(Duration::from_millis(10));
        }
        match socket.path.symlink_metadata() {
            Ok(stale) if stale.file_type().is_socket() => {
                fs::remove_file(&socket.path).map_err(failed)?;
            }
            Ok(_) => return Err(failed(io::Error::other("it exists, and is not a socket"))),
            Err(_) => {}
        }
        let listener = UnixListener::bind(&socket.path).map_err(failed)?;
        fs::set_permissions(&socket.path, fs::Permissions::from_mode(0o600)).map_err(failed)?;
        let inode = socket.path.symlink_metadata().map_err(failed)?.ino();
        Ok(Some(Self { listener, shared: Shared::new(socket, limits, lock, inode) }))
    }

    pub fn worded(mut self, usually: Wording, for_gdb: Wording) -> Self {
        (self.shared.wording, self.shared.gdb_wording) = (usually, for_gdb);
        self
    }

    /// Returns when it is stopped, idle, superseded or signalled. Work may still be running on
    /// other threads, so the caller should end the process.
    pub fn serve(self, ends_on_hangup: bool) -> io::Result<()> {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        let shared = Arc::new(self.shared);
        let outcome = runtime.block_on(async {
            let outcome = accept(self.listener, &shared, ends_on_hangup).await;
            shared.release_socket();
            let _ = tokio::time::timeout(GRACE, shared.busy.write()).await;
            outcome
        });
        runtime.shutdown_background();
        outcome
    }
}

async fn accept(
    listener: UnixListener,
    shared: &Arc<Shared>,
    ends_on_hangup: bool,
) -> io::Result<()> {
    listener.set_nonblocking(true)?;
    let listener = tokio::net::UnixListener::from_std(listener)?;
    let mut terminate = signal(SignalKind::terminate())?;
    let mut interrupt = signal(SignalKind::interrupt())?;
    let mut hangup = ends_on_hangup.then(|| signal(SignalKind::hangup())).transpose()?;
    let mut tick = tokio::time::interval(TICK);
    let sweeper = shared.clone();
    tokio::spawn(async move {
        loop {
            tokio::time::sleep(SWEEP).await;
            let shared = sweeper.clone();
            let _ = tokio::task::spawn_blocking(move || shared.warm.drop_outdated()).await;
        }
    });
    loop {
        tokio::select! {
            accepted = listener.accept() => match accepted {
                Ok((stream, _)) => drop(tokio::spawn(connection::serve(stream, shared.clone()))),
                // Out of descriptors, until some client leaves.
                Err(_) => tokio::time::sleep(Duration::from_millis(20)).await,
            },
            _ = tick.tick() => if shared.is_idle() || !shared.has_socket() {
                return Ok(());
            },
            () = shared.leave.notified() => return Ok(()),
            _ = terminate.recv() => return Ok(()),
            _ = interrupt.recv() => return Ok(()),
            Some(()) = async { hangup.as_mut()?.recv().await } => return Ok(()),
        }
    }
}

/// Leaves the starter's terminal and folder, and closes whatever else was inherited from it.
///
/// Call it first thing in the process, while no descriptor above 2 has an owner.
#[allow(unsafe_code, reason = "an inherited descriptor has no owner that could close it safely")]
pub fn detach() -> io::Result<()> {
    rustix::process::setsid()?;
    std::env::set_current_dir("/")?;
    let open: Vec<_> = fs::read_dir("/proc/self/fd")?.flatten().map(|entry| entry.path()).collect();
    // The listing's own descriptor is among them, and is closed by now.
    for link in open.iter().filter(|link| link.is_symlink()) {
        let number = link.file_name().and_then(|name| name.to_str()?.parse().ok());
        if let Some(descriptor @ 3..) = number {
            // SAFETY: it is open, and nothing in this process has opened or kept it.
            unsafe { rustix::io::close(descriptor) };
        }
    }
    Ok(())
}
