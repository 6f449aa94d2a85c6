//! One debugger's settings. The paths that its user adds are kept beside the socket while it runs.

use std::ffi::OsStr;
use std::fs::{self, File};
use std::io::{Read, Write};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use pcmap_capture::Process;
use pcmap_core::Options;
use pcmap_core::internal::toolkit;
use pcmap_logs::gdb_script::Facts;

use crate::protocol::Failure;
use crate::socket::{Socket, failed};

#[derive(Debug)]
pub struct Session {
    pub(super) debugger: Process,
    socket: Socket,
}

impl Session {
    pub fn new(debugger: Process, socket: Socket) -> Self {
        Self { debugger, socket }
    }

    /// With the start time in it, a later debugger that gets the same pid starts afresh.
    fn extension(&self) -> String {
        format!("gdb-{}-{}", self.debugger.pid(), self.debugger.started())
    }

    fn path(&self) -> PathBuf {
        self.socket.companion_path(&self.extension())
    }

    fn open(&self) -> Result<File, Failure> {
        self.socket.companion(&self.extension())
    }

    /// The builds, folders and PTX that the user has added.
    pub fn paths(&self) -> Result<Vec<PathBuf>, Failure> {
        let mut listed = Vec::new();
        if self.path().exists() {
            self.open()?.read_to_end(&mut listed).map_err(|cause| failed(&self.path(), &cause))?;
        }
        let paths = listed.split(|&byte| byte == 0).filter(|path| !path.is_empty());
        Ok(paths.map(|path| OsStr::from_bytes(path).into()).collect())
    }

    pub fn add(&self, path: PathBuf) -> Result<(), Failure> {
        self.forget_dead_debuggers();
        if self.paths()?.contains(&path) {
            return Ok(());
        }
        let entry = [path.as_os_str().as_bytes(), b"\0"].concat();
        self.open()?.write_all(&entry).map_err(|cause| failed(&self.path(), &cause))
    }

    pub fn clear(&self) -> Result<(), Failure> {
        self.forget_dead_debuggers();
        self.open()?.set_len(0).map_err(|cause| failed(&self.path(), &cause))
    }

    /// The debugger's settings and environment. The daemon's own are those of whoever started it.
    pub fn options(&self, facts: &Facts) -> Result<Options, Failure> {
        let mut options = Options::from_environment();
        options.with.splice(..0, self.paths()?);
        // The executable's embedded PTX gives a PTX line even without `-lineinfo`.
        options.with.extend(facts.executable.clone().filter(|path| path.is_file()));
        options.source_map.clone_from(&facts.source_map);
        let debugger = self.debugger.program();
        options.cuda = toolkit::usual_places();
        options.cuda.splice(..0, debugger.as_deref().and_then(Path::parent).map(Path::to_owned));
        options.working_folder = Some(std::env::current_dir().unwrap_or_else(|_| "/".into()));
        Ok(options)
    }

    fn forget_dead_debuggers(&self) {
        let prefix = self.socket.companion_path("gdb-");
        let entries = prefix.parent().and_then(|folder| folder.read_dir().ok());
        for path in entries.into_iter().flatten().flatten().map(|entry| entry.path()) {
            let owner = || {
                let (pid, started) =
                    path.to_str()?.strip_prefix(prefix.to_str()?)?.split_once('-')?;
                Some((pid.parse().ok()?, started.parse::<u64>().ok()?))
            };
            if let Some((pid, started)) = owner()
                && !Process::find(pid).is_ok_and(|process| process.started() == started)
            {
                let _ = fs::remove_file(&path);
            }
        }
    }
}
