//! A job that this process has started. Nothing else in this crate sends a signal.
//!
//! A signal goes to one process at a time, never to a group, and only to one that was found by
//! following parents down from this process.

use std::collections::HashMap;
use std::io;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Command, ExitStatus};
use std::time::{Duration, Instant};

use rustix::io::Errno;
use rustix::process::{self as os, Pid, PidfdFlags, Signal, WaitOptions};

use super::Process;

#[derive(Debug)]
pub struct Job {
    us: Process,
    leader: Process,
    /// Children that we had before the job, as after `helper & exec pcmap run`.
    strangers: Vec<Process>,
    status: Option<ExitStatus>,
}

impl Job {
    /// Call it on the main thread. From here on, [`Self::status`] reaps every child of ours.
    #[allow(unsafe_code, reason = "only the child itself can ask to die with its parent")]
    pub fn start(command: &mut Command) -> io::Result<Self> {
        let find = |pid| Process::find(pid).map_err(io::Error::other);
        let us = find(std::process::id())?;
        let strangers = descendants(&Process::all(), us, &[]);
        // Workers whose launcher has died stay below us.
        os::set_child_subreaper(Some(os::getpid()))?;
        // A SIGTERM to our group must not end the job before it is captured. On a terminal it
        // stays in our group, since it could not read from another.
        if us.is_in_foreground().is_none() {
            command.process_group(0);
        }
        let die_with_us = || Ok(os::set_parent_process_death_signal(Some(Signal::KILL))?);
        // SAFETY: it makes one system call, and neither allocates nor locks.
        let leader = unsafe { command.pre_exec(die_with_us) }.spawn()?.id();
        Ok(Self { us, leader: find(leader)?, strangers, status: None })
    }

    /// The command's status, once it has ended.
    pub fn status(&mut self) -> Option<ExitStatus> {
        while let Ok(Some((pid, status))) = os::wait(WaitOptions::NOHANG) {
            if self.status.is_none() && self.is_command(pid.as_raw_pid().cast_unsigned()) {
                self.status = Some(ExitStatus::from_raw(status.as_raw()));
            }
        }
        self.status
    }

    pub fn wait(&mut self, limit: Duration) -> Option<ExitStatus> {
        self.wait_until(limit, |job| job.status.is_some());
        self.status
    }

    /// Waits for every process of it: workers can outlive their launcher.
    pub fn wait_for_all(&mut self, limit: Duration) -> bool {
        self.wait_until(limit, Self::is_over)
    }

    fn is_over(&self) -> bool {
        self.status.is_some() && self.processes().is_empty()
    }

    fn wait_until(&mut self, limit: Duration, is_done: impl Fn(&Self) -> bool) -> bool {
        let start = Instant::now();
        loop {
            self.status();
            if is_done(self) {
                return true;
            } else if start.elapsed() > limit {
                return false;
            }
            std::thread::sleep(Duration::from_millis(20));
        }
    }

    /// Whether this is the pid of the command itself.
    pub fn is_command(&self, pid: u32) -> bool {
        self.leader.pid() == pid
    }

    /// Its live processes, parents first.
    pub fn processes(&self) -> Vec<Process> {
        descendants(&Process::all(), self.us, &self.strangers)
    }

    /// Passes on a signal that we got, unless the terminal has given it to the job as well.
    pub fn forward(&self, signal: Signal) {
        let is_from_keyboard = [Signal::INT, Signal::QUIT].contains(&signal);
        match self.us.is_in_foreground() {
            Some(true) if is_from_keyboard => {}
            // As Ctrl-C would, so that a shell's children end too.
            _ if is_from_keyboard => self.signal_all(signal),
            _ => send(self.leader, signal),
        }
    }

    fn signal_all(&self, signal: Signal) {
        self.processes().into_iter().for_each(|process| send(process, signal));
    }

    /// SIGTERM, and SIGKILL after `grace`. `None` if the command outlives even that, as it can
    /// inside a driver.
    pub fn end(&mut self, grace: Duration) -> Option<ExitStatus> {
        self.signal_all(Signal::TERM);
        if !self.wait_for_all(grace) {
            self.wait_until(Duration::from_secs(30), |job| {
                job.signal_all(Signal::KILL);
                job.is_over()
            });
        }
        self.status
    }
}

/// `table` pairs each process with its parent's pid.
fn descendants(table: &[(Process, u32)], root: Process, left_out: &[Process]) -> Vec<Process> {
    let mut children: HashMap<u32, Vec<Process>> = HashMap::new();
    for &(process, parent) in table.iter().filter(|(it, _)| *it != root && !left_out.contains(it)) {
        children.entry(parent).or_default().push(process);
    }
    let (mut found, mut next) = (vec![root], 0);
    while let Some(&parent) = found.get(next) {
        let own = children.remove(&parent.pid()).unwrap_or_default().into_iter();
        // The table is not read in one instant, and an older "child" means a reused pid.
        found.extend(own.filter(|child| child.started() >= parent.started()));
        next += 1;
    }
    found.split_off(1)
}

fn send(process: Process, signal: Signal) {
    let pid = i32::try_from(process.pid()).ok().filter(|&pid| pid > 1).and_then(Pid::from_raw);
    let Some(pid) = pid else { return };
    // Opened before the check, so that the pid cannot pass to another process in between.
    let _ = match os::pidfd_open(pid, PidfdFlags::empty()) {
        _ if !process.is_running() => return,
        Ok(descriptor) => os::pidfd_send_signal(descriptor, signal),
        Err(Errno::SRCH) => return,
        // Linux before 5.3, or a container that forbids the call.
        Err(_) => os::kill_process(pid, signal),
    };
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_what_descends_from_us_belongs_to_the_job() {
        // Pid, start time and parent.
        let table = [
            (1, 0, 0),
            (5, 1, 1),
            (10, 20, 5),  // Us.
            (11, 21, 5),  // A sibling.
            (12, 21, 10), // Ours from before the job,
            (13, 30, 12), // and its later child.
            (14, 25, 10),
            (3, 26, 14),
            (15, 2, 14), // The child of an earlier 14.
            (16, 27, 15),
        ]
        .map(|(pid, started, parent)| (Process { pid, started }, parent));
        let found = descendants(&table, table[2].0, &[table[4].0]);
        assert_eq!(found.iter().map(Process::pid).collect::<Vec<_>>(), [14, 3]);
    }
}
