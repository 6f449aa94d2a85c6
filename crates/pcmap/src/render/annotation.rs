//! `pcmap annotate`'s output: the lines under a PC or its JSON, and the count at the end.

use std::borrow::Cow;
use std::collections::BTreeMap;

use anstyle::Style;
use pcmap_core::internal::names::plain_name;
use pcmap_core::internal::{NoteCode, NoteKind, SassExt};
use pcmap_core::{Location, Note};
use pcmap_logs::annotate::Finding;
use pcmap_logs::forms::MARK;
use pcmap_logs::remark::Remark;
use serde::Serialize;

use super::location::{brief, ptx_number};
use super::log_remarks::{note, phrase};
use super::{MOST_ROWS, Palette, abridged, paint, plural};

/// A log that never ends must not fill stderr.
pub const MOST_WARNINGS: usize = 50;

fn reason(finding: &Finding) -> &str {
    finding.remarks.first().map_or("no match", phrase)
}

/// A finding in JSON.
#[derive(Debug, Serialize)]
pub struct Document<'a> {
    input_line: u64,
    query: &'a str,
    matches: &'a [Location],
    total: usize,
    pub notes: Vec<Note>,
}

impl<'a> Document<'a> {
    pub fn of(finding: &'a Finding) -> Self {
        let Finding { input_line, query, matches, total, remarks, .. } = finding;
        let notes = remarks.iter().map(note).collect();
        Self { input_line: *input_line, query, matches, total: *total, notes }
    }
}

/// The lines to add, without their newlines.
pub fn lines(finding: &Finding, palette: Palette) -> Vec<String> {
    let marked = |text: String| format!("    {}{text}", paint(palette.faint, MARK));
    if finding.matches.is_empty() {
        let text = paint(palette.caution, &format!("no location: {}", reason(finding)));
        return (!finding.continues_window).then(|| marked(text)).into_iter().collect();
    }
    let is_ambiguous = finding.is_ambiguous();
    // A window's remarks stand at its first row, but for the warning that the code differs.
    let is_shown =
        |it: &&Remark| !finding.continues_window || matches!(it, Remark::DifferentCode { .. });
    let mut remarks: Vec<_> = finding.remarks.iter().filter(is_shown).map(phrase).collect();
    let is_other_kernel = |it: &Location| it.kernel != finding.matches[0].kernel;
    if finding.remarks.is_empty() && finding.matches.iter().any(is_other_kernel) {
        remarks.push(phrase(&Remark::SeveralKernels));
    }
    let remark = if remarks.is_empty() {
        String::new()
    } else {
        paint(palette.caution, &format!("  ({})", remarks.join("; ")))
    };
    let groups = grouped(&finding.matches, is_ambiguous);
    if !is_ambiguous {
        return groups.iter().map(|group| marked(row(group, palette) + &remark)).collect();
    }
    let heading = paint(palette.caution, &format!("one of {} places", finding.total));
    let mut lines = vec![marked(heading + &remark)];
    if !finding.continues_window {
        lines.extend(groups.iter().take(MOST_ROWS).map(|group| {
            let instruction = paint(palette.faint, &group[0].sass.shown());
            marked(format!("  {}  {instruction}", row(group, palette)))
        }));
        let shown: usize = groups.iter().take(MOST_ROWS).map(Vec::len).sum();
        if shown < finding.total {
            lines.push(marked(format!("  and {} more, which --json lists", finding.total - shown)));
        }
    }
    lines
}

/// Images that agree on the line share a row. A callee's offset may differ between them.
fn grouped(matches: &[Location], is_ambiguous: bool) -> Vec<Vec<&Location>> {
    let (mut groups, mut by_key) = (Vec::<Vec<_>>::new(), BTreeMap::new());
    for location in matches {
        let line = location.source.as_ref().map(|_| brief(location));
        let key = (&location.kernel, is_ambiguous.then_some(location.offset), line);
        let index = *by_key.entry(key).or_insert(groups.len());
        groups.resize_with(groups.len().max(index + 1), Vec::new);
        groups[index].push(location);
    }
    groups
}

