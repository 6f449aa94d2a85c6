//! Runs a command as it would run without us, and passes our signals on to it.
//!
//! The job stays in our process group, so a signal to the group reaches it by itself, SIGKILL and
//! SIGSTOP too. A signal to us alone is passed on to the command. The main thread does nothing
//! else, so that no dump or report can delay a signal. A monitor makes those on a second thread.

mod relay;
mod sentinel;
mod startup;
mod tree;

use std::cell::Cell;
use std::io;
use std::os::unix::process::ExitStatusExt;
use std::process::{Command, ExitStatus};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{self, Receiver, Sender};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use nix::sys::wait::WaitPidFlag;
use rustix::process::{self as os, Signal, WaitOptions};

pub use self::startup::die_of;
pub use self::tree::Tree;

use self::relay::Relay;
use self::startup::Startup;
use crate::Process;

const POLL: Duration = Duration::from_millis(20);
/// How long a process may outlive SIGKILL, as it can inside a driver.
const KILL_LIMIT: Duration = Duration::from_secs(30);
/// How long the monitor may go on after a SIGTERM or SIGHUP that comes once the job has ended.
const REPORT_GRACE: Duration = Duration::from_secs(5);

/// When to end the job.
#[derive(Clone, Copy, Debug)]
pub struct Limits {
    pub timeout: Option<Duration>,
    /// From when the monitor has dealt with the timeout, to SIGTERM.
    pub linger: Duration,
    /// From SIGTERM to SIGKILL.
    pub grace: Duration,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum JobEvent {
    /// The first SIGTERM. It is held until [`JobHandle::release_sigterm`], or for a few seconds.
    Terminate,
    /// The job is ended once the monitor returns.
    Timeout,
    /// The command has ended.
    Exit,
}

/// The monitor's view of the job.
#[derive(Debug)]
pub struct JobHandle {
    pub tree: Arc<Tree>,
    events: Receiver<JobEvent>,
    peeked: Cell<Option<JobEvent>>,
    is_released: Arc<AtomicBool>,
}

impl JobHandle {
    /// `Timeout` or `Exit` is the last.
    pub(crate) fn next_event(&self, limit: Duration) -> Option<JobEvent> {
        self.peeked.take().or_else(|| self.events.recv_timeout(limit).ok())
    }

    pub fn has_event(&self) -> bool {
        self.peeked.set(self.next_event(Duration::ZERO));
        self.peeked.get().is_some()
    }

    pub(crate) fn release_sigterm(&self) {
        self.is_released.store(true, Ordering::Relaxed);
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Ending {
    /// `None` after the timeout.
    pub status: Option<ExitStatus>,
    /// False if a signal told us not to wait for it.
    pub has_monitor_finished: bool,
}

#[derive(Debug)]
pub(crate) struct Job {
    tree: Arc<Tree>,
    command: Process,
    relay: Relay,
}

impl Job {
    /// Call it on the main thread, before any other is started. From then on, signals wait for
    /// [`Self::supervise`], and of the descriptors that we were started with only stderr is open.
    pub fn start(command: &mut Command) -> io::Result<Self> {
        let startup = Startup::take_over()?;
        let tree = Arc::new(Tree::new()?);
        let relay = Relay::new(&tree)?;
        let process = tree.spawn_command(startup.apply_to(command))?;
        startup.close_descriptors();
        Ok(Self { tree, command: process, relay })
    }

    pub fn supervise(
        self,
        limits: Limits,
        monitor: impl FnOnce(JobHandle) + Send + 'static,
    ) -> Ending {
        let (sender, events) = mpsc::channel();
        let is_released = Arc::new(AtomicBool::new(false));
        let link = JobHandle {
            tree: Arc::clone(&self.tree),
            events,
            peeked: Cell::new(None),
            is_released: Arc::clone(&is_released),
        };
        // With no thread to be had, the job still runs its course.
        let monitor = std::thread::Builder::new().spawn(move || monitor(link)).ok();
        let events = Some(sender);
        Supervisor {
            job: self,
            monitor,
            events,
            is_released,
            status: None,
            leave_at: None,
            has_had_sigterm: false,
        }
        .run(limits)
    }
}

struct Supervisor {
    job: Job,
    monitor: Option<JoinHandle<()>>,
    /// `None` once the last has been sent.
    events: Option<Sender<JobEvent>>,
    is_released: Arc<AtomicBool>,
    has_had_sigterm: bool,
    status: Option<ExitStatus>,
    /// When to stop waiting for the monitor.
    leave_at: Option<Instant>,
}

impl Supervisor {
    fn run(mut self, limits: Limits) -> Ending {
        let has_ended = self.wait_until(limits.timeout, |it| it.status.is_some());
        if let Some(events) = self.events.take() {
            let _ = events.send(if has_ended { JobEvent::Exit } else { JobEvent::Timeout });
        }
        self.wait_until(None, |it| {
            it.has_monitor_finished() || it.leave_at.is_some_and(|at| at <= Instant::now())
        });
        if !has_ended && !self.wait_until(Some(limits.linger), Self::is_over) {
            self.end(limits.grace);
        }
        let status = self.status.filter(|_| has_ended);
        Ending { status, has_monitor_finished: self.has_monitor_finished() }
    }

    fn end(&mut self, grace: Duration) {
        self.job.tree.signal_all(Signal::TERM);
        if !self.wait_until(Some(grace), Self::is_over) {
            self.wait_until(Some(KILL_LIMIT), |it| {
                it.job.tree.signal_all(Signal::KILL);
                it.is_over()
            });
        }
    }

    /// Workers can outlive their launcher.
    fn is_over(&self) -> bool {
        self.status.is_some() && self.job.tree.processes().is_empty()
    }

    fn has_monitor_finished(&self) -> bool {
        self.monitor.as_ref().is_none_or(JoinHandle::is_finished)
    }

    /// All waiting goes through here, so that signals are passed on at any time.
    fn wait_until(&mut self, limit: Option<Duration>, is_done: impl Fn(&Self) -> bool) -> bool {
        let start = Instant::now();
        while !is_done(self) {
            if limit.is_some_and(|limit| start.elapsed() >= limit) {
                return false;
            }
            for signal in self.job.relay.receive(POLL) {
                self.note(signal);
            }
            self.reap();
            let is_released =
                self.is_released.load(Ordering::Relaxed) || self.has_monitor_finished();
            self.job.relay.pass_on(self.job.command, is_released);
        }
        true
    }

    fn note(&mut self, signal: Signal) {
        if self.status.is_some() {
            let delay = match signal {
                Signal::INT | Signal::QUIT => Duration::ZERO,
                // A launcher sends these when another rank ends. Our report may explain why it did.
                Signal::TERM | Signal::HUP => REPORT_GRACE,
                _ => return,
            };
            self.leave_at = self.leave_at.into_iter().chain([Instant::now() + delay]).min();
        } else if signal == Signal::TERM
            && !std::mem::replace(&mut self.has_had_sigterm, true)
            && let Some(events) = &self.events
        {
            let _ = events.send(JobEvent::Terminate);
        }
    }

    /// Reaps the command and orphans. The monitor's thread waits for its own children.
    fn reap(&mut self) {
        let own = WaitOptions::from_bits_retain(WaitPidFlag::__WNOTHREAD.bits().cast_unsigned());
        while let Ok(Some((pid, status))) = os::wait(WaitOptions::NOHANG | own) {
            if pid.as_raw_pid().cast_unsigned() == self.job.command.pid() {
                self.status.get_or_insert(ExitStatus::from_raw(status.as_raw()));
            }
        }
    }
}
