//! The words for why a process gives no dump, and for what happens under `pcmap run`.

use std::path::Path;

use pcmap_capture::driver::{
    CPU_DUMP, FLAGS, NoPipe, ON_REQUEST, Risk, SKIP_ABORT, Version, WAITS_ON_EXCEPTION,
};
use pcmap_capture::monitor::Event;
use pcmap_capture::{Failure, Obstacle};

pub fn event(event: Event<'_>) -> String {
    const UNREADABLE: &str = "--watch cannot read its snapshots";
    match event {
        Event::Faulted => "the job has faulted on the GPU".into(),
        Event::Terminated => "got SIGTERM".into(),
        Event::TimedOut => "the job is out of time".into(),
        Event::Stalled(interval) => {
            format!("the GPUs show no progress in {interval:.1?}; the job is left running")
        }
        Event::NoDumps => {
            "there is no GPU dump to report on: no process with a CUDA context has given one."
                .into()
        }
        Event::TooManyFaults(most) => {
            format!("after {most} faults, no more dumps of them are kept")
        }
        Event::NotCaptured { pid, failure } => {
            not_captured(pid, failure, |risk| *risk == Risk::FaultsOtherClients)
        }
        Event::DumpMoved { from, to } => dump_moved(from, to),
        Event::SnapshotDamaged { pid, problem } => {
            format!("{UNREADABLE}: that of {pid} is not whole: {problem}")
        }
        Event::SnapshotsUnreadable(error) => format!("{UNREADABLE}: {error}"),
    }
}

pub fn dump_moved(from: &Path, to: &Path) -> String {
    format!("the earlier dump {} is now {}", from.display(), to.display())
}

/// `can_force` says which risks the command's `--force` accepts.
pub fn not_captured(pid: u32, failure: &Failure, can_force: fn(&Risk) -> bool) -> String {
    let why = match failure {
        Failure::Obstacle(it) => obstacle(pid, it),
        Failure::Harmful(risks) => {
            let hint = if risks.iter().all(can_force) { "; --force does it anyway" } else { "" };
            Vec::from_iter(risks.iter().map(risk)).join(", and ") + hint
        }
        Failure::SharedFile { path, writers } => format!(
            "{writers} processes would write {}; capture one at a time, and next time put %p in CUDA_COREDUMP_FILE",
            path.display()
        ),
        Failure::Error(error) => error.to_string(),
    };
    format!("{pid} is not captured: {why}")
}

pub fn risk(risk: &Risk) -> String {
    const ABORTS: &str = "it would abort after its dump, since";
    match risk {
        Risk::FaultsOtherClients => {
            "it runs under MPS, where a dump faults the GPU's other clients".into()
        }
        Risk::Aborts(None) => format!("{ABORTS} {FLAGS} lacks {SKIP_ABORT}"),
        Risk::Aborts(Some(Version(major))) => {
            format!("{ABORTS} it lacks {CPU_DUMP}=0, which driver {major} needs")
        }
    }
}

pub fn obstacle(pid: u32, obstacle: &Obstacle) -> String {
    match obstacle {
        Obstacle::Unreadable(cause) => {
            format!("its environment cannot be read ({cause}); run this as its user")
        }
        Obstacle::DumpsNotEnabled => dumps_not_enabled(pid),
        Obstacle::NoPipe { expected, why } => {
            format!("there is no pipe {}: {}", expected.display(), no_pipe(*why))
        }
        Obstacle::Stopped => {
            "it is stopped, so the driver cannot answer; continue it, or in cuda-gdb use `pcmap-hang`".into()
        }
        Obstacle::NotAFile(name) => format!(
            "its dump would go to `{name}`, where pcmap cannot see it end; write a byte to its pipe yourself"
        ),
        Obstacle::NoFolder(folder) => {
            format!("its dump would go in {}, which is no folder; make it", folder.display())
        }
        Obstacle::WouldOverwrite(path) => {
            format!("its dump would overwrite {}; move that away first", path.display())
        }
    }
}

fn dumps_not_enabled(pid: u32) -> String {
    // The command's plain argument would name a dump of the CPU's memory.
    let dump = format!(
        "generate-core-file --no-cpu --cuda-flags skip_global_memory,skip_local_memory --cuda-core-file core.{pid}.nvcudmp"
    );
    format!(
        "it was not started with {ON_REQUEST}=1.\n\
         This works without that, from cuda-gdb 12.7 on, and leaves it running:\n  \
         (umask 077; cuda-gdb -batch -p {pid} -ex 'info cuda kernels' -ex 'cuda kernel 0' -ex '{dump}')\n\
         Next time, start it under `pcmap run`, or after:\n  eval \"$(pcmap capture --env)\""
    )
}

fn no_pipe(why: NoPipe) -> String {
    const OFF: &str = "the driver turns dumps off";
    let waits = WAITS_ON_EXCEPTION;
    let guess = match why {
        NoPipe::Debugger => return format!("it runs under a debugger, where {OFF}"),
        NoPipe::Tool => return format!("it runs under a profiler or sanitizer, where {OFF}"),
        NoPipe::WaitsOnException => return format!("it has {waits} set, with which {OFF}"),
        NoPipe::NoDriver => {
            "it has not loaded the CUDA driver; if it is a launcher, give its children"
        }
        NoPipe::Unknown => "it has made no CUDA context yet, or the pipe or its folder is gone",
    };
    format!(
        "{guess}.\nAlso, {OFF} under a debugger, a profiler or a sanitizer, with {waits} or CUDA checkpointing, and on WSL"
    )
}
