//! Where text is shown: its colours, its width, and how much of a name its reader wants.

use anstyle::{AnsiColor, Style};
use pcmap_core::internal::names::{shorten, shorten_one};

/// Where no terminal gives one.
pub const PIPE_WIDTH: usize = 160;
/// More than any line takes, and safe to add to.
const UNLIMITED: usize = usize::MAX / 4;
/// In fewer columns, a name says nothing.
const SHORTEST_NAME: usize = 16;

#[derive(Clone, Copy, Debug)]
pub struct Screen {
    /// Headings and the line that answers the question.
    pub strong: Style,
    /// What surrounds the answer.
    pub faint: Style,
    pub exact: Style,
    /// Approximate answers and notes.
    pub caution: Style,
    /// In columns.
    pub width: usize,
    /// Nothing is cut short, so only sentences keep to the width.
    pub has_full_names: bool,
    /// The code is from a folder, so an answer says from which file.
    pub names_files: bool,
    /// How the reader gets JSON, which has the rows that are left out.
    pub json: &'static str,
}

impl Default for Screen {
    fn default() -> Self {
        let [strong, faint, exact, caution] = [Style::new(); 4];
        let (has_full_names, names_files, json) = (false, false, "--json");
        Self { strong, faint, exact, caution, width: PIPE_WIDTH, has_full_names, names_files, json }
    }
}

impl Screen {
    pub fn colored() -> Self {
        Self {
            strong: Style::new().bold(),
            faint: Style::new().dimmed(),
            exact: AnsiColor::Green.on_default(),
            caution: AnsiColor::Yellow.on_default(),
            ..Self::default()
        }
    }

    /// The part to the right of this many columns.
    pub fn after(self, used: usize) -> Self {
        Self { width: self.width.saturating_sub(used), ..self }
    }

    pub fn at_most(self, width: usize) -> Self {
        Self { width: self.width.min(width), ..self }
    }

    /// The columns that a row may take.
    pub fn room(self) -> usize {
        if self.has_full_names { UNLIMITED } else { self.width }
    }

    /// Demangled names that are shown together, each in this room.
    pub fn names(self, names: &[impl AsRef<str>]) -> Vec<String> {
        shorten(names, self.room().max(SHORTEST_NAME))
    }

    pub fn name(self, name: &str) -> String {
        shorten_one(name, self.room().max(SHORTEST_NAME))
    }
}
