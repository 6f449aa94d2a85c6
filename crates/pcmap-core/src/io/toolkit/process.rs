//! Runs another program with a time limit. It dies with us, and never touches our terminal.

use std::fs::File;
use std::io::Read;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};
use std::sync::mpsc;
use std::time::{Duration, Instant};

use rustix::process::{Pid, WaitId, WaitIdOptions, waitid};

use crate::io::cleanup::{self, ProcessGroup};
use crate::{Error, ErrorKind, Result};

const MOST_OUTPUT: u64 = 512 << 20;
/// Of a failed tool's messages, this many lines are passed on.
const MOST_LINES_SHOWN: usize = 12;

#[derive(Debug)]
pub struct Output {
    pub stdout: String,
    pub stderr: String,
}

/// Fails unless the program exits with 0 in time. The error holds what the program said.
pub fn run(command: &mut Command, stdin: Option<File>, limit: Duration) -> Result<Output> {
    let program = command.get_program().to_string_lossy().into_owned();
    let failed = |how: String| Error::new(ErrorKind::Tool, format!("{program} {how}"));
    command
        .stdin(stdin.map_or_else(Stdio::null, Stdio::from))
        .stdout(Stdio::piped())
        .stderr(Stdio::piped());
    let watcher = Watcher::start();
    let (mut child, group) = {
        let _no_interrupt = cleanup::postpone();
        // With no shell on the machine, the tool leads a group of its own.
        let leader = watcher.as_ref().map(|watcher| Pid::from_child(&watcher.0));
        let child = (command.process_group(Pid::as_raw(leader)).spawn())
            .map_err(|cause| failed(format!("cannot be started: {cause}")))?;
        let group = ProcessGroup::register(leader.unwrap_or(Pid::from_child(&child)));
        (child, group)
    };
    let deadline = Instant::now() + limit;
    let left = || deadline.saturating_duration_since(Instant::now());
    let (stdout, stderr) = (drain(child.stdout.take()), drain(child.stderr.take()));
    let pid = Pid::from_child(&child);
    // It is left unreaped, so that its group's number can't be reused before the group is killed.
    let exit = in_thread(move || {
        rustix::io::retry_on_intr(|| {
            waitid(WaitId::Pid(pid), WaitIdOptions::EXITED | WaitIdOptions::NOWAIT)
        })
        .is_ok()
    });
    let has_exited = exit.recv_timeout(left()).is_ok();
    drop(group);
    // In case it has left the group.
    let _ = child.kill();
    let status = child.wait().map_err(|cause| failed(format!("was lost: {cause}")))?;
    let texts = has_exited
        .then(|| Some((stdout.recv_timeout(left()).ok()?, stderr.recv_timeout(left()).ok()?)));
    let Some((stdout, stderr)) = texts.flatten() else {
        let message = format!("{program} did not finish in {} s", limit.as_secs_f32());
        return Err(Error::new(ErrorKind::Timeout, message));
    };
    if status.success() {
        return Ok(Output { stdout, stderr });
    }
    let said = if stderr.trim().is_empty() { &stdout } else { &stderr };
    let said: Vec<_> =
        said.lines().filter(|line| !line.trim().is_empty()).take(MOST_LINES_SHOWN).collect();
    let colon = if said.is_empty() { "" } else { ": " };
    Err(failed(format!("failed ({status}){colon}{}", said.join("\n"))))
}

fn in_thread<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> mpsc::Receiver<T> {
    let (sender, receiver) = mpsc::channel();
    std::thread::spawn(move || sender.send(work()));
    receiver
}

fn drain(pipe: Option<impl Read + Send + 'static>) -> mpsc::Receiver<String> {
    in_thread(move || {
        let mut bytes = Vec::new();
        let _ = pipe.map(|pipe| pipe.take(MOST_OUTPUT).read_to_end(&mut bytes));
        String::from_utf8(bytes)
            .unwrap_or_else(|error| String::from_utf8_lossy(error.as_bytes()).into_owned())
    })
}

/// Leads a process group, and kills it when our end of its stdin closes. That holds however we die,
/// and for a tool's own children, which the kernel's parent-death signal would miss.
struct Watcher(Child);

impl Watcher {
    fn start() -> Option<Self> {
        let mut shell = Command::new("/bin/sh");
        shell.args(["-c", "read -r _; kill -s KILL 0"]).env_clear().process_group(0);
        shell
            .stdin(Stdio::piped())
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .spawn()
            .ok()
            .map(Self)
    }
}

impl Drop for Watcher {
    fn drop(&mut self) {
        // This closes its stdin first.
        let _ = self.0.wait();
    }
}
