//! Frames with their source text, a row each, and what they rest on.

use anstyle::Style;
use pcmap_core::internal::FrameExt;
use pcmap_core::internal::columns::clipped;
use pcmap_core::internal::names::short_name;
use pcmap_core::{Basis, Frame, Source};

use super::prose::wrapped;
use super::table::widest;
use super::{Screen, Table, paint, percent, plural};

/// The columns of a function's name, unless the text beside it leaves more.
const USUAL_NAME: usize = 32;
/// With fewer columns for the text, it goes on a line of its own.
const SHORTEST_TEXT: usize = 40;
/// Of the frames inside the lead, which are a library's.
const MOST_INNER: usize = 3;

#[derive(Debug)]
pub struct Row<'a> {
    pub frame: &'a Frame,
    pub basis: Basis,
    pub style: Style,
    /// Its text is shown on any screen.
    pub is_lead: bool,
}

/// A frame's source text, marked if it is unverified. Empty if there is none.
pub fn source_text(frame: &Frame) -> String {
    let unverified = || Some(format!("(perhaps) {}", frame.unverified_text.as_ref()?));
    frame.text.clone().or_else(unverified).unwrap_or_default()
}

/// `spin.cu:12`. It is the file's name that is cut, if anything.
pub fn position(frame: &Frame, basis: Basis, screen: Screen) -> String {
    let whole = frame.position(basis);
    let (file, line) = whole.split_at(whole.rfind(':').unwrap_or(0));
    [&clipped(file, screen.after(line.len()).room().max(2)), line].concat()
}

/// `left_out` frames are counted after the first row.
pub fn rows(rows: &[Row<'_>], left_out: usize, screen: Screen) -> String {
    let name = |row: &Row<'_>| match &row.frame.function {
        Some(whole) if screen.has_full_names => whole.clone(),
        function => function.as_deref().map_or("?".to_owned(), short_name),
    };
    let place = |row: &Row<'_>| position(row.frame, row.basis, screen.after(16));
    let (places, names) =
        (Vec::from_iter(rows.iter().map(place)), Vec::from_iter(rows.iter().map(name)));
    let texts = Vec::from_iter(rows.iter().map(|row| source_text(row.frame)));
    let rest = screen.after(widest(&places) + 4);
    let for_text = widest(&texts) + 2;
    let for_names = widest(&names).min(USUAL_NAME.max(rest.after(for_text).room()));
    let is_narrow = rest.after(for_names).room() < for_text.min(SHORTEST_TEXT);
    // Each stands at its own line, so the names need not be told apart.
    let name_screen = if is_narrow { rest } else { rest.at_most(for_names) };
    let mut table = Table::default();
    for (index, row) in rows.iter().enumerate() {
        let (name, text) = (name_screen.name(&names[index]), &*texts[index]);
        table.row(row.style, [&*places[index], &name, if is_narrow { "" } else { text }]);
        if is_narrow && row.is_lead && !text.is_empty() {
            table.aside(format!(
                "      {}",
                paint(row.style, &clipped(text, screen.after(6).room()))
            ));
        }
        if index == 0 && left_out > 0 {
            let count = format!("… {}", plural(left_out, "more frame"));
            table.aside(format!("  {}", paint(screen.faint, &count)));
        }
    }
    table.render("  ", screen)
}

/// The chain's rows from the frame at `first` outwards.
pub fn rows_of(source: &Source, first: usize, screen: Screen) -> Vec<Row<'_>> {
    let lead = source.lead();
    let row = |(index, frame): (usize, _)| {
        let style = match index.cmp(&lead) {
            std::cmp::Ordering::Less => screen.faint,
            std::cmp::Ordering::Equal => screen.strong,
            std::cmp::Ordering::Greater => Style::new(),
        };
        Row { frame, basis: source.basis, style, is_lead: index == lead }
    };
    source.frames.iter().enumerate().skip(first).map(row).collect()
}

pub fn source_block(source: &Source, screen: Screen) -> String {
    let mut all = rows_of(source, 0, screen);
    let lead = source.lead().min(all.len());
    let has_too_many = lead > MOST_INNER + 1 && !screen.has_full_names;
    let left_out = if has_too_many { all.drain(1..=lead - MOST_INNER + 1).count() } else { 0 };
    rows(&all, left_out, screen) + &basis_block(source, screen)
}

/// `spin.cu:12 < :22`. Outer frames that `other` shares are left off, but never the innermost.
fn positions(frames: &[Frame], other: &[Frame]) -> String {
    let pairs = frames.iter().rev().zip(other.iter().rev());
    let shared = pairs.take_while(|(a, b)| (&a.file, a.line) == (&b.file, b.line)).count();
    let shown = &frames[..(frames.len() - shared).max(1).min(frames.len())];
    let place = |(index, frame): (usize, &Frame)| match shown[..index].last() {
        Some(inner) if inner.file == frame.file => format!(":{}", frame.line),
        _ => format!("{}:{}", frame.file_name(), frame.line),
    };
    shown.iter().enumerate().map(place).collect::<Vec<_>>().join(" < ")
}

pub fn basis_sentence(source: &Source) -> String {
    let origin = source.origin.as_deref().unwrap_or("another build");
    match source.basis {
        Basis::LineTable => "exact, from the binary's line table".to_owned(),
        Basis::Inferred => {
            let owner = source.origin.as_deref().unwrap_or("the binary");
            format!("approximate, inferred from the line table of {owner}")
        }
        Basis::IdenticalTwin => format!("exact, from the identical code of {origin}"),
        Basis::AlignedPtx => format!("approximate, by aligning with the PTX of {origin}"),
        _ => format!("approximate, by aligning with the different code of {origin}"),
    }
}

/// What the frames rest on, and which others may be right.
pub fn basis_block(source: &Source, screen: Screen) -> String {
    let recorded = source.recorded.as_ref().map_or(String::new(), |recorded| {
        let says = positions(recorded, &source.frames);
        wrapped("  ", &format!("corrected: the compiler wrote {says}"), screen.faint, screen)
    });
    if source.basis.is_exact() {
        return wrapped("  ", &basis_sentence(source), screen.exact, screen) + &recorded;
    }
    let sentence = format!("{}: {} confidence", basis_sentence(source), percent(source.confidence));
    let mut others = Table::with_right_aligned(&[1]);
    for other in source.alternatives.iter().filter(|other| other.confidence >= 0.01) {
        let Some(frame) = other.lead_frame() else { continue };
        let is_same_line = |own: &Frame| (&own.file, own.line) == (&frame.file, frame.line);
        let (place, code) = match source.lead_frame().is_some_and(is_same_line) {
            true => (format!("~{}", positions(&other.frames, &source.frames)), String::new()),
            false => (frame.position(source.basis), source_text(frame)),
        };
        others.row(screen.faint, ["or", &percent(other.confidence), &place, &code]);
    }
    wrapped("  ", &sentence, screen.caution, screen) + &others.render("  ", screen) + &recorded
}
