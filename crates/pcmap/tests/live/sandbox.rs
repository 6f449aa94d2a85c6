//! A folder with a socket and a cache of its own. No daemon outlives it.

use std::ffi::OsStr;
use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::os::unix::fs::PermissionsExt;
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};
use std::process::{Command, Output, Stdio};
use std::time::{Duration, Instant};

use pcmap_testkit::stdout_of;
use rustix::process::{Pid, Signal};
use serde_json::{Value, json};

pub const PCMAP: &str = env!("CARGO_BIN_EXE_pcmap");
/// Only a failing test waits this long.
pub const PATIENCE: Duration = Duration::from_secs(120);

pub struct Sandbox(tempfile::TempDir);

impl Sandbox {
    pub fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    /// What is in it, sorted.
    pub fn names(&self) -> Vec<String> {
        let entries = self.0.path().read_dir().unwrap().map(|entry| entry.unwrap().file_name());
        let mut names: Vec<_> = entries.map(|name| name.into_string().unwrap()).collect();
        names.sort();
        names
    }

    /// Any program, with the pcmap under test on its PATH.
    pub fn command(&self, program: impl AsRef<OsStr>) -> Command {
        let mut command = Command::new(program);
        let folder = Path::new(PCMAP).parent().unwrap().display();
        command.env("PATH", format!("{folder}:/usr/bin:/bin")).env_remove("PCMAP_PATH");
        command.env("PCMAP_SOCKET", self.path("socket")).env("PCMAP_CACHE_DIR", self.path("cache"));
        command.current_dir(&self.0).stdin(Stdio::null());
        command
    }

    pub fn pcmap(&self, args: &[&str]) -> Command {
        let mut command = self.command(PCMAP);
        command.args(args);
        command
    }

    pub fn json(&self, args: &[&str]) -> Value {
        serde_json::from_str(&stdout_of(self.pcmap(args).arg("--json"))).unwrap()
    }

    /// Starts the daemon unless it runs, and returns its pid.
    pub fn start(&self) -> u32 {
        stdout_of(&mut self.pcmap(&["serve", "--background"]));
        self.json(&["status"])["daemon"]["pid"].as_u64().unwrap() as u32
    }

    pub fn connect(&self) -> Connection {
        let stream = UnixStream::connect(self.path("socket")).unwrap();
        stream.set_read_timeout(Some(PATIENCE)).unwrap();
        Connection(BufReader::new(stream))
    }

    pub fn script(&self, name: &str, body: &str) -> PathBuf {
        let source = self.path("script.txt");
        fs::write(&source, format!("#!/bin/sh\n{body}\n")).unwrap();
        fs::set_permissions(&source, fs::Permissions::from_mode(0o755)).unwrap();
        self.install(&source, name)
    }

    /// Copied by another process: a file that this one has had open for writing may be busy in
    /// the child of a parallel test.
    pub fn install(&self, program: &Path, name: &str) -> PathBuf {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        stdout_of(Command::new("cp").arg(program).arg(self.path(name)));
        self.path(name)
    }
}

impl Drop for Sandbox {
    fn drop(&mut self) {
        let _ = self.pcmap(&["stop"]).output();
    }
}

pub struct Connection(pub BufReader<UnixStream>);

impl Connection {
    pub fn send(&mut self, bytes: &[u8]) {
        self.0.get_mut().write_all(bytes).unwrap();
    }

    pub fn reply(&mut self) -> Value {
        let mut line = String::new();
        self.0.read_line(&mut line).unwrap();
        serde_json::from_str(&line).unwrap_or_else(|cause| panic!("{cause}: {line}"))
    }

    pub fn ask(&mut self, request: &Value) -> Value {
        self.send(format!("{request}\n").as_bytes());
        self.reply()
    }
}

pub fn map_request(binary: &Path, pc: &str) -> Value {
    json!({"version": 1, "op": "map", "binary": binary, "pc": pc, "options": {"no_tools": true}})
}

pub fn wait_until(what: &str, mut is_so: impl FnMut() -> bool) {
    let deadline = Instant::now() + PATIENCE;
    while !is_so() {
        assert!(Instant::now() < deadline, "never: {what}");
        std::thread::sleep(Duration::from_millis(10));
    }
}

pub fn is_running(pid: u32) -> bool {
    fs::read_to_string(format!("/proc/{pid}/stat")).is_ok_and(|stat| !stat.contains(") Z "))
}

/// For one process that the test has started.
pub fn signal(pid: u32, signal: Signal) {
    assert!(pid > 1);
    rustix::process::kill_process(Pid::from_raw(pid.try_into().unwrap()).unwrap(), signal).unwrap();
}

/// The exit status, stdout and stderr.
pub fn outcome(command: &mut Command) -> (i32, String, String) {
    texts(command.output().unwrap())
}

pub fn texts(Output { status, stdout, stderr }: Output) -> (i32, String, String) {
    let text = |bytes| String::from_utf8(bytes).unwrap();
    (status.code().unwrap_or(-1), text(stdout), text(stderr))
}

#[track_caller]
pub fn assert_has(text: &str, parts: &[&str]) {
    for part in parts {
        assert!(text.contains(part), "no `{part}` in:\n{text}");
    }
}
