//! The one progress bar.

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

/// It is drawn on stderr if that is a terminal, and cleared when it is dropped.
pub fn bar(is_shown: bool, what: &'static str, count: usize) -> ProgressBar {
    if !is_shown {
        return ProgressBar::hidden();
    }
    let style = ProgressStyle::with_template("pcmap: {msg} {pos}/{len} {wide_bar} {eta}");
    ProgressBar::new(count as u64)
        .with_style(style.expect("the template is valid"))
        .with_message(what)
        .with_finish(ProgressFinish::AndClear)
}
