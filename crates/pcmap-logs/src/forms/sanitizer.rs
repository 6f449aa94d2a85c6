//! What compute-sanitizer and cuda-memcheck print. Offsets are hex.

use pcmap_core::internal::names::is_balanced;
use pcmap_sass::{Action, Space};

use super::form::{Ending, Form, Match, Parsed, lazy_pattern};
use crate::record::{Access, FileLine, Heading, Record, Report};

/// No terminal is narrower, so a shorter line was not wrapped.
const NARROWEST_TERMINAL: usize = 40;

pub const FORMS: &[Form] = &[
    Form(r"(?:^| )at (?<pc>0x[0-9a-f]{1,8}) in (?<name>.*?)(?: \[\d+ hazards?\])? *$", old_at),
    Form(
        r"(?:(?:^| )at |Device Frame: ?)(?<name>.+?) ?\+ ?(?<pc>0x[0-9a-f]{1,8})\b(?: in (?<file>.+?):(?<line>\d+))?",
        named_offset,
    ),
    Form(
        r"Device Frame: ?(?<name>.+?) \[(?<pc>0x[0-9a-f]{1,8})\](?: in (?<file>.+?):(?<line>\d+))?",
        |found| {
            let (name, line) = after_file(found.get("name")?);
            Some(report(found, name, line.or(found.file_line())))
        },
    ),
    Form(r"Device Frame: ?(?<name>.+) : (?<pc>0x[0-9a-f]{1,8})\)", memcheck_frame),
    Form(r"Device Frame: ?(?<name>.+?) in (?<file>.+?):(?<line>\d+)", |found| {
        Some(report(found, found.get("name")?, found.file_line()))
    }),
    Form(r"(?:=== +|[^ ] {4,}|access )at [A-Za-z_<(.\xe2]|Device Frame:", |_| Parsed::unfinished()),
    Form(
        r"(?:Invalid|Uninitialized) (?:__(?<space>[a-z]+)__ )?(?:memory )?(?<action>read|write|atomic)",
        |found| found.heading(Heading::Access(access(found.get("action")?, found.get("space")))),
    ),
    Form(r"Barrier error detected", |found| {
        found.heading(Heading::Access(access("barrier", None)))
    }),
];

/// For a report that was edited by hand, and has lost its `at` or its name.
pub const LAST_RESORT: &[Form] = &[
    Form(r"=====(?<before>.*)(?:\+ ?| at )(?<pc>0x[0-9a-f]{1,8})\b", |found| {
        unknown_form(found).filter(|_| !is_of_data(found.get("before").unwrap_or_default()))
    }),
    Form(r"[\w)>]\+(?<pc>0x[0-9a-f]{0,5}[08]) *$", |found| {
        match found.text.rsplit_once('+')?.0.trim() {
            name if name.starts_with(['(', '>']) => unknown_form(found),
            // A host's stack trace has signatures, and one may be that of a kernel's stub.
            name if name.contains([' ', '(']) => None,
            name => Some(Parsed { may_be_piece: true, ..report(found, name, None) }),
        }
    }),
];

fn unknown_form(found: &Match<'_>) -> Option<Parsed> {
    Some(Parsed { may_be_piece: true, ..found.parsed(Record::UnknownForm) })
}

/// Whether the number after these words and `at` is the address of data.
fn is_of_data(before: &str) -> bool {
    lazy_pattern!(r"(?:Access|llocation|ddress)$").is_match(before.as_bytes())
}

fn access(word: &str, space: Option<&str>) -> Access {
    let action = match word {
        "read" | "Read" => Action::Read,
        "write" | "Write" => Action::Write,
        "atomic" => Action::Atomic,
        _ => Action::Barrier,
    };
    let space = match space {
        Some("global") => Some(Space::Global),
        Some("shared") => Some(Space::Shared),
        Some("local") => Some(Space::Local),
        Some("constant") => Some(Space::Constant),
        _ => None,
    };
    Access { action, space }
}

/// Splits `/src/blur.cu:14:blur(float*, int)`.
fn after_file(text: &str) -> (&str, Option<FileLine>) {
    let pattern = lazy_pattern!(r"^(?<file>(?:[A-Za-z]:)?[^:]+):(?<line>\d+):(?<name>.*)");
    let parts = Match::of(pattern, text).and_then(|found| Some((found.get("name")?, found)));
    parts.map_or((text, None), |(name, found)| (name, found.file_line()))
}

fn report(found: &Match<'_>, name: &str, line: Option<FileLine>) -> Parsed {
    let race = Match::of(lazy_pattern!(r"(?<action>Read|Write) (?:access|Thread)"), found.text);
    let access = race.and_then(|race| Some(access(race.get("action")?, Some("shared"))));
    let is_caller = found.text.contains("Device Frame:");
    let report = Report {
        function: name.trim().to_owned(),
        offset: found.hex("pc"),
        line,
        is_caller,
        is_surely_gpu: is_caller || access.is_some() || found.before().contains("========="),
        access,
    };
    found.parsed(Record::Report(report)).counted_from(name.trim())
}

fn old_at(found: &Match<'_>) -> Option<Parsed> {
    let (name, line) = after_file(found.get("name")?);
    if is_of_data(found.before()) || name.starts_with("block (") {
        return Some(Parsed::default());
    }
    Some(report(found, name, line).ending_in_name(name, found.ends_with("name")))
}

fn named_offset(found: &Match<'_>) -> Option<Parsed> {
    let mut parsed = report(found, found.get("name")?, found.file_line());
    if found.ends_with("pc") && found.text.len() >= NARROWEST_TERMINAL {
        parsed.ending = Ending::InNumber;
    }
    Some(parsed)
}

/// `Device Frame:file:20:inlined(int) (real(int) : 0x2a0)`: the offset is in the second name.
fn memcheck_frame(found: &Match<'_>) -> Option<Parsed> {
    let (names, line) = after_file(found.get("name")?);
    let seconds = names.rmatch_indices(" (").map(|(at, _)| &names[at + 2..]);
    Some(report(found, seconds.take(64).find(|name| is_balanced(name))?, line))
}
