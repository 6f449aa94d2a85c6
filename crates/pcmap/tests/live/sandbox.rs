//! The testkit's sandbox, with a daemon that does not outlive it.

use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::ops::Deref;
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::process::Command;
use std::time::{Duration, Instant};

use pcmap_testkit::{Run, stdout_of};
use rustix::process::{Pid, Signal};
use serde_json::{Value, json};

pub const PCMAP: &str = env!("CARGO_BIN_EXE_pcmap");
/// Only a failing test waits this long.
pub const PATIENCE: Duration = Duration::from_secs(120);

pub struct Sandbox(pcmap_testkit::Sandbox);

impl Deref for Sandbox {
    type Target = pcmap_testkit::Sandbox;

    fn deref(&self) -> &Self::Target {
        &self.0
    }
}

impl Sandbox {
    pub fn new() -> Self {
        Self(pcmap_testkit::Sandbox::new(PCMAP))
    }

    pub fn pcmap(&self, args: &[&str]) -> Command {
        let mut command = self.program(PCMAP);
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
        let stream = UnixStream::connect(self.private("socket")).unwrap();
        stream.set_read_timeout(Some(PATIENCE)).unwrap();
        Connection(BufReader::new(stream))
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

pub fn outcome(command: &mut Command) -> Run {
    command.output().unwrap().into()
}

#[track_caller]
pub fn assert_has(text: &str, parts: &[&str]) {
    for part in parts {
        assert!(text.contains(part), "no `{part}` in:\n{text}");
    }
}
