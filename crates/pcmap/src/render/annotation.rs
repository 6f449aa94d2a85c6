//! `pcmap annotate` as text: the lines under a PC, and the count at the end.

use std::collections::BTreeMap;

use anstyle::Style;
use pcmap_core::internal::names::plain_name;
use pcmap_core::{Location, Note};
use pcmap_logs::annotate::Finding;
use pcmap_logs::forms::MARK;

use super::location::{brief, ptx_number};
use super::{MOST_ROWS, Palette, abridged, paint, plural};

/// A log that never ends must not fill stderr.
pub const MOST_WARNINGS: usize = 50;

/// A few words for each kind of note that a reader must see beside the line.
fn phrase(kind: &str) -> Option<&'static str> {
    Some(match kind {
        "ambiguous_window" => "paste a longer window",
        "arch_unknown" => "only if it ran on this architecture",
        "base_unknown" => "from the address modulo 128",
        "damaged" => "the binary is damaged",
        "different_code" => "the binary is not the one that ran",
        "inside_instruction" => "no instruction starts there",
        "lto_only" | "no_cuda_code" | "ptx_only" => "the binary has no SASS for it",
        "no_such_arch" | "no_such_image" => "`--arch` or `--image` leaves no code for it",
        "no_such_kernel" => "no such function in the binary",
        "opcodes_only" => "some rows not compared",
        "padding" => "padding between functions",
        "past_the_end" => "past the function's end",
        "physical_pc" => "a physical PC, whose base is unknown",
        "report_disagrees" => "this disagrees with the report",
        "return_address" => "the call",
        "short_window" => "too few instructions to search for",
        "unanchored_address" => "the load address is unknown",
        "unchecked_offset" => "the offset's base is unconfirmed",
        "unconfirmed_offset" => "the offset does not fit the report",
        "window_not_found" => "these instructions are not in the binary",
        _ => return None,
    })
}

fn reason(finding: &Finding) -> &str {
    finding.notes.first().map_or("no match", |note| phrase(&note.kind).unwrap_or(&note.kind))
}

/// The lines to add, without their newlines.
pub fn lines(finding: &Finding, palette: Palette) -> Vec<String> {
    let marked = |text: String| format!("    {}{text}", paint(palette.faint, MARK));
    if finding.matches.is_empty() {
        let text = paint(palette.caution, &format!("no location: {}", reason(finding)));
        return (!finding.continues_window).then(|| marked(text)).into_iter().collect();
    }
    let is_ambiguous = finding.is_ambiguous();
    // What holds for a whole window is said at its first row, unless it is a doubt.
    let notes = finding
        .notes
        .iter()
        .filter(|note| !finding.continues_window || note.kind == "different_code");
    let remarks: Vec<_> = notes.filter_map(|note| phrase(&note.kind)).collect();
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
        lines.extend(
            groups.iter().take(MOST_ROWS).map(|it| marked(format!("  {}", row(it, palette)))),
        );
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

/// The notes to print in full on stderr, each with what makes it worth telling again.
pub fn warnings(finding: &Finding) -> impl Iterator<Item = (&Note, &str)> {
    let own =
        finding.notes.iter().filter(|note| !["return_address", "padding"].contains(&&*note.kind));
    let own = own.map(|note| {
        let is_about_a_kernel = ["different_code", "no_such_kernel"].contains(&&*note.kind);
        (note, if is_about_a_kernel { note.text.split(':').next().unwrap_or_default() } else { "" })
    });
    // The text shows no operands, and a note on one instruction would be a riddle on stderr.
    const UNSAID: [&str; 4] = ["no_line", "compiler_routine", "no_operand_text", "unknown_opcode"];
    let of_matches = finding.matches.iter().flat_map(|location| &location.notes);
    own.chain(of_matches.filter(|note| !UNSAID.contains(&&*note.kind)).map(|note| (note, "")))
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
