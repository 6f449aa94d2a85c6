//! The one text renderer. Everything that came from a file passes through [`printable`].

pub mod annotation;
pub mod arguments;
pub mod capture;
mod chain;
mod disassembly;
pub mod frames;
pub mod html;
mod listing;
pub mod location;
mod log_remarks;
pub mod matches;
mod note_kind;
pub mod prose;
pub mod ranks;
mod screen;
mod sites;
pub mod snapshot;
mod table;
pub mod wording;

use std::borrow::Cow;

use anstyle::Style;

pub use disassembly::disassembly;
pub use listing::listing;
pub use matches::{MOST_ROWS, answer};
pub use note_kind::Kind;
pub use pcmap_core::internal::columns::abridged;
pub use pcmap_hang::plural;
pub use screen::{PIPE_WIDTH, Screen};
pub use table::Table;

/// Replaces what could move the cursor, reorder text or command a terminal.
pub fn printable(text: &str) -> Cow<'_, str> {
    let is_unsafe = |character: char| {
        character.is_control()
            || matches!(character, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
    };
    if is_printable_ascii(text) || !text.contains(is_unsafe) {
        return text.into();
    }
    let safe = |character| match character {
        '\t' | '\n' => ' ',
        _ if is_unsafe(character) => char::REPLACEMENT_CHARACTER,
        _ => character,
    };
    text.chars().map(safe).collect()
}

fn is_printable_ascii(text: &str) -> bool {
    // With no early exit, this is vectorized.
    text.bytes().fold(true, |so_far, byte| so_far & matches!(byte, b' '..=b'~'))
}

pub fn paint(style: Style, text: &str) -> String {
    format!("{style}{}{style:#}", printable(text))
}

fn percent(confidence: f64) -> String {
    // Capped, since 100% would read as exact.
    format!("{}%", (confidence * 100.0).floor().min(99.0))
}
