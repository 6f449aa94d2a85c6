//! What a form is made of: a pattern, and a function from its match to a value.

use std::str::FromStr;
use std::sync::OnceLock;

use pcmap_core::internal::names::is_balanced;
use pcmap_core::internal::parse_hex;
use regex::bytes::{Captures, Regex, RegexBuilder, RegexSet, RegexSetBuilder};

use crate::record::{FileLine, Heading, Record, Triple};

/// What a form made of a line.
#[derive(Debug, Default)]
pub struct Parsed {
    /// `None` for a line that only looks like a PC's, or that is cut too short.
    pub record: Option<Record>,
    /// The PC as it is written.
    pub query: String,
    /// Where in the line the PC's number starts.
    pub column: usize,
    pub ending: Ending,
    /// The line may as well be the end of the one above it.
    pub may_be_piece: bool,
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

impl Ending {
    /// Whether `piece` may be the rest of a line that ends like this.
    pub fn may_go_on_in(self, piece: &str) -> bool {
        let has = |pattern: &Regex| pattern.is_match(piece.as_bytes());
        let fits = match self {
            Self::Whole | Self::InName => true,
            Self::InNumber => has(lazy_pattern!(r"^[0-9a-f]{1,4}(?: in | \[| *$)")),
            // SASS has small letters only in hex, `desc` and `reuse`. A source line starts with its number.
            Self::InInstruction => {
                has(lazy_pattern!(r"^[ !+,.0-9@-\[\]_a-frsux|~-]{1,80}$"))
                    && !has(lazy_pattern!(r"^\d+ +(?:\S|$)"))
            }
        };
        fits && !piece.trim().is_empty()
            && !piece.contains("(cuda-gdb)")
            && !piece.contains("=========")
    }
}

/// A pattern, and what to make of a match. `None` leaves the line to the forms after it.
pub struct Form<T = Parsed>(pub &'static str, pub fn(&Match<'_>) -> Option<T>);

impl<T> Form<T> {
    /// In a pattern, `XYZ` stands for a triple.
    fn source(&self) -> String {
        self.0.replace("XYZ", r"\(\d+, ?\d+, ?\d+\)")
    }
}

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
        parse_hex(self.get(group)?)
    }

    pub fn decimal<T: FromStr>(&self, group: &str) -> Option<T> {
        self.get(group)?.parse().ok()
    }

    pub fn triple(&self, group: &str) -> Option<Triple> {
        let parts = self.get(group)?.trim_matches(['(', ')']).split(',');
        let mut parts = parts.map(|part| part.trim().parse().ok());
        Some([parts.next()??, parts.next()??, parts.next()??])
    }

    /// Decimal, unless it has `0x`.
    pub fn number(&self, group: &str) -> Option<u64> {
        let digits = self.get(group)?;
        if digits.starts_with("0x") { self.hex(group) } else { digits.parse().ok() }
    }

    /// From the groups `file` and `line`.
    pub fn file_line(&self) -> Option<FileLine> {
        let line = self.decimal("line").filter(|&line| line != 0)?;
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

    /// A whole record, whose number is the group `pc`.
    pub fn parsed(&self, record: Record) -> Parsed {
        let column = self.groups.name("pc").map_or(0, |found| found.start());
        let query = self.get("pc").unwrap_or_default().to_owned();
        Parsed { record: Some(record), query, column, ..Parsed::default() }
    }

    pub fn heading(&self, heading: Heading) -> Option<Parsed> {
        Some(self.parsed(Record::Heading(heading)))
    }
}

impl Parsed {
    /// The start of a form, cut off before it says anything.
    pub fn unfinished() -> Option<Self> {
        Some(Self { ending: Ending::InName, ..Self::default() })
    }

    /// Writes the query as `name+offset`.
    pub fn counted_from(mut self, name: &str) -> Self {
        let offset = if self.query.is_empty() { "0" } else { &self.query };
        self.query = format!("{name}+{offset}");
        self
    }

    /// A name at the end of a line may go on in the next, unless its parameter list is closed.
    pub fn ending_in_name(mut self, name: &str, is_last: bool) -> Self {
        let is_closed = name.trim_end().ends_with([')', ']']) && is_balanced(name);
        if is_last && !is_closed {
            self.ending = Ending::InName;
        }
        self
    }
}

/// Without Unicode, which makes classes such as `\w` slow to compile.
pub fn pattern(text: &str) -> Regex {
    RegexBuilder::new(text).unicode(false).build().expect("the pattern is valid")
}

/// A pattern that is compiled on first use.
macro_rules! lazy_pattern {
    ($text:expr) => {{
        static PATTERN: std::sync::LazyLock<regex::bytes::Regex> =
            std::sync::LazyLock::new(|| $crate::forms::pattern($text));
        &*PATTERN
    }};
}
pub(crate) use lazy_pattern;

/// Forms that are tried in one pass over a line. Each is compiled when it first matches.
pub struct FormSet<T: 'static> {
    forms: Vec<(&'static Form<T>, OnceLock<Regex>)>,
    any: RegexSet,
}

impl<T> FormSet<T> {
    pub fn of(lists: &[&'static [Form<T>]]) -> Self {
        let forms = lists.iter().copied().flatten();
        let any = RegexSetBuilder::new(forms.clone().map(Form::source)).unicode(false).build();
        let forms = forms.map(|form| (form, OnceLock::new())).collect();
        Self { forms, any: any.expect("the patterns are valid") }
    }

    pub fn is_match(&self, text: &str) -> bool {
        self.any.is_match(text.as_bytes())
    }

    /// What each form whose pattern matches makes of `text`, in their order.
    pub fn matches(&self, text: &str) -> impl Iterator<Item = Option<T>> {
        self.any.matches(text.as_bytes()).into_iter().map(move |index| {
            let (form, compiled) = &self.forms[index];
            form.1(&Match::of(compiled.get_or_init(|| pattern(&form.source())), text)?)
        })
    }
}
