//! Shows slow work on stderr.

use std::sync::atomic::{AtomicUsize, Ordering};

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use pcmap_core::progress::{Counter, Task};

use crate::output::complain;

/// A search of fewer items is over before a bar could be read.
const WORTH_A_BAR: usize = 200;

/// The core's hook.
pub fn show(task: Task<'_>) -> Counter {
    let say = |message: String| complain(message.replace(char::is_control, " "));
    match task {
        Task::ReadFiles(count) => return bar(count >= WORTH_A_BAR, "reading files", count),
        Task::SearchImages(count) => return bar(count >= WORTH_A_BAR, "searching images", count),
        Task::Assemble { file, release: (major, minor) } => {
            static ASSEMBLED: AtomicUsize = AtomicUsize::new(0);
            match ASSEMBLED.fetch_add(1, Ordering::Relaxed) {
                0 => say(format!("assembling {file} with ptxas {major}.{minor}")),
                done => return status(format!("assembling more PTX, after {done}")),
            }
        }
        Task::TryCachedPtx => return status("trying PTX from a JIT cache".to_owned()),
        Task::Rebuild { source, arch } => {
            static REBUILT: AtomicUsize = AtomicUsize::new(0);
            match REBUILT.fetch_add(1, Ordering::Relaxed) {
                0 => say(format!("rebuilding {source} for {arch} with -lineinfo")),
                done => return status(format!("rebuilding more sources, after {done}")),
            }
        }
        _ => {}
    }
    Box::new(|| ())
}

/// A line that is drawn only on a terminal, and cleared when it is dropped.
fn status(message: String) -> Counter {
    let style = ProgressStyle::with_template("pcmap: {wide_msg}").expect("the template is valid");
    let line = ProgressBar::no_length().with_style(style).with_finish(ProgressFinish::AndClear);
    line.set_message(message);
    Box::new(move || line.tick())
}

/// The same, for a count.
pub fn bar(is_shown: bool, what: &'static str, count: usize) -> Counter {
    if !is_shown {
        return Box::new(|| ());
    }
    let style = ProgressStyle::with_template("pcmap: {msg} {pos}/{len} {wide_bar} {eta}");
    let bar = ProgressBar::new(count as u64)
        .with_style(style.expect("the template is valid"))
        .with_message(what)
        .with_finish(ProgressFinish::AndClear);
    Box::new(move || bar.inc(1))
}
