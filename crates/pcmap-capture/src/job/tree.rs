//! Which processes are the job's.
//!
//! A signal goes to one process at a time, never to a group, and only to one that was found by
//! following parents down from this process.

use std::io;
use std::process::{Child, Command};
use std::sync::{Mutex, OnceLock};

use pcmap_core::internal::locked;
use rustix::io::Errno;
use rustix::process::{self as os, Pid, PidfdFlags, Signal};

use super::startup::dies_with_us;
use crate::Process;
use crate::process::descendants;

#[derive(Debug)]
pub struct Tree {
    us: Process,
    command: OnceLock<Process>,
    /// Our other children: helpers, and those from before the job, as after `x & exec pcmap run`.
    unrelated: Mutex<Vec<Process>>,
}

fn find(pid: u32) -> io::Result<Process> {
    Process::find(pid).map_err(io::Error::other)
}

impl Tree {
    pub(super) fn new() -> io::Result<Self> {
        let us = find(std::process::id())?;
        let unrelated = descendants(&Process::all(), us, &[]).into();
        // Workers whose launcher has died stay below us.
        os::set_child_subreaper(Some(os::getpid()))?;
        Ok(Self { us, command: OnceLock::new(), unrelated })
    }

    pub(super) fn spawn_command(&self, command: &mut Command) -> io::Result<Process> {
        let process = find(dies_with_us(command).spawn()?.id())?;
        Ok(*self.command.get_or_init(|| process))
    }

    /// Starts a child that is no part of the job, and that ends with the calling thread. It inherits
    /// our blocked signals, so one that is meant for the job leaves it alone.
    pub fn spawn_helper(&self, command: &mut Command) -> io::Result<Child> {
        let mut unrelated = locked(&self.unrelated);
        let child = dies_with_us(command).spawn()?;
        unrelated.retain(Process::is_running);
        unrelated.push(find(child.id())?);
        Ok(child)
    }

    /// Its live processes, parents first.
    pub fn processes(&self) -> Vec<Process> {
        let unrelated = locked(&self.unrelated);
        descendants(&Process::all(), self.us, &unrelated)
    }

    /// Whether it is a process of the job's that has us for its parent.
    pub(super) fn is_our_child(&self, pid: u32) -> bool {
        Process::find(pid).is_ok_and(|process| {
            process.ancestors().next() == Some(self.us)
                && !locked(&self.unrelated).contains(&process)
        })
    }

    /// The command has our environment, so its rank is known even when it is gone.
    pub(crate) fn rank_of_command(&self, pid: u32) -> Option<u32> {
        let (rank, _) = self.us.rank()?;
        (self.command.get()?.pid() == pid).then_some(rank)
    }

    pub(super) fn signal_all(&self, signal: Signal) {
        self.processes().into_iter().for_each(|process| send(process, signal));
    }
}

pub(super) fn send(process: Process, signal: Signal) {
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
