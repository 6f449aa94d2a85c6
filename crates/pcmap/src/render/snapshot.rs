//! One snapshot as text: its grids, its findings and its sites. It needs only the summary.

use std::borrow::Cow;
use std::collections::HashSet;

use anstyle::Style;
use pcmap_core::Location;
use pcmap_core::internal::names::plain_name;
use pcmap_core::internal::{NoteCode, NoteKind, SassExt};
use pcmap_hang::ranks::awaited_state;
use pcmap_hang::report::{BlockAwaits, Certainty, Finding, Grid, Kind, Role, Site, Summary, Wait};
use pcmap_sass::Instruction;

use super::{Palette, Table, abridged, arguments, location, paint, plural};

const WIDTH: usize = 100;
/// Rows of the table, so that the answer fits on a screen. JSON holds them all.
const MOST_SITES: usize = 16;
const MOST_TARGETS: usize = 6;
const MOST_GRIDS: usize = 8;
const MOST_CALLERS: usize = 4;

pub fn snapshot(summary: &Summary, palette: Palette) -> String {
    let mut blocks = vec![grids(summary, palette)];
    blocks.extend(summary.findings.iter().map(|found| finding(found, palette)));
    blocks.extend([
        sites(summary, palette),
        first_suspect(summary, palette),
        notes(summary, palette),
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

fn kernel_name(grid: &Grid) -> String {
    grid.kernel
        .as_deref()
        .map_or("a kernel".into(), |name| abridged(&plain_name(name), 60).into_owned())
}

/// `relax<<<4096, 256>>>(0x7f3a72000000, 1000)`.
pub fn launch(grid: &Grid) -> String {
    let launch = match grid.grid_dim.zip(grid.block_dim) {
        Some((blocks, threads)) => {
            format!("{}<<<{}, {}>>>", kernel_name(grid), dimensions(blocks), dimensions(threads))
        }
        None => kernel_name(grid),
    };
    launch + &grid.arguments.as_deref().map(arguments::in_brief).unwrap_or_default()
}

pub fn grids(summary: &Summary, palette: Palette) -> String {
    let mut table = Table::default();
    let mut grids: Vec<&Grid> = summary.grids.iter().collect();
    grids.sort_by_key(|grid| grid.resident_blocks == 0);
    for grid in grids.iter().take(MOST_GRIDS) {
        let resident = match grid.total_blocks().filter(|_| summary.is_complete) {
            Some(total) => {
                format!("{} of {} resident", grid.resident_blocks, plural(total, "block"))
            }
            None => format!("{} seen", plural(grid.resident_blocks, "block")),
        };
        table.row(
            palette.strong,
            [format!("device {} ", grid.device), launch(grid) + " ", resident],
        );
    }
    if let Some(more @ 1..) = grids.len().checked_sub(MOST_GRIDS) {
        table.aside(format!("and {}", plural(more, "more grid")));
    }
    table.render("")
}

/// Fills lines, with `first` before the first and as many spaces before the others.
fn wrapped(first: &str, text: &str, style: Style) -> String {
    let options = textwrap::Options::new(WIDTH.saturating_sub(first.len()))
        .break_words(false)
        .word_splitter(textwrap::WordSplitter::NoHyphenation);
    let text = super::printable(text);
    let lines = textwrap::wrap(&text, options);
    let lines: Vec<String> = lines.iter().map(|line| paint(style, line)).collect();
    format!("{first}{}\n", lines.join(&format!("\n{}", " ".repeat(first.len()))))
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

pub fn finding(finding: &Finding, palette: Palette) -> String {
    let lead = lead(finding);
    let mut text = wrapped("", &format!("{lead}: {}", finding.text), palette.strong);
    for line in &finding.evidence {
        text += &wrapped("  - ", line, Style::new());
    }
    let advice = if finding.kind.is_cause() { "  Fix: " } else { "  Next: " };
    text + &finding.fix.as_ref().map_or(String::new(), |fix| wrapped(advice, fix, Style::new()))
}

/// The line and its inline chain, or else the instruction and its function. A call says little
/// but where it is.
fn frame(location: &Location, kernel: Option<&str>) -> String {
    if location.source.is_some() {
        return location::brief(location);
    }
    // By the opcode, since an older summary may have no text.
    let opcode = location.sass.opcode.as_deref();
    if opcode.and_then(Instruction::from_listing).is_some_and(|it| it.is_call()) {
        return format!("{}+{}", abridged(&plain_name(&location.kernel), 48), location.offset);
    }
    let function = if Some(location.function.as_str()) == kernel {
        String::new()
    } else {
        format!(" in {}", abridged(&plain_name(&location.function), 48))
    };
    let ptx =
        location.ptx.as_ref().map_or(String::new(), |_| format!(", {}", location::brief(location)));
    format!("{}{function}{ptx}", location.sass.shown())
}

/// The offset and the rest of where a site is.
pub fn place(site: &Site, summary: &Summary) -> [String; 2] {
    let kernel = site.grid.and_then(|grid| summary.grids.get(grid)?.kernel.as_deref());
    let Some(location) = &site.location else {
        if let Some(call) = site.callers.first() {
            return [String::new(), format!("code that is not at hand < {}", frame(call, kernel))];
        }
        return match &site.pcs[..] {
            _ if site.wait == Wait::Fault => [String::new(), "not known".into()],
            [] => [String::new(), "diverged lanes, whose PCs are not listed".into()],
            [pc] => match &site.listed_line {
                Some(line) => [String::new(), format!("{pc}  {line}, as cuda-gdb lists it")],
                None => [String::new(), pc.to_string()],
            },
            pcs => [String::new(), format!("{} other PCs", pcs.len())],
        };
    };
    // Sites inside one call of a library differ only in its own lines.
    let line = |site: &Site| site.location.as_ref()?.source.as_ref()?.main_frame().cloned();
    let is_alike = |other: &Site| {
        other.wait == site.wait
            && other != site
            && line(other) == line(site)
            && other.callers == site.callers
    };
    let mut location = Cow::Borrowed(location);
    if (site.wait == Wait::Unknown || summary.sites.iter().take(MOST_SITES).any(is_alike))
        && let Some(source) = &mut location.to_mut().source
    {
        source.user_frame = source.user_frame.map(|frame| frame.saturating_sub(1));
    }
    let location = &*location;
    // A library's own frames say little, unless there are no others.
    let is_library =
        |at: &&Location| at.source.as_ref().is_some_and(|source| source.user_frame.is_none());
    let frames = std::iter::once(location).chain(&site.callers);
    let skipped = frames.clone().position(|at| !is_library(&at)).unwrap_or(0);
    let mut frames: Vec<String> = frames.skip(skipped).map(|at| frame(at, kernel)).collect();
    if frames.len() > MOST_CALLERS + 1 {
        frames.splice(MOST_CALLERS..frames.len() - 1, ["...".to_owned()]);
    }
    [format!("+{}", location.offset), frames.join(" < ")]
}

pub fn sites(summary: &Summary, palette: Palette) -> String {
    if summary.sites.is_empty() {
        return String::new();
    }
    let has_several = summary.sites.iter().map(|site| site.grid).collect::<HashSet<_>>().len() > 1;
    let has_several_devices =
        summary.grids.iter().map(|grid| grid.device).collect::<HashSet<_>>().len() > 1;
    let mut table = Table::with_right_aligned(&[1, 2]);
    let kernel_heading = if has_several { "kernel" } else { "" };
    table.row(palette.faint, ["", "threads", "warps", "waiting on", kernel_heading, "where"]);
    let places: Vec<_> =
        summary.sites.iter().take(MOST_SITES).map(|site| place(site, summary)).collect();
    let widest = places.iter().map(|[offset, _]| offset.len()).max().unwrap_or(0);
    for (site, [offset, rest]) in summary.sites.iter().zip(places) {
        let (style, role) = match site.role {
            Role::Suspect => (palette.strong, "suspect"),
            Role::Victim => (Style::new(), "victim"),
            Role::Running => (Style::new(), ""),
        };
        let grid = site.grid.and_then(|grid| summary.grids.get(grid)).filter(|_| has_several);
        let kernel = grid.map_or(String::new(), |grid| match has_several_devices {
            true => format!("{}: {}", grid.device, abridged(&kernel_name(grid), 32)),
            false => abridged(&kernel_name(grid), 32).into_owned(),
        });
        let is_unplaced = site.wait == Wait::None && site.location.is_none() && site.pcs.len() <= 1;
        let waiting_on = if is_unplaced { "?".to_owned() } else { site.waiting_on() };
        let place = format!("{offset:widest$}  {rest}");
        let cells = [
            role.to_owned(),
            site.threads.to_string(),
            site.warps.to_string(),
            waiting_on,
            kernel,
            place.trim_start().to_owned(),
        ];
        table.row(style, cells);
        targets(site)
            .into_iter()
            .for_each(|line| table.aside(paint(palette.faint, &format!("{:12}{line}", ""))));
    }
    if let Some(rest @ [_, ..]) = summary.sites.get(MOST_SITES..) {
        let threads = rest.iter().fold(0u64, |sum, site| sum.saturating_add(site.threads));
        table.aside(format!(
            "  and {} at {}, which --json lists",
            plural(threads, "thread"),
            plural(rest.len(), "more site")
        ));
    }
    table.render("  ")
}

/// What each of a site's blocks waits for, where that differs.
fn targets(site: &Site) -> Vec<String> {
    let line = |block: &BlockAwaits| {
        let parts = [block.address.map(|address| address.to_string()), Some(awaited_state(block))];
        let parts = Vec::from_iter(parts.into_iter().flatten().filter(|part| !part.is_empty()));
        let noun = if block.blocks.len() == 1 { "block" } else { "blocks" };
        format!("{noun} {}: {}", block.blocks.abridged(0), parts.join(", "))
    };
    let shown = &site.awaits_by_block[..site.awaits_by_block.len().min(MOST_TARGETS)];
    let rest = shown.iter().fold(site.blocks, |rest, it| rest.saturating_sub(it.blocks.len()));
    let rest = (rest > 0 && !shown.is_empty())
        .then(|| format!("and {}; --json lists more", plural(rest, "other block")));
    shown.iter().map(line).chain(rest).collect()
}

/// The place to start reading, with its source text.
fn first_suspect(summary: &Summary, palette: Palette) -> String {
    let suspect = summary.sites.first().filter(|site| site.role == Role::Suspect);
    let locations = suspect.into_iter().flat_map(|site| site.location.iter().chain(&site.callers));
    let mut sources = locations.filter_map(|location| location.source.as_ref());
    let Some(mut source) = sources.find(|source| source.user_frame.is_some()).cloned() else {
        return String::new();
    };
    source.frames.drain(..source.user_frame.replace(0).unwrap_or(0).min(source.frames.len()));
    location::source_block(&source, palette)
}

/// The snapshot's own, and one of each kind about the lines.
pub fn notes(summary: &Summary, palette: Palette) -> String {
    let shown = summary.sites.iter().take(MOST_SITES).filter_map(|site| site.location.as_ref());
    let mut kinds = HashSet::from([NoteKind::NoLine, NoteKind::CompilerRoutine]);
    let about_lines =
        shown.flat_map(|location| &location.notes).filter(|note| kinds.insert(NoteKind::of(note)));
    location::notes(summary.notes.iter().chain(about_lines), palette)
}
