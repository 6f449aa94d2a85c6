//! Passes each signal on to the command, unless it has got that signal too.

use std::io;
use std::time::{Duration, Instant};

use nix::sys::signal::{SigSet, Signal as Named};
use nix::sys::signalfd::{SfdFlags, SignalFd};
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::process::Signal;

use super::tree::send;
use super::witness::Witness;
use crate::Process;

/// How long a sender may take to reach the others, as one does that goes through a whole cgroup.
const SETTLING: Duration = Duration::from_millis(100);
/// The job is promised its SIGTERM within 5 s.
const LONGEST_HOLD: Duration = Duration::from_millis(4500);

#[derive(Debug)]
pub struct Relay {
    signals: SignalFd,
    witness: Witness,
    /// With when each came.
    held: Vec<(Signal, Instant)>,
}

impl Relay {
    /// Blocks signals, and installs no handler: a job may handle one that we were told to ignore.
    pub fn new(witness: Witness) -> io::Result<Self> {
        let mut all = SigSet::all();
        // A shell must see us stop with the job.
        [Named::SIGTSTP, Named::SIGTTIN, Named::SIGTTOU].into_iter().for_each(|it| all.remove(it));
        all.thread_block()?;
        let signals = SignalFd::with_flags(&all, SfdFlags::SFD_NONBLOCK | SfdFlags::SFD_CLOEXEC)?;
        Ok(Self { signals, witness, held: Vec::new() })
    }

    /// Those that have come for the job. It returns early on any signal, as when a child ends.
    #[allow(unsafe_code, reason = "real-time signals have no names to be made from")]
    pub fn receive(&mut self, limit: Duration) -> Vec<Signal> {
        let mut readable = [PollFd::new(&self.signals, PollFlags::IN)];
        let _ = poll(&mut readable, Timespec::try_from(limit).ok().as_ref());
        let mut new = Vec::new();
        while let Ok(Some(info)) = self.signals.read_signal() {
            // SAFETY: the kernel has delivered it, and the set has none that libc reserves.
            let signal = unsafe { Signal::from_raw_unchecked(info.ssi_signo.cast_signed()) };
            // A write of ours to a closed pipe raises SIGPIPE.
            let is_ours = signal == Signal::CHILD || info.ssi_pid == std::process::id();
            // Repeats merge, as they do while a signal is blocked.
            if !is_ours && self.held.iter().all(|(other, _)| *other != signal) {
                self.held.push((signal, Instant::now()));
            }
            new.extend((!is_ours).then_some(signal));
        }
        new
    }

    pub fn pass_on(&mut self, command: Process, is_sigterm_released: bool) {
        let is_due = |&mut (signal, came): &mut (Signal, Instant)| {
            let is_held = signal == Signal::TERM && !is_sigterm_released;
            came.elapsed() >= if is_held { LONGEST_HOLD } else { SETTLING }
        };
        for (signal, _) in self.held.extract_if(.., is_due) {
            if !(self.witness.has_seen(signal) && command.is_in_our_group()) {
                send(command, signal);
            }
        }
    }
}
