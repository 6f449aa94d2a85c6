//! Locations as text: one in full, or several in a row each.

use std::collections::{BTreeSet, HashSet};

use anstyle::Style;
use pcmap_core::internal::names::{demangle, short_name};
use pcmap_core::internal::{FrameExt, NoteCode, NoteKind, SassExt};
use pcmap_core::{Answer, Basis, Frame, Location, Note, Offset, PtxLine, Source, TritonVariant};

use super::{Palette, Table, abridged, paint};

/// Matches shown in text. JSON holds them all.
pub const MOST_ROWS: usize = 20;

pub fn answer(answer: &Answer, palette: Palette) -> String {
    match &answer.matches[..] {
        [] => format!("{}: no match\n", paint(palette.strong, &answer.query)),
        [only] if answer.total == 1 => location(only, palette),
        _ => several(answer, palette),
    }
}

/// `relax(float*, int)+0xa10   sm_90`.
pub fn heading(location: &Location, palette: Palette) -> String {
    let mut text =
        paint(palette.strong, &format!("{}+{}", demangle(&location.kernel), location.offset));
    text += &format!("   {}", location.image.arch);
    if location.function != location.kernel {
        text += &paint(Style::new(), &format!("   in {}", demangle(&location.function)));
    }
    if let Some(address) = location.address {
        text += &format!("   at {address}");
    }
    text + &triton_variant(location)
}

/// `   num_warps=4, num_stages=2 or 3`, or nothing.
fn triton_variant(location: &Location) -> String {
    let values = |of: fn(&TritonVariant) -> u32| {
        let distinct = BTreeSet::from_iter(location.triton_variants.iter().map(of));
        Vec::from_iter(distinct.iter().map(u32::to_string)).join(" or ")
    };
    if location.triton_variants.is_empty() {
        return String::new();
    }
    format!("   num_warps={}, num_stages={}", values(|it| it.num_warps), values(|it| it.num_stages))
}

pub fn location(location: &Location, palette: Palette) -> String {
    let mut blocks = vec![heading(location, palette) + "\n"];
    blocks.extend(location.source.as_ref().map(|source| source_block(source, palette)));
    blocks.extend(location.ptx.as_ref().map(|ptx| ptx_block(ptx, palette)));
    blocks.extend(loop_sentence(location).map(|sentence| format!("  {sentence}\n")));
    blocks.push(instructions(location, palette));
    blocks.push(notes(&location.notes, palette));
    blocks.retain(|block| !block.is_empty());
    blocks.join("\n")
}

fn loop_sentence(location: &Location) -> Option<String> {
    let around = location.in_loop?;
    let extent = format!("from +{} to +{}", around.start, around.end);
    Some(match around.poll {
        Some(poll) => format!("In a loop {extent}, which waits: it polls at +{poll}."),
        None => format!("In a loop {extent}."),
    })
}

/// A frame's source text, marked if it is unverified. Empty if there is none.
pub(super) fn source_text(frame: &Frame) -> String {
    let unverified = || Some(format!("(perhaps) {}", frame.unverified_text.as_ref()?));
    frame.text.clone().or_else(unverified).unwrap_or_default()
}

pub(super) fn percent(confidence: f64) -> String {
    // Capped, since 100% would read as exact.
    format!("{}%", (confidence * 100.0).floor().min(99.0))
}

/// The inline chain on one line, from the user's frame outwards: `spin.cu:5 peek < :12 grid_wait`.
pub fn chain(source: &Source) -> String {
    let mut previous_file = None;
    let frames = source.frames.iter().skip(source.user_frame.unwrap_or(0)).map(|frame| {
        let place = match previous_file.replace(&frame.file) {
            None => frame.position(source.basis),
            Some(file) if *file == frame.file => format!(":{}", frame.line),
            Some(_) => format!("{}:{}", frame.file_name(), frame.line),
        };
        frame
            .function
            .as_deref()
            .map_or(place.clone(), |function| format!("{place} {}", short_name(function)))
    });
    let text = frames.collect::<Vec<_>>().join(" < ");
    if source.basis.is_exact() {
        text
    } else {
        format!("{text} (approximate, {})", percent(source.confidence))
    }
}