/// `relax+0x1e0  sm_90  spin.cu:5 peek < :12 grid_wait < :22 relax  PTX 140`.
fn row(group: &[&Location], palette: Palette) -> String {
    let first = group[0];
    let mut versions: Vec<_> = group.iter().map(|it| (it.offset, it.image.arch)).collect();
    versions.sort_unstable();
    versions.dedup();
    let offsets = versions.chunk_by(|a, b| a.0 == b.0).map(|alike| {
        let archs: Vec<_> = alike.iter().map(|(_, arch)| arch.to_string()).collect();
        format!("+{}  {}", alike[0].0, archs.join(" "))
    });
    let offsets = offsets.collect::<Vec<_>>().join(", ");
    let ptx = |location: &Location| location.ptx.as_ref().map(ptx_number);
    let common_ptx = ptx(first).filter(|_| group.iter().all(|other| ptx(other) == ptx(first)));
    let (line, ptx) = match (&first.source, common_ptx) {
        (Some(_), Some(number)) => (brief(first), format!("  PTX {number}")),
        (None, None) if first.ptx.is_some() => ("no line".to_owned(), String::new()),
        _ => (brief(first), String::new()),
    };
    let is_exact = first.source.as_ref().is_some_and(|source| source.basis.is_exact());
    let kernel = abridged(&name_of(&first.kernel), 60).into_owned();
    format!(
        "{}  {}{ptx}",
        paint(Style::new(), &format!("{kernel}{offsets}")),
        paint(if is_exact { palette.strong } else { palette.caution }, &line),
    )
}

/// With template arguments, which tell instances apart, and without parameters.
fn name_of(kernel: &str) -> String {
    let (plain, whole) = (plain_name(kernel), pcmap_core::internal::names::demangle(kernel));
    let start = whole.find(&format!("{plain}<"));
    let end = whole.rfind(">(").map(|at| at + 1);
    start
        .zip(end)
        .and_then(|(start, end)| whole.get(start..end))
        .map_or(plain.clone(), str::to_owned)
}

/// The notes to print in full on stderr. Each kind is told once for each subject that comes with it.
pub fn warnings(finding: &Finding) -> impl Iterator<Item = (Cow<'_, Note>, String)> {
    use NoteKind::{CompilerRoutine, NoLine, NoOperandText, NoSuchKernel, UnknownOpcode};
    let own = finding.remarks.iter().filter_map(|remark| {
        let subject = match remark {
            Remark::ReturnAddress | Remark::Padding => return None,
            Remark::DifferentCode { function: name, .. } => plain_name(name),
            Remark::PartialName(name)
            | Remark::MaybeInlined(name)
            | Remark::InlinedElsewhere(name) => name.clone(),
            Remark::Resolver(note) if NoteKind::of(note) == NoSuchKernel => note.text.clone(),
            _ => String::new(),
        };
        Some((Cow::Owned(note(remark)), subject))
    });
    // These are about one instruction, and stderr would not say which.
    let is_told = |note: &&Note| {
        !matches!(NoteKind::of(note), NoLine | CompilerRoutine | NoOperandText | UnknownOpcode)
    };
    let of_matches = finding.matches.iter().flat_map(|location| &location.notes).filter(is_told);
    own.chain(of_matches.map(|note| (Cow::Borrowed(note), String::new())))
}

#[derive(Debug, Default)]
pub struct Tally {
    resolved: usize,
    without_line: usize,
    ambiguous: usize,
    /// By reason.
    unresolved: BTreeMap<String, usize>,
}

impl Tally {
    pub fn add(&mut self, finding: &Finding) {
        if finding.matches.is_empty() {
            *self.unresolved.entry(reason(finding).to_owned()).or_default() += 1;
        } else if finding.is_ambiguous() {
            self.ambiguous += 1;
        } else {
            self.resolved += 1;
            self.without_line += usize::from(finding.matches.iter().all(|it| it.source.is_none()));
        }
    }

    pub fn summary(&self) -> String {
        let unresolved: usize = self.unresolved.values().sum();
        let found = plural(self.resolved + self.ambiguous + unresolved, "PC");
        let mut text = format!("{found} found: {} resolved", self.resolved);
        if self.without_line > 0 {
            text += &format!(" ({} with no source line)", self.without_line);
        }
        if self.ambiguous > 0 {
            text += &format!(", {} ambiguous", self.ambiguous);
        }
        text += &format!(", {unresolved} not resolved");
        self.unresolved.iter().fold(text, |text, (why, count)| format!("{text}\n{count}: {why}"))
    }
}
