//! One debugger's settings. What must outlast a command is kept beside the socket while it runs.

use std::ffi::OsStr;
use std::fs::{self, File};
use std::io::{Read, Write};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use pcmap_capture::Process;
use pcmap_core::internal::{BinaryExt, Format, text, toolkit};
use pcmap_core::{Binary, Options};
use pcmap_logs::gdb_script::Facts;

use crate::protocol::Failure;
use crate::socket::{Socket, failed};

#[derive(Debug)]
pub struct Session {
    pub(super) debugger: Process,
    socket: Socket,
}

/// Each is a file of its own.
#[derive(Clone, Copy, Debug)]
pub enum Slot {
    Paths,
    /// The command that makes twins.
    Rebuild,
    /// Not empty if JIT caches are not to be searched.
    NoJitCaches,
    /// The user's words, between the steps of one command.
    Typed,
    /// The numbers that the script has yet to fetch.
    Digits,
}

impl Session {
    pub fn new(debugger: Process, socket: Socket) -> Self {
        Self { debugger, socket }
    }

    /// With the start time in it, a later debugger that gets the same pid starts afresh.
    fn extension(&self, slot: Slot) -> String {
        let suffix = match slot {
            Slot::Paths => "",
            Slot::Rebuild => "-rebuild",
            Slot::NoJitCaches => "-nojit",
            Slot::Typed => "-typed",
            Slot::Digits => "-digits",
        };
        format!("gdb-{}-{}{suffix}", self.debugger.pid(), self.debugger.started())
    }

    fn path(&self, slot: Slot) -> PathBuf {
        self.socket.companion_path(&self.extension(slot))
    }

    fn open(&self, slot: Slot) -> Result<File, Failure> {
        self.socket.companion(&self.extension(slot))
    }

    /// Empty if nothing was put there.
    pub fn read(&self, slot: Slot) -> Result<Vec<u8>, Failure> {
        let (mut content, path) = (Vec::new(), self.path(slot));
        if path.exists() {
            self.open(slot)?.read_to_end(&mut content).map_err(|cause| failed(&path, &cause))?;
        }
        Ok(content)
    }

    pub fn text(&self, slot: Slot) -> Result<String, Failure> {
        self.read(slot).map(text::into_lossy)
    }

    pub fn write(&self, slot: Slot, content: &[u8]) -> Result<(), Failure> {
        self.forget_dead_debuggers();
        let mut file = self.open(slot)?;
        let written = file.set_len(0).and_then(|()| file.write_all(content));
        written.map_err(|cause| failed(&self.path(slot), &cause))
    }

    /// The builds, folders and PTX that the user has added.
    pub fn paths(&self) -> Result<Vec<PathBuf>, Failure> {
        let listed = self.read(Slot::Paths)?;
        let paths = listed.split(|&byte| byte == 0).filter(|path| !path.is_empty());
        Ok(paths.map(|path| OsStr::from_bytes(path).into()).collect())
    }

    pub fn add(&self, path: PathBuf) -> Result<(), Failure> {
        if self.paths()?.contains(&path) {
            return Ok(());
        }
        let listed = self.read(Slot::Paths)?;
        self.write(Slot::Paths, &[&listed, path.as_os_str().as_bytes(), b"\0"].concat())
    }

    /// The core dump that the debugger shows. gdb does not name it, but keeps it open.
    pub fn dump(&self, facts: &Facts) -> Option<Binary> {
        let mut open = facts.is_dump.then(|| self.debugger.open_files())?;
        open.sort_by(|a, b| a.1.cmp(&b.1));
        open.dedup_by(|a, b| a.1 == b.1);
        let as_dump = |(link, target): (PathBuf, PathBuf)| {
            link.is_file().then_some(())?;
            // By its name if it still has one, since sources may lie beside it.
            let file = Binary::open(if target.exists() { target } else { link }).ok()?;
            (file.format() == Format::Dump).then_some(file)
        };
        let mut dumps = open.into_iter().filter_map(as_dump);
        dumps.next().filter(|_| dumps.next().is_none())
    }

    /// The debugger's settings and environment. The daemon's own are those of whoever started it.
    pub fn options(&self, facts: &Facts) -> Result<Options, Failure> {
        let mut options = Options::from_environment();
        options.with.splice(..0, self.paths()?);
        // The executable's embedded PTX gives a PTX line even without `-lineinfo`.
        options.with.extend(facts.executable.clone().filter(|path| path.is_file()));
        options.rebuild = Some(self.text(Slot::Rebuild)?).filter(|command| !command.is_empty());
        if !self.read(Slot::NoJitCaches)?.is_empty() {
            options.jit_caches.clear();
        }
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
                let mut parts = path.to_str()?.strip_prefix(prefix.to_str()?)?.split('-');
                Some((parts.next()?.parse().ok()?, parts.next()?.parse::<u64>().ok()?))
            };
            if let Some((pid, started)) = owner()
                && !Process::find(pid).is_ok_and(|process| process.started() == started)
            {
                let _ = fs::remove_file(&path);
            }
        }
    }
}
