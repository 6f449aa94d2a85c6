//! `pcmap annotate`'s output: the lines under a PC or its JSON, and the count at the end.

use std::borrow::Cow;
use std::collections::BTreeMap;

use anstyle::Style;
use pcmap_core::internal::names::{instance_name, is_library_symbol, plain_name};
use pcmap_core::internal::{NoteCode, NoteKind, SassExt};
use pcmap_core::{Location, Note};
use pcmap_logs::annotate::Finding;
use pcmap_logs::forms::MARK;
use pcmap_logs::remark::Remark;
use serde::Serialize;

use super::location::{brief, brief_width, ptx_number};
use super::log_remarks::{note, phrase};
use super::prose::fields;
use super::table::span;
use super::{MOST_ROWS, Screen, paint, plural};

/// A log that never ends must not fill stderr.
pub const MOST_WARNINGS: usize = 50;
const INDENT: &str = "    ";
const GAP: &str = "  ";
const LONGEST_NAME: usize = 60;
/// With fewer columns for a long chain, it goes on the next line.
const SHORTEST_CHAIN: usize = 48;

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
pub fn lines(finding: &Finding, screen: Screen) -> Vec<String> {
    let marked = |text: String| format!("{INDENT}{}{text}", paint(screen.faint, MARK));
    unmarked(finding, screen.after(INDENT.len() + MARK.len())).into_iter().map(marked).collect()
}

fn unmarked(finding: &Finding, screen: Screen) -> Vec<String> {
    if finding.matches.is_empty() {
        let text = format!("no location: {}", reason(finding));
        let text = if finding.continues_window { "" } else { &text };
        return fields(&[(screen.caution, text)], GAP, screen);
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
    let remark =
        if remarks.is_empty() { String::new() } else { format!("({})", remarks.join("; ")) };
    let mut groups = grouped(&finding.matches, is_ambiguous, screen);
    groups.truncate(if is_ambiguous { MOST_ROWS } else { usize::MAX });
    let names = Vec::from_iter(groups.iter().map(|group| instance_name(&group[0].kernel)));
    let names = screen.at_most(LONGEST_NAME).at_most(screen.after(24).width).names(&names);
    let named = groups.iter().zip(&names);
    if !is_ambiguous {
        return named
            .flat_map(|(group, name)| row(group, name, (screen.caution, &remark), screen))
            .collect();
    }
    let heading = format!("one of {} places", finding.total);
    let mut lines = fields(&[(screen.caution, &heading), (screen.caution, &remark)], GAP, screen);
    if !finding.continues_window {
        for (group, name) in named {
            let rows = row(group, name, (screen.faint, &group[0].sass.shown()), screen.after(2));
            lines.extend(rows.iter().map(|line| format!("  {line}")));
        }
        let shown: usize = groups.iter().map(Vec::len).sum();
        if let Some(more @ 1..) = finding.total.checked_sub(shown) {
            lines.push(format!("  and {more} more, which {} lists", screen.json));
        }
    }
    lines
}

/// Images that agree on the line share a row. A callee's offset may differ between them.
fn grouped(matches: &[Location], is_ambiguous: bool, screen: Screen) -> Vec<Vec<&Location>> {
    let (mut groups, mut by_key) = (Vec::<Vec<_>>::new(), BTreeMap::new());
    let whole = Screen { has_full_names: true, ..screen };
    for location in matches {
        let line = location.source.as_ref().map(|_| brief(location, whole));
        let file = location.image.file.as_ref().filter(|_| screen.names_files);
        let key = (&location.kernel, is_ambiguous.then_some(location.offset), line, file);
        let index = *by_key.entry(key).or_insert(groups.len());
        groups.resize_with(groups.len().max(index + 1), Vec::new);
        groups[index].push(location);
    }
    groups.sort_by_key(|group| is_library_symbol(&group[0].kernel));
    groups
}

/// `relax+0x1e0  sm_90  spin.cu:5 peek < :12 grid_wait < :22 relax  PTX 140`, and then `last`.
fn row(group: &[&Location], name: &str, last: (Style, &str), screen: Screen) -> Vec<String> {
    let first = group[0];
    let mut versions: Vec<_> = group.iter().map(|it| (it.offset, it.image.arch)).collect();
    versions.sort_unstable();
    versions.dedup();
    let offsets = versions.chunk_by(|a, b| a.0 == b.0).map(|alike| {
        let archs: Vec<_> = alike.iter().map(|(_, arch)| arch.to_string()).collect();
        format!("+{}  {}", alike[0].0, archs.join(" "))
    });
    let place = name.to_owned() + &offsets.collect::<Vec<_>>().join(", ");
    let ptx = |location: &Location| location.ptx.as_ref().map(ptx_number);
    let common_ptx = ptx(first).filter(|_| group.iter().all(|other| ptx(other) == ptx(first)));
    let ptx = common_ptx.as_ref().filter(|_| first.source.is_some()).map(|it| format!("PTX {it}"));
    let ptx = ptx.unwrap_or_default();
    let beside = screen.after(span([&place]) + span([&ptx]) + span([last.1]));
    let is_beside = beside.room() >= brief_width(first).min(SHORTEST_CHAIN);
    let line = match (&first.source, &first.ptx, common_ptx) {
        (None, Some(_), None) => "no line".to_owned(),
        _ => brief(first, if is_beside { beside } else { screen.after(2) }),
    };
    let is_exact = first.source.as_ref().is_some_and(|source| source.basis.is_exact());
    let style = if is_exact { screen.strong } else { screen.caution };
    let file =
        first.image.file.as_ref().filter(|_| screen.names_files).map(|it| format!("in {it}"));
    let (file, plain) = (file.unwrap_or_default(), Style::new());
    fields(&[(plain, &place), (style, &line), (plain, &ptx), last, (plain, &file)], GAP, screen)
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
