//! Every form in which a tool prints a GPU PC. The form alone says whether a number is hex.

use std::sync::{LazyLock, OnceLock};

use memchr::memmem::Finder;
use regex::bytes::{Captures, Regex, RegexBuilder, RegexSet, RegexSetBuilder};

use super::sighting::{FileLine, Heading, Sighting};
use super::{MARK, gdb_forms, sanitizer_forms, tracer_forms};

/// A line with none of these, and no `0x`, starts no form. The vector search is fast only for a few
/// plain words of three bytes or more. The space after `PC` may be a tab, a no-break space or colour.
/// Their order decides which share a filter, and can halve the speed: run `tests/bench annotate`.
const CUES: &str = r#"pcOffset|[08\\]\*/|0/ |\.text\.|=====|Invalid|Barrier|Race|Function|Dump|"Kernel|Starting|Opening|Uninit|PC[ \t\xc2&\x1b]"#;

/// Host frames in other tools' spelling, and pcmap's own lines.
const LEFT_ALONE: &str = r"Host Frame|systemd-coredump|frame #\d+: ";

/// What a form made of a line.
#[derive(Debug, Default)]
pub struct Reading {
    pub sighting: Option<Sighting>,
    /// The PC as it is written, and where in the line its number is.
    pub query: (String, usize),
    pub ending: Ending,
}

/// What a terminal may have wrapped onto the next line.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Ending {
    #[default]
    Whole,
    InName,
    InNumber,
    InInstruction,
}

/// A pattern, and what to make of a match. `None` leaves the line to the forms after it.
pub struct Form(pub &'static str, pub fn(&Match<'_>) -> Option<Reading>);

/// A match of a form's pattern.
pub struct Match<'a> {
    pub text: &'a str,
    groups: Captures<'a>,
}

impl<'a> Match<'a> {
    pub fn of(pattern: &Regex, text: &'a str) -> Option<Self> {
        Some(Self { text, groups: pattern.captures(text.as_bytes())? })
    }

    pub fn get(&self, group: &str) -> Option<&'a str> {
        self.text.get(self.groups.name(group)?.range())
    }

    pub fn hex(&self, group: &str) -> Option<u64> {
        u64::from_str_radix(self.get(group)?.trim_start_matches("0x"), 16).ok()
    }

    /// Decimal, unless it has `0x`.
    pub fn number(&self, group: &str) -> Option<u64> {
        let digits = self.get(group)?;
        if digits.starts_with("0x") { self.hex(group) } else { digits.parse().ok() }
    }

    /// From the groups `file` and `line`.
    pub fn file_line(&self) -> Option<FileLine> {
        let line = self.get("line")?.parse().ok().filter(|&line| line != 0)?;
        Some(FileLine { file: self.get("file")?.to_owned(), line })
    }

    /// The text before the match.
    pub fn before(&self) -> &'a str {
        self.text.get(..self.groups.get(0).map_or(0, |all| all.start())).unwrap_or_default()
    }

    /// Whether nothing follows the group.
    pub fn ends_with(&self, group: &str) -> bool {
        self.groups.name(group).is_some_and(|found| found.end() >= self.text.trim_end().len())
    }

    /// A whole sighting, whose number is the group `pc`.
    pub fn reading(&self, sighting: Sighting) -> Reading {
        let at = self.groups.name("pc").map_or(0, |found| found.start());
        let query = (self.get("pc").unwrap_or_default().to_owned(), at);
        Reading { sighting: Some(sighting), query, ending: Ending::Whole }
    }

    pub fn heading(&self, heading: Heading) -> Option<Reading> {
        Some(self.reading(Sighting::Heading(heading)))
    }
}

impl Reading {
    /// The start of a form, cut off before it says anything.
    pub fn unfinished() -> Option<Self> {
        Some(Self { ending: Ending::InName, ..Self::default() })
    }

    /// Writes the query as `name+offset`.
    pub fn counted_from(mut self, name: &str) -> Self {
        let offset = if self.query.0.is_empty() { "0" } else { &self.query.0 };
        self.query.0 = format!("{name}+{offset}");
        self
    }

    /// For a name that is the last thing on its line. A closed parameter list ends one for sure.
    pub fn ending_in_name(mut self, name: &str, is_last: bool) -> Self {
        let is_closed = name.trim_end().ends_with([')', ']']) && is_balanced(name);
        if is_last && !is_closed {
            self.ending = Ending::InName;
        }
        self
    }
}

pub fn is_balanced(name: &str) -> bool {
    let count = |bracket: char| name.matches(bracket).count();
    count('(') == count(')')
        && count('[') == count(']')
        && (count('<') == count('>') || name.contains("operator"))
}

/// Patterns work on bytes: classes stay small, and names need no more.
pub fn pattern(text: &str) -> Regex {
    RegexBuilder::new(text).unicode(false).build().expect("the pattern is valid")
}

/// A pattern that is compiled on first use.
macro_rules! lazy_pattern {
    ($text:expr) => {{
        static PATTERN: std::sync::LazyLock<regex::bytes::Regex> =
            std::sync::LazyLock::new(|| super::forms::pattern($text));
        &*PATTERN
    }};
}
pub(super) use lazy_pattern;

struct Forms {
    /// In order of precedence.
    all: Vec<(&'static Form, OnceLock<Regex>)>,
    any: RegexSet,
}

static FORMS: LazyLock<Forms> = LazyLock::new(|| {
    let all = [tracer_forms::FORMS, sanitizer_forms::FORMS, gdb_forms::FORMS].into_iter().flatten();
    let any = RegexSetBuilder::new(all.clone().map(|form| form.0)).unicode(false).build();
    Forms {
        all: all.map(|form| (form, OnceLock::new())).collect(),
        any: any.expect("the patterns are valid"),
    }
});

/// Where in raw UTF-8 the first line that is worth cleaning shows it.
pub fn first_cue(bytes: &[u8]) -> Option<usize> {
    /// Each search may run to the end of a step, however near the other's hit is.
    const STEP: usize = 8 << 10;
    const LONGEST_CUE: usize = 8;
    static HEX: LazyLock<Finder<'_>> = LazyLock::new(|| Finder::new("0x"));
    (0..bytes.len()).step_by(STEP).find_map(|start| {
        let step = &bytes[start..bytes.len().min(start + STEP + LONGEST_CUE)];
        let hex = HEX.find(step);
        let word = lazy_pattern!(CUES).find(&step[..hex.unwrap_or(step.len())]);
        Some(start + word.map(|found| found.start()).or(hex)?)
    })
}

/// Whether a cleaned line may hold a form, whatever its prefixes. It spares parting them.
pub fn may_hold_one(cleaned: &str) -> bool {
    FORMS.any.is_match(cleaned.as_bytes())
}

/// `text` is a cleaned line without the prefixes that are known. Others may remain.
pub fn read(text: &str) -> Option<Reading> {
    if text.contains(MARK) || lazy_pattern!(LEFT_ALONE).is_match(text.as_bytes()) {
        return None;
    }
    FORMS.any.matches(text.as_bytes()).iter().find_map(|index| {
        let (Form(source, build), compiled) = &FORMS.all[index];
        build(&Match::of(compiled.get_or_init(|| pattern(source)), text)?)
    })
}
