//! Tells the program of slow work. The core itself prints nothing.

use std::sync::OnceLock;

use crate::Arch;

/// Work that may keep a user waiting.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub enum Task<'a> {
    /// This many files of a folder are read.
    ReadFiles(usize),
    /// This many images of a folder are searched for a name.
    SearchImages(usize),
    /// PTX is assembled, by the ptxas of this CUDA release.
    Assemble { file: &'a str, release: (u32, u32) },
    /// PTX from a JIT cache is assembled, to see whether it is this code's. It may come to nothing.
    TryCachedPtx,
    /// A source file is compiled again, with line tables.
    Rebuild { source: &'a str, arch: Arch },
}

/// It is called for each finished file or image, from any thread, and dropped when the task ends.
pub type Counter = Box<dyn Fn() + Send + Sync>;

static HOOK: OnceLock<fn(Task<'_>) -> Counter> = OnceLock::new();

/// Has `hook` called as each task starts, for queries with
/// [`Options::show_progress`](crate::Options::show_progress). A process's first hook stays.
pub fn set_hook(hook: fn(Task<'_>) -> Counter) {
    let _ = HOOK.set(hook);
}

pub(crate) fn start(is_shown: bool, task: Task<'_>) -> Counter {
    match HOOK.get() {
        Some(hook) if is_shown => hook(task),
        _ => Box::new(|| ()),
    }
}