/// [`chain`], or the best there is without source lines.
pub fn brief(location: &Location) -> String {
    match (&location.source, &location.ptx) {
        (Some(source), _) => chain(source),
        (None, Some(ptx)) => format!("PTX {}", ptx_number(ptx)),
        (None, None) if NoteKind::CompilerRoutine.is_among(&location.notes) => {
            "a compiler routine".to_owned()
        }
        (None, None) => "no line".to_owned(),
    }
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

pub fn source_block(source: &Source, palette: Palette) -> String {
    let mut table = Table::default();
    for (index, frame) in source.frames.iter().enumerate() {
        let style = match index.cmp(&source.user_frame.unwrap_or(0)) {
            std::cmp::Ordering::Less => palette.faint,
            std::cmp::Ordering::Equal => palette.strong,
            std::cmp::Ordering::Greater => Style::new(),
        };
        let function = frame.function.as_deref().map_or("?".to_owned(), short_name);
        table.row(
            style,
            [&frame.position(source.basis), &*abridged(&function, 40), &source_text(frame)],
        );
    }
    let mut text = table.render("  ");
    let recorded = source.recorded.as_ref().map_or(String::new(), |recorded| {
        let says = positions(recorded, &source.frames);
        format!("  {}\n", paint(palette.faint, &format!("corrected: the compiler wrote {says}")))
    });
    if source.basis.is_exact() {
        return text + &format!("  {}\n{recorded}", paint(palette.exact, &basis_sentence(source)));
    }
    let sentence = format!("{}: {} confidence", basis_sentence(source), percent(source.confidence));
    text += &format!("  {}\n", paint(palette.caution, &sentence));
    let mut others = Table::with_right_aligned(&[1]);
    for other in source.alternatives.iter().filter(|other| other.confidence >= 0.01) {
        let Some(frame) = other.main_frame() else { continue };
        let is_same_line = |own: &Frame| (&own.file, own.line) == (&frame.file, frame.line);
        let (place, code) = match source.main_frame().is_some_and(is_same_line) {
            true => (format!("~{}", positions(&other.frames, &source.frames)), String::new()),
            false => (frame.position(source.basis), source_text(frame)),
        };
        others.row(palette.faint, ["or", &percent(other.confidence), &place, &code]);
    }
    text + &others.render("  ") + &recorded
}

pub(super) fn ptx_number(ptx: &PtxLine) -> String {
    format!("{}{}", if ptx.basis.is_exact() { "" } else { "~" }, ptx.line)
}

fn ptx_block(ptx: &PtxLine, palette: Palette) -> String {
    let text = format!("PTX {:<7} {}", ptx_number(ptx), ptx.text.as_deref().unwrap_or_default());
    let how = if ptx.basis.is_exact() { "" } else { "approximate, " };
    format!(
        "  {}   {}\n",
        paint(Style::new(), &text),
        paint(palette.faint, &format!("({how}{})", ptx.file))
    )
}

/// `/*01f0*/`, as cuobjdump prints it.
pub fn offset_comment(offset: Offset) -> String {
    let mut comment = String::new();
    write_offset_comment(&mut comment, offset);
    comment
}

pub(super) fn write_offset_comment(out: &mut String, offset: Offset) {
    // A listing has millions, and `{:04x}` takes several times as long.
    let digit = |place: u32| char::from_digit((offset.0 >> (4 * place)) as u32 & 15, 16);
    *out += "/*";
    out.extend((0..=(offset.0 | 0x1000).ilog2() / 4).rev().filter_map(digit));
    *out += "*/";
}

fn instructions(location: &Location, palette: Palette) -> String {
    let mut table = Table::default();
    for row in &location.context {
        let (style, mark) = if row.offset == location.offset {
            (palette.strong, "=>")
        } else {
            (Style::new(), "  ")
        };
        let place = row.frame.as_ref().zip(row.basis).map(|(frame, basis)| frame.position(basis));
        table.row(
            style,
            [
                format!("{mark} {}", offset_comment(row.offset)),
                row.sass.shown(),
                place.unwrap_or_default(),
            ],
        );
    }
    if location.context.is_empty() {
        table.row(
            palette.strong,
            [format!("=> {}", offset_comment(location.offset)), location.sass.shown()],
        );
    }
    table.render("  ")
}

/// Each distinct note once.
pub fn notes<'a>(notes: impl IntoIterator<Item = &'a Note>, palette: Palette) -> String {
    let mut seen = HashSet::new();
    let line = |note: &Note| {
        let lines: Vec<_> = note.text.lines().map(|line| paint(Style::new(), line)).collect();
        format!("  {} {}\n", paint(palette.caution, "note:"), lines.join("\n        "))
    };
    notes.into_iter().filter(|note| seen.insert(*note)).map(line).collect()
}

/// Whether the note is about one instruction, and not its whole function.
pub fn is_about_one_row(note: &Note) -> bool {
    matches!(NoteKind::of(note), NoteKind::NoLine | NoteKind::Inferred | NoteKind::CallersUnknown)
}

fn several(answer: &Answer, palette: Palette) -> String {
    let shown = &answer.matches[..answer.matches.len().min(MOST_ROWS)];
    let varies =
        |key: &dyn Fn(&Location) -> String| shown.iter().map(key).collect::<HashSet<_>>().len();
    let kernels = varies(&|location| location.kernel.clone());
    let archs = varies(&|location| location.image.arch.to_string());
    let needs_image = varies(&|location| format!("{} {}", location.kernel, location.image.arch))
        < varies(&|location| format!("{} {}", location.kernel, location.image.id));

    let mut table = Table::default();
    for location in shown {
        let kernel = format!("{}+{}", abridged(&demangle(&location.kernel), 60), location.offset);
        let image = if needs_image { &location.image.id } else { "" };
        let ptx = location
            .ptx
            .as_ref()
            .filter(|_| location.source.is_some())
            .map(|ptx| format!("PTX {}", ptx_number(ptx)));
        let (arch, sass) = (location.image.arch.to_string(), location.sass.shown());
        table.row(
            Style::new(),
            [&*kernel, &arch, image, &sass, &ptx.unwrap_or_default(), &brief(location)],
        );
    }
    let mut text = format!(
        "{}: {} matches\n\n{}",
        paint(palette.strong, &answer.query),
        answer.total,
        table.render("  ")
    );
    let has_more = answer.total > shown.len();
    if has_more {
        text += &format!("  and {} more, which --json lists\n", answer.total - shown.len());
    }
    let flags =
        [("--kernel NAME", kernels > 1), ("--arch ARCH", archs > 1), ("--image ID", needs_image)];
    let flags: Vec<_> =
        flags.into_iter().filter_map(|(flag, helps)| helps.then_some(flag)).collect();
    // Leave out the notes about a single instruction: the footer can't say which row they mean.
    let general = shown.iter().flat_map(|it| &it.notes).filter(|note| !is_about_one_row(note));
    let mut told = HashSet::from([NoteKind::CompilerRoutine]);
    let mut footer = notes(general.filter(|note| told.insert(NoteKind::of(note))), palette);
    if !flags.is_empty() {
        footer += &format!("  Narrow it with {}.\n", flags.join(" or "));
    }
    if footer.is_empty() { text } else { format!("{text}\n{footer}") }
}
