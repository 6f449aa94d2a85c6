//! One snapshot as text: its grids, its findings and its sites. It needs only the summary.

use std::collections::HashSet;

use anstyle::Style;
use pcmap_core::internal::names::instance_name;
use pcmap_core::internal::{NoteCode, NoteKind};
use pcmap_hang::report::{Certainty, Finding, Grid, Kind, Summary};

use super::prose::{heading, wrapped};
use super::sites::{self, MOST_SITES};
use super::table::{span, widest};
use super::{Screen, Table, arguments, location, plural, printable};

/// Longer lines of prose are hard to read.
const FINDING_WIDTH: usize = 100;
const MOST_GRIDS: usize = 8;
/// With fewer columns for a long name, a launch takes several lines.
const SHORTEST_NAME: usize = 24;

pub fn snapshot(summary: &Summary, screen: Screen) -> String {
    let mut blocks = vec![grids(summary, screen) + &files(summary, screen)];
    blocks.extend(summary.findings.iter().map(|found| finding(found, screen)));
    blocks.extend([
        sites::table(summary, screen),
        sites::source(summary, screen),
        notes(summary, screen),
    ]);
    blocks.retain(|block| !block.is_empty());
    blocks.join("\n")
}

/// `4096`, or `(64,64,1)`.
fn dimensions(size: [u32; 3]) -> String {
    match size {
        [x, 1, 1] => x.to_string(),
        [x, y, z] => format!("({x},{y},{z})"),
    }
}

/// `<<<4096, 256>>>(0x7f3a72000000, 1000)`.
fn launch(grid: &Grid) -> String {
    let shape = grid
        .grid_dim
        .zip(grid.block_dim)
        .map(|(blocks, threads)| format!("<<<{}, {}>>>", dimensions(blocks), dimensions(threads)));
    shape.unwrap_or_default()
        + &grid.arguments.as_deref().map(arguments::in_brief).unwrap_or_default()
}

/// Its `num_warps` and `num_stages`, if it is a Triton kernel's.
fn triton_variant(grid: &Grid, summary: &Summary) -> String {
    let is_own = |index: usize| summary.grids.get(index).is_some_and(|it| std::ptr::eq(it, grid));
    let sites = summary.sites.iter().filter(|site| site.grid.is_some_and(is_own));
    let mut variants =
        sites.filter_map(|site| site.location.as_ref()).map(location::triton_variant);
    variants.find(|variant| !variant.is_empty()).unwrap_or_default()
}

pub fn grids(summary: &Summary, screen: Screen) -> String {
    let mut grids: Vec<&Grid> = summary.grids.iter().collect();
    grids.sort_by_key(|grid| grid.resident_blocks == 0);
    grids.truncate(MOST_GRIDS);
    let cells = |cell: &dyn Fn(&Grid) -> String| Vec::from_iter(grids.iter().map(|it| cell(it)));
    let (devices, launches) = (cells(&|grid| format!("device {}", grid.device)), cells(&launch));
    let names = cells(&|grid| grid.kernel.as_deref().map_or("a kernel".into(), instance_name));
    let resident = cells(&|grid| match grid.total_blocks().filter(|_| summary.is_complete) {
        Some(total) => format!("{} of {} resident", grid.resident_blocks, plural(total, "block")),
        None => format!("{} seen", plural(grid.resident_blocks, "block")),
    });
    let variants = cells(&|grid| triton_variant(grid, summary));
    let beside = screen.after(span(&devices) + span(&launches) + span(&resident) + span(&variants));
    let is_one_line = beside.room() >= widest(&names).min(SHORTEST_NAME);
    let for_names = screen.after(span(&devices) + 1 + widest(&launches).min(SHORTEST_NAME));
    let names = if is_one_line { beside } else { for_names }.names(&names);
    let mut table = Table::default();
    for (index, device) in devices.iter().enumerate() {
        let (launch, resident) = (names[index].clone() + &launches[index], &*resident[index]);
        if is_one_line {
            table.row(
                screen.strong,
                [&format!("{device} "), &(launch + " "), resident, &variants[index]],
            );
        } else {
            let lines = heading(
                "",
                &[&format!("{device}   {launch}"), resident, &variants[index]]
                    .map(|it| (screen.strong, it)),
                screen,
            );
            table.aside(lines.trim_end().to_owned());
        }
    }
    if let Some(more @ 1..) = summary.grids.len().checked_sub(MOST_GRIDS) {
        table.aside(format!("and {}", plural(more, "more grid")));
    }
    table.render("", screen)
}

/// Those of a folder in which a transcript's code was found.
fn files(summary: &Summary, screen: Screen) -> String {
    let mut seen = HashSet::new();
    let locations = summary.sites.iter().filter_map(|site| site.location.as_ref());
    let firsts = locations.filter(|location| seen.insert(&location.image.file));
    firsts.map(|location| location::file_line(location, screen)).collect()
}

pub fn lead(finding: &Finding) -> &'static str {
    match (finding.kind, finding.certainty) {
        (Kind::Fault, _) => "Fault",
        (Kind::NoHangEvident, _) => "No hang evident",
        (Kind::NoOutlier, _) => "No rank stands out",
        (kind, _) if !kind.is_cause() => "No verdict",
        (_, Certainty::Proved) => "Cause",
        (_, Certainty::Likely) => "Likely cause",
        (_, Certainty::Possible) => "Possible cause",
    }
}

pub fn finding(finding: &Finding, screen: Screen) -> String {
    let (lead, screen) = (lead(finding), screen.at_most(FINDING_WIDTH));
    let paragraph = |first, text: &str, style| wrapped(first, &printable(text), style, screen);
    let mut text = paragraph("", &format!("{lead}: {}", finding.text), screen.strong);
    text.extend(finding.evidence.iter().map(|line| paragraph("  - ", line, Style::new())));
    let advice = if finding.kind.is_cause() { "  Fix: " } else { "  Next: " };
    text.extend(finding.fix.as_ref().map(|fix| paragraph(advice, fix, Style::new())));
    text
}

/// The snapshot's own, and one of each kind about the lines.
pub fn notes(summary: &Summary, screen: Screen) -> String {
    let shown = summary.sites.iter().take(MOST_SITES).filter_map(|site| site.location.as_ref());
    let mut kinds = HashSet::from([NoteKind::NoLine, NoteKind::CompilerRoutine]);
    let about_lines =
        shown.flat_map(|location| &location.notes).filter(|note| kinds.insert(NoteKind::of(note)));
    location::notes(summary.notes.iter().chain(about_lines), screen)
}
