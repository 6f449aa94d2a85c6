//! Shows slow work on stderr.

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
            say(format!("assembling {file} with ptxas {major}.{minor}"));
        }
        Task::Rebuild { source, arch } => {
            say(format!("rebuilding {source} for {arch} with -lineinfo"));
        }
        _ => {}
    }
    Box::new(|| ())
}

/// It is drawn only on a terminal, and cleared when it is dropped.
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
