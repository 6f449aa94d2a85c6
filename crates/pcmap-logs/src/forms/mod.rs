//! The one parser of what the tools print: a line in, a typed record out.
//!
//! A new form is a pattern and a function in its tool's list, and one of [`CUES`] if it has no `0x`.
//! Lines are cleaned, and have lost the prefixes that are known. Others may remain.

mod form;
mod gdb;
mod gdb_state;
mod sanitizer;
mod session;
#[cfg(test)]
mod tests;
mod tracers;

use std::sync::LazyLock;

use memchr::memmem::Finder;

pub use form::Ending;
pub use gdb_state::{Command, Device, Kernel, State};

use self::form::FormSet;
pub(crate) use self::form::{Parsed, lazy_pattern, pattern};
pub(crate) use self::gdb_state::exception_name;
use crate::record::Record;

/// Starts every line that `annotate` adds. Such a line is never read, so annotating twice finds no more.
pub const MARK: &str = "pcmap> ";

/// A line with none of these, and no `0x`, starts no form. The vector search is fast only for a few
/// plain words of three bytes or more. The space after `PC` may be a tab, a no-break space or colour.
/// Their order decides which share a filter, and can halve the speed: run `tests/bench annotate`.
const CUES: &str = r#"pcOffset|Race|=====|ol \$|PC[ \t\xc2&\x1b]|Opening|Function|Barrier|>:[\t ]|[08\\]\*/|A Exc|Dump|A ker|Invalid|0/ |Starting|"Kernel|Uninit|\.text\.|EXCEPTION_"#;

/// In order of precedence.
static ALL: LazyLock<FormSet<Parsed>> = LazyLock::new(|| {
    FormSet::of(&[
        tracers::FORMS,
        sanitizer::FORMS,
        gdb::FORMS,
        session::FORMS,
        sanitizer::LAST_RESORT,
    ])
});

/// The position of the first cue in raw UTF-8. The lines before that one need not be parsed.
pub(crate) fn first_cue(bytes: &[u8]) -> Option<usize> {
    /// Each search may run to the end of a step, however near the other's hit is.
    const STEP: usize = 8 << 10;
    const LONGEST_CUE: usize = 10;
    static HEX: LazyLock<Finder<'_>> = LazyLock::new(|| Finder::new("0x"));
    (0..bytes.len()).step_by(STEP).find_map(|start| {
        let step = &bytes[start..bytes.len().min(start + STEP + LONGEST_CUE)];
        let hex = HEX.find(step);
        let word = lazy_pattern!(CUES).find(&step[..hex.unwrap_or(step.len())]);
        Some(start + word.map(|found| found.start()).or(hex)?)
    })
}

/// Whether a line may hold a form. It is faster than finding its prefixes, so it goes first.
pub(crate) fn may_hold_one(cleaned: &str) -> bool {
    ALL.is_match(cleaned)
}

/// Whether the driver printed it, and so no debugger's commands follow.
pub(crate) fn is_drivers(cleaned: &str) -> bool {
    cleaned.contains("coredump: ")
}

/// A line of any tool.
pub(crate) fn parse(text: &str) -> Option<Parsed> {
    parse_with(&ALL, text)
}

/// A line of cuda-gdb that has a PC, or heads some.
pub fn gdb_record(text: &str) -> Option<Record> {
    static GDB: LazyLock<FormSet<Parsed>> = LazyLock::new(|| FormSet::of(&[gdb::FORMS]));
    parse_with(&GDB, text)?.record
}

fn parse_with(forms: &FormSet<Parsed>, text: &str) -> Option<Parsed> {
    let host_frame = lazy_pattern!(r"Host Frame|systemd-coredump|frame #\d+: ");
    if text.contains(MARK) || host_frame.is_match(text.as_bytes()) {
        return None;
    }
    forms.matches(text).flatten().next()
}
