//! The signals and descriptors that this process was started with, which the job must get unchanged.
#![allow(
    unsafe_code,
    reason = "dispositions, inherited descriptors and fork have no safe interface"
)]

use std::io;
use std::os::fd::{BorrowedFd, RawFd};
use std::os::unix::process::CommandExt;
use std::process::Command;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use nix::libc;
use nix::sys::signal::{SigHandler, SigSet, Signal, signal};
use rustix::io::{FdFlags, fcntl_getfd};
use rustix::process::{self as os, Resource, Rlimit};

static WAS_SIGPIPE_IGNORED: AtomicBool = AtomicBool::new(false);
static WAS_CLOSED: [AtomicBool; 3] = [const { AtomicBool::new(false) }; 3];

/// Before `main`, Rust's runtime ignores SIGPIPE and opens `/dev/null` for a closed standard stream.
#[used]
#[unsafe(link_section = ".init_array")]
static BEFORE_THE_RUNTIME: extern "C" fn() = {
    extern "C" fn record() {
        // SAFETY: zeros are a valid `sigaction`, and with no new action the call only reads.
        let handler = unsafe {
            let mut action: libc::sigaction = std::mem::zeroed();
            libc::sigaction(libc::SIGPIPE, std::ptr::null(), &raw mut action);
            action.sa_sigaction
        };
        WAS_SIGPIPE_IGNORED.store(handler == libc::SIG_IGN, Relaxed);
        for (descriptor, was_closed) in (0..).zip(&WAS_CLOSED) {
            // SAFETY: it only reads, and fails on a closed descriptor.
            was_closed.store(unsafe { libc::fcntl(descriptor, libc::F_GETFD) } < 0, Relaxed);
        }
    }
    record
};

#[derive(Debug)]
pub struct Startup {
    mask: SigSet,
    on_sigchld: SigHandler,
}

impl Startup {
    /// While SIGCHLD is ignored no child has a status, so that is undone for us.
    pub fn take_over() -> io::Result<Self> {
        // SAFETY: it installs no handler.
        let on_sigchld = unsafe { signal(Signal::SIGCHLD, SigHandler::SigDfl) }?;
        Ok(Self { mask: SigSet::thread_get_mask()?, on_sigchld })
    }

    pub fn apply_to<'a>(&self, command: &'a mut Command) -> &'a mut Command {
        let Self { mask, on_sigchld } = *self;
        let on_sigpipe =
            if WAS_SIGPIPE_IGNORED.load(Relaxed) { SigHandler::SigIgn } else { SigHandler::SigDfl };
        // SAFETY: it only makes system calls. Neither disposition is a handler, since none outlives
        // our own exec, and nothing owns a standard descriptor.
        unsafe {
            command.pre_exec(move || {
                signal(Signal::SIGCHLD, on_sigchld)?;
                signal(Signal::SIGPIPE, on_sigpipe)?;
                for (descriptor, _) in (0..).zip(&WAS_CLOSED).filter(|it| it.1.load(Relaxed)) {
                    rustix::io::close(descriptor);
                }
                Ok(mask.thread_set_mask()?)
            })
        }
    }

    /// Our copies would keep the other end of a pipe from seeing that the job has closed it.
    pub fn close_descriptors(self) {
        if let Ok(null) = std::fs::File::options().read(true).write(true).open("/dev/null") {
            let _ = rustix::stdio::dup2_stdin(&null).and(rustix::stdio::dup2_stdout(&null));
        }
        // SAFETY: nothing in this process owns an inherited descriptor.
        inherited().into_iter().for_each(|descriptor| unsafe { rustix::io::close(descriptor) });
    }
}

/// Descriptors above 2 without `CLOEXEC`, which all of our own have.
fn inherited() -> Vec<RawFd> {
    let entries = std::fs::read_dir("/proc/self/fd").into_iter().flatten().flatten();
    let descriptors = entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok());
    let is_inherited = |&descriptor: &RawFd| {
        // SAFETY: it has just been listed, and the call only reads its flags.
        let flags = fcntl_getfd(unsafe { BorrowedFd::borrow_raw(descriptor) });
        descriptor > 2 && flags.is_ok_and(|flags| !flags.contains(FdFlags::CLOEXEC))
    };
    descriptors.filter(is_inherited).collect()
}

/// With every signal blocked, and none of the job's descriptors.
pub fn isolated(command: &mut Command) -> &mut Command {
    let descriptors = inherited();
    // SAFETY: it only makes system calls, and nothing owns those descriptors.
    unsafe {
        command.pre_exec(move || {
            descriptors.iter().for_each(|&descriptor| rustix::io::close(descriptor));
            Ok(SigSet::all().thread_block()?)
        })
    }
}

pub fn dies_with_us(command: &mut Command) -> &mut Command {
    // SAFETY: it makes one system call.
    unsafe { command.pre_exec(|| Ok(os::set_parent_process_death_signal(Some(os::Signal::KILL))?)) }
}

/// Kills this process with the signal, so that a shell sees how the job ended. It returns only in
/// a container's first process, which its own signals cannot kill.
pub fn die_of(number: i32) {
    let _ = os::setrlimit(Resource::Core, Rlimit { current: Some(0), maximum: Some(0) });
    // SAFETY: it installs no handler, and the set is initialised before it is used.
    unsafe {
        let mut only = *SigSet::empty().as_ref();
        libc::sigaddset(&raw mut only, number);
        libc::signal(number, libc::SIG_DFL);
        libc::raise(number);
        libc::pthread_sigmask(libc::SIG_UNBLOCK, &raw const only, std::ptr::null_mut());
    }
}
