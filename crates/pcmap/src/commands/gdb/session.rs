//! The paths of `pcmap-with`. They are kept beside the socket, for as long as one debugger runs.

use std::ffi::OsStr;
use std::fs;
use std::io::{Read, Write};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use anyhow::Context;
use pcmap_capture::Process;
use pcmap_server::socket::Socket;

#[derive(Debug)]
pub struct Session {
    pub debugger: Process,
    socket: Socket,
}

impl Session {
    pub fn new(debugger: Process, socket: Socket) -> Self {
        Self { debugger, socket }
    }

    /// With the start time in it, a later debugger that gets the same pid starts afresh.
    fn extension(debugger: &Process) -> String {
        format!("gdb-{}-{}", debugger.pid(), debugger.started())
    }

    pub fn paths(&self) -> anyhow::Result<Vec<PathBuf>> {
        let extension = Self::extension(&self.debugger);
        let mut listed = Vec::new();
        if self.socket.companion_path(&extension).exists() {
            self.socket.companion(&extension)?.read_to_end(&mut listed)?;
        }
        let paths = listed.split(|&byte| byte == 0).filter(|path| !path.is_empty());
        Ok(paths.map(|path| OsStr::from_bytes(path).into()).collect())
    }

    /// Acts on what the user typed after `pcmap-with`.
    pub fn change(&self, typed: &str) -> anyhow::Result<()> {
        self.forget_dead_debuggers();
        let mut file = self.socket.companion(&Self::extension(&self.debugger))?;
        if typed == "--clear" {
            return Ok(file.set_len(0)?);
        }
        for path in existing_paths(typed)? {
            if !self.paths()?.contains(&path) {
                file.write_all(&[path.as_os_str().as_bytes(), b"\0"].concat())?;
            }
        }
        Ok(())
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

/// One path, whose spaces need no quotes, or else several as a shell would split them.
fn existing_paths(typed: &str) -> anyhow::Result<Vec<PathBuf>> {
    let existing = |word: &str| {
        let home = Path::new(word).strip_prefix("~").ok().zip(std::env::home_dir());
        let path = home.map_or_else(|| word.into(), |(below, home)| home.join(below));
        // Not canonical: a link that a later build points elsewhere is followed there.
        path.metadata().and_then(|_| std::path::absolute(&path)).with_context(|| word.to_owned())
    };
    match (existing(typed), shlex::split(typed)) {
        (Ok(path), _) => Ok(vec![path]),
        (Err(error), None) => Err(error),
        (Err(error), Some(words)) => match &words[..] {
            [first, _, ..] if existing(first).is_err() => Err(error),
            _ => words.iter().map(|word| existing(word)).collect(),
        },
    }
}
