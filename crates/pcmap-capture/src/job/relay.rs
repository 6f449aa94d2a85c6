//! Passes each signal on to the command, unless it has got that signal too.

use std::io;
use std::sync::Arc;
use std::time::{Duration, Instant};

use nix::sys::signal::{SigSet, Signal as Named};
use nix::sys::signalfd::{SfdFlags, SignalFd};
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::process::Signal;

use super::sentinel::Sentinel;
use super::tree::{Tree, send};
use crate::Process;

/// How long a sender may take to signal the sentinels too, as when it walks a whole cgroup.
const SETTLING: Duration = Duration::from_millis(100);
/// The job is promised its SIGTERM within 5 s.
const LONGEST_HOLD: Duration = Duration::from_millis(4500);

#[derive(Debug)]
pub struct Relay {
    signals: SignalFd,
    tree: Arc<Tree>,
    /// For a command in our group, and for one that has left it, as `timeout` does.
    sentinels: [Sentinel; 2],
    held: Vec<Held>,
}

#[derive(Debug)]
struct Held {
    signal: Signal,
    came: Instant,
    /// The job sent it to its parent, as some servers do when they are ready. Passing it back
    /// would end the job, so only SIGTERM, which asks for that, is passed back.
    is_for_parent: bool,
}

impl Relay {
    /// Blocks signals, and installs no handler: a job may handle one that we were told to ignore.
    pub fn new(tree: &Arc<Tree>) -> io::Result<Self> {
        let sentinels = [true, false].map(|is_in_our_group| Sentinel::new(tree, is_in_our_group));
        let mut all = SigSet::all();
        // A shell must see us stop with the job.
        [Named::SIGTSTP, Named::SIGTTIN, Named::SIGTTOU].into_iter().for_each(|it| all.remove(it));
        all.thread_block()?;
        let signals = SignalFd::with_flags(&all, SfdFlags::SFD_NONBLOCK | SfdFlags::SFD_CLOEXEC)?;
        Ok(Self { signals, tree: Arc::clone(tree), sentinels, held: Vec::new() })
    }

    /// Waits for signals that are meant for the job. It returns early on any signal, as when a child ends.
    #[allow(unsafe_code, reason = "real-time signals have no names to be made from")]
    pub fn receive(&mut self, limit: Duration) -> Vec<Signal> {
        let mut readable = [PollFd::new(&self.signals, PollFlags::IN)];
        let _ = poll(&mut readable, Timespec::try_from(limit).ok().as_ref());
        let mut new = Vec::new();
        while let Ok(Some(info)) = self.signals.read_signal() {
            // SAFETY: the kernel has delivered it, and the set has none that libc reserves.
            let signal = unsafe { Signal::from_raw_unchecked(info.ssi_signo.cast_signed()) };
            // A write of ours to a closed pipe raises SIGPIPE.
            if signal == Signal::CHILD || info.ssi_pid == std::process::id() {
                continue;
            }
            let is_for_parent = signal != Signal::TERM && self.tree.is_our_child(info.ssi_pid);
            // Repeats merge, as they do while a signal is blocked.
            match self.held.iter_mut().find(|held| held.signal == signal) {
                Some(held) => held.is_for_parent &= is_for_parent,
                None => self.held.push(Held { signal, came: Instant::now(), is_for_parent }),
            }
            new.push(signal);
        }
        new
    }

    pub fn pass_on(&mut self, command: Process, is_sigterm_released: bool) {
        let is_due = |&mut Held { signal, came, .. }: &mut Held| {
            let is_held = signal == Signal::TERM && !is_sigterm_released;
            came.elapsed() >= if is_held { LONGEST_HOLD } else { SETTLING }
        };
        for Held { signal, is_for_parent, .. } in self.held.extract_if(.., is_due) {
            // Both are asked, so that neither remembers it.
            let [inside, outside] = self.sentinels.each_mut().map(|it| it.has_seen(signal));
            let has_got_it = if command.is_in_our_group() { inside } else { outside };
            if !has_got_it && !is_for_parent {
                send(command, signal);
            }
        }
    }
}
