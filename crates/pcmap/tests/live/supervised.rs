//! A `pcmap run` that a test looks at while it runs.

use std::fs::{self, File};
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{Command, ExitStatus};

use rustix::process::{Pid, Signal};

use crate::sandbox::{Sandbox, signal, wait_until};
use crate::stand_in::Running;

/// The last line of every report.
pub const REPORTED: &str = "for the report, run: ";

/// `script` is the job, and `variables` are assignments for a shell. pcmap leads a new process
/// group, which holds nothing of the test's.
pub fn run(sandbox: &Sandbox, variables: &str, flags: &str, script: &str) -> Command {
    let mut shell = sandbox.program("bash");
    let line = format!(r#"umask 022; {variables} exec pcmap run {flags} -- bash -c "$0""#);
    shell.args(["-c", &line, script]).process_group(0);
    shell
}

pub struct Supervised {
    pcmap: Running,
    stderr: PathBuf,
}

impl Supervised {
    pub fn start(sandbox: &Sandbox, variables: &str, flags: &str, script: &str) -> Self {
        let stderr = sandbox.private("stderr");
        let mut command = run(sandbox, variables, flags, script);
        let pcmap = Running(command.stderr(File::create(&stderr).unwrap()).spawn().unwrap());
        Self { pcmap, stderr }
    }

    pub fn pid(&self) -> u32 {
        self.pcmap.0.id()
    }

    pub fn signal(&self, which: Signal) {
        signal(self.pid(), which);
    }

    pub fn signal_group(&self, which: Signal) {
        rustix::process::kill_process_group(Pid::from_child(&self.pcmap.0), which).unwrap();
    }

    pub fn stderr(&self) -> String {
        fs::read_to_string(&self.stderr).unwrap()
    }

    /// Fails at once if pcmap ends first.
    #[track_caller]
    pub fn wait_until(&mut self, what: &str, mut is_so: impl FnMut(&Self) -> bool) {
        wait_until(what, || !self.pcmap.is_alive() || is_so(self));
        assert!(is_so(self), "pcmap ended, and never: {what}\n{}", self.stderr());
    }

    /// The command that the last of them ends in.
    #[track_caller]
    pub fn wait_for_reports(&mut self, count: usize) -> String {
        self.wait_until("it reports", |it| {
            let text = it.stderr();
            text.matches(REPORTED).count() >= count && text.ends_with('\n')
        });
        self.stderr().rsplit(REPORTED).next().unwrap().lines().next().unwrap().to_owned()
    }

    pub fn wait(&mut self) -> ExitStatus {
        wait_until("pcmap ends", || !self.pcmap.is_alive());
        self.pcmap.0.wait().unwrap()
    }
}
