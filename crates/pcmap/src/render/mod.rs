//! The one text renderer. Everything that came from a file passes through [`printable`].

pub mod annotation;
pub mod arguments;
pub mod capture;
mod disassembly;
pub mod html;
mod listing;
pub mod location;
mod log_remarks;
mod note_kind;
pub mod ranks;
pub mod snapshot;
mod table;
pub mod wording;

use std::borrow::Cow;

use anstyle::{AnsiColor, Style};

pub use disassembly::disassembly;
pub use listing::listing;
pub use location::{MOST_ROWS, answer};
pub use note_kind::Kind;
pub use pcmap_hang::plural;
pub use table::Table;

#[derive(Clone, Copy, Debug, Default)]
pub struct Palette {
    /// Headings and the line that answers the question.
    pub strong: Style,
    /// What surrounds the answer.
    pub faint: Style,
    pub exact: Style,
    /// Approximate answers and notes.
    pub caution: Style,
}

impl Palette {
    pub fn new(is_colored: bool) -> Self {
        if !is_colored {
            return Self::default();
        }
        Self {
            strong: Style::new().bold(),
            faint: Style::new().dimmed(),
            exact: AnsiColor::Green.on_default(),
            caution: AnsiColor::Yellow.on_default(),
        }
    }
}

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

/// Cuts the middle out of a long name, since both ends tell instances of a template apart.
pub fn abridged(text: &str, most: usize) -> Cow<'_, str> {
    let count = if text.len() <= most { 0 } else { text.chars().count() };
    if count <= most {
        return text.into();
    }
    let tail = most / 3;
    let start_of = |index| text.char_indices().nth(index).map_or(text.len(), |(at, _)| at);
    [&text[..start_of(most - tail - 3)], "...", &text[start_of(count - tail)..]].concat().into()
}
