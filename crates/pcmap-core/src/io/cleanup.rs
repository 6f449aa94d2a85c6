//! What must not outlive an interrupted run: child processes and temporary folders.

use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError, RwLock, RwLockReadGuard};

use rustix::process::{Pid, Signal, kill_process_group};

use crate::memo::locked;
use crate::{Error, Result};

static GROUPS: Mutex<Vec<Pid>> = Mutex::new(Vec::new());
static FOLDERS: Mutex<Vec<PathBuf>> = Mutex::new(Vec::new());
static GATE: RwLock<()> = RwLock::new(());

/// Holds off [`before_exit`] for a moment, while something is made and not yet registered.
pub fn postpone() -> RwLockReadGuard<'static, ()> {
    GATE.read().unwrap_or_else(PoisonError::into_inner)
}

/// Kills every running tool and removes every temporary folder. Nothing new starts afterwards, so
/// the caller must end the process.
pub fn before_exit() {
    std::mem::forget(GATE.write());
    for &group in locked(&GROUPS).iter() {
        let _ = kill_process_group(group, Signal::KILL);
    }
    for folder in locked(&FOLDERS).iter() {
        // A dying tool may still add a file while the first attempt runs.
        let _ = std::fs::remove_dir_all(folder).or_else(|_| {
            std::thread::sleep(std::time::Duration::from_millis(50));
            std::fs::remove_dir_all(folder)
        });
    }
}

/// A tool and all that it started. Dropping this kills them.
#[derive(Debug)]
pub(super) struct ProcessGroup(Pid);

impl ProcessGroup {
    pub fn register(leader: Pid) -> Self {
        locked(&GROUPS).push(leader);
        Self(leader)
    }
}

impl Drop for ProcessGroup {
    fn drop(&mut self) {
        let _ = kill_process_group(self.0, Signal::KILL);
        // Waits for ever during an exit, so that a killed tool is not reported as a failed one.
        let _no_interrupt = postpone();
        locked(&GROUPS).retain(|&group| group != self.0);
    }
}

/// A private temporary folder.
#[derive(Debug)]
pub struct Scratch(PathBuf);

impl Scratch {
    pub fn new() -> Result<Self> {
        Self::under(&std::env::temp_dir())
    }

    /// One whose path a shell takes as it is. nvcc and make put such paths into commands unquoted.
    pub fn for_shell() -> Result<Self> {
        let is_plain = |path: &PathBuf| {
            let bytes = path.as_os_str().as_encoded_bytes();
            bytes.iter().all(|byte| byte.is_ascii_alphanumeric() || b"/._-+".contains(byte))
        };
        let usual = std::path::absolute(std::env::temp_dir()).ok().filter(is_plain);
        Self::under(usual.as_deref().unwrap_or(Path::new("/tmp")))
    }

    fn under(parent: &Path) -> Result<Self> {
        let _no_interrupt = postpone();
        let private = std::os::unix::fs::PermissionsExt::from_mode(0o700);
        let folder =
            tempfile::Builder::new().prefix("pcmap-").permissions(private).tempdir_in(parent);
        let path = folder.map_err(|cause| Error::io("making a temporary folder", &cause))?.keep();
        locked(&FOLDERS).push(path.clone());
        Ok(Self(path))
    }

    pub fn path(&self) -> &Path {
        &self.0
    }
}

impl Drop for Scratch {
    fn drop(&mut self) {
        let _ = std::fs::remove_dir_all(&self.0);
        locked(&FOLDERS).retain(|folder| *folder != self.0);
    }
}
