//! Tells a signal to our whole group, which the job has got too, from one to us alone.
//!
//! The kernel does not say which it was. So an idle child in our group keeps every signal blocked,
//! and what it was sent shows as pending. It is `cat`, which `pkill pcmap` does not match.
//! One in a group of its own sees only what is sent to every process.

use std::os::unix::process::CommandExt;
use std::process::{ChildStdin, Command, Stdio};
use std::sync::Arc;

use rustix::process::Signal;

use super::Tree;
use super::startup::isolated;
use crate::Process;

#[derive(Debug)]
pub struct Sentinel {
    tree: Arc<Tree>,
    is_in_our_group: bool,
    /// It ends when its input is closed.
    child: Option<(Process, ChildStdin)>,
    /// A bit for each signal that has been seen and not asked about.
    seen: u64,
}

impl Sentinel {
    pub fn new(tree: &Arc<Tree>, is_in_our_group: bool) -> Self {
        Self {
            child: spawn(tree, is_in_our_group),
            tree: Arc::clone(tree),
            is_in_our_group,
            seen: 0,
        }
    }

    /// Since the last time that this was asked.
    pub fn has_seen(&mut self, signal: Signal) -> bool {
        let Some((child, _)) = self.child else {
            return self.is_in_our_group && is_from_keyboard(signal);
        };
        if child.pending_signals() != 0 {
            // A signal stays pending, so the next one needs a new child.
            let successor = spawn(&self.tree, self.is_in_our_group);
            self.seen |= child.pending_signals();
            self.child = successor;
        }
        let bit = 1 << (signal.as_raw() - 1);
        let is_seen = self.seen & bit != 0;
        self.seen &= !bit;
        is_seen
    }
}

fn spawn(tree: &Tree, is_in_our_group: bool) -> Option<(Process, ChildStdin)> {
    let mut cat = Command::new("/bin/cat");
    cat.env_clear().current_dir("/");
    cat.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null());
    if !is_in_our_group {
        cat.process_group(0);
    }
    let child = tree.spawn_helper(isolated(&mut cat)).ok()?;
    Some((Process::find(child.id()).ok()?, child.stdin?))
}

/// The best guess on a machine with no `cat`.
fn is_from_keyboard(signal: Signal) -> bool {
    [Signal::INT, Signal::QUIT, Signal::WINCH].contains(&signal)
        && Process::find(std::process::id()).is_ok_and(|us| us.is_in_foreground())
}
