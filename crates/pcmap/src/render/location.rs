//! One location as text, in full or in brief.

use std::collections::{BTreeSet, HashSet};

use anstyle::Style;
use pcmap_core::internal::columns::{clipped, columns};
use pcmap_core::internal::names::demangle;
use pcmap_core::internal::{NoteCode, NoteKind, SassExt};
use pcmap_core::{Location, Note, Offset, PtxLine, TritonVariant};

use super::chain::Chain;
use super::frames::{position, source_block};
use super::prose::{self, wrapped};
use super::table::{span, widest};
use super::{Screen, Table, paint};

/// With fewer columns for a long name, what follows it in a heading goes on the next line.
const SHORTEST_NAME: usize = 48;
/// The columns that a long instruction leaves to the positions in the other rows.
const USUAL_PLACE: usize = 24;

/// A name for the start of a heading that has these other parts.
pub fn name_before(name: &str, others: &[&str], screen: Screen) -> String {
    let used = others.iter().filter(|it| !it.is_empty()).map(|it| 3 + columns(it)).sum();
    if screen.after(used).room() >= SHORTEST_NAME { screen.after(used) } else { screen }.name(name)
}

/// `relax(float*, int)+0xa10   sm_90`, and then `more`.
pub fn heading(location: &Location, more: &str, screen: Screen) -> String {
    let (offset, arch) = (format!("+{}", location.offset), location.image.arch.to_string());
    let callee = (location.function != location.kernel)
        .then(|| format!("in {}", screen.after(5).name(&demangle(&location.function))));
    let address = location.address.map(|address| format!("at {address}"));
    let (callee, address) = (callee.unwrap_or_default(), address.unwrap_or_default());
    let others = [&*arch, &callee, &address, &triton_variant(location), more];
    let name =
        name_before(&demangle(&location.kernel), &others, screen.after(offset.len())) + &offset;
    let others = others.map(|text| (Style::new(), text));
    prose::heading("", &[&[(screen.strong, &*name)], &others[..]].concat(), screen)
}

/// `num_warps=4, num_stages=2 or 3`, or nothing.
pub fn triton_variant(location: &Location) -> String {
    let values = |of: fn(&TritonVariant) -> u32| {
        let distinct = BTreeSet::from_iter(location.triton_variants.iter().map(of));
        Vec::from_iter(distinct.iter().map(u32::to_string)).join(" or ")
    };
    if location.triton_variants.is_empty() {
        return String::new();
    }
    format!("num_warps={}, num_stages={}", values(|it| it.num_warps), values(|it| it.num_stages))
}

/// The file of a folder that holds it.
pub fn file_line(location: &Location, screen: Screen) -> String {
    let file = location.image.file.as_ref().filter(|_| screen.names_files);
    file.map(|file| wrapped("  in ", file, screen.strong, screen)).unwrap_or_default()
}

pub fn location(location: &Location, screen: Screen) -> String {
    let mut blocks = vec![heading(location, "", screen) + &file_line(location, screen)];
    blocks.extend(location.source.as_ref().map(|source| source_block(source, screen)));
    blocks.extend(location.ptx.as_ref().map(|ptx| ptx_block(ptx, screen)));
    blocks.extend(loop_sentence(location).map(|it| wrapped("  ", &it, Style::new(), screen)));
    blocks.push(instructions(location, screen));
    blocks.push(notes(&location.notes, screen));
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

/// The inline chain on one line, or the best there is without source lines.
pub fn brief(location: &Location, screen: Screen) -> String {
    match (&location.source, &location.ptx) {
        (Some(source), _) => Chain::of(source).fitted(screen),
        (None, Some(ptx)) => format!("PTX {}", ptx_number(ptx)),
        (None, None) if NoteKind::CompilerRoutine.is_among(&location.notes) => {
            "a compiler routine".to_owned()
        }
        (None, None) => "no line".to_owned(),
    }
}

/// The columns in which [`brief`] leaves no frame out.
pub fn brief_width(location: &Location) -> usize {
    let of_chain = location.source.as_ref().map(|source| Chain::of(source).width());
    of_chain.unwrap_or_else(|| columns(&brief(location, Screen::default())))
}

pub(super) fn ptx_number(ptx: &PtxLine) -> String {
    format!("{}{}", if ptx.basis.is_exact() { "" } else { "~" }, ptx.line)
}

fn ptx_block(ptx: &PtxLine, screen: Screen) -> String {
    let text = format!("PTX {:<7} {}", ptx_number(ptx), ptx.text.as_deref().unwrap_or_default());
    let how = if ptx.basis.is_exact() { "" } else { "approximate, " };
    let (text, file) = (clipped(&text, screen.after(2).room()), format!("({how}{})", ptx.file));
    prose::heading("  ", &[(Style::new(), &text), (screen.faint, &file)], screen)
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

fn instructions(location: &Location, screen: Screen) -> String {
    let mut table = Table::default();
    let rest = screen.after("  => ".len() + span([offset_comment(location.offset)]) + 2);
    let for_instructions = widest(location.context.iter().map(|row| row.sass.shown()));
    let padded = for_instructions.min(rest.after(USUAL_PLACE).room());
    for row in &location.context {
        let (style, mark) = if row.offset == location.offset {
            (screen.strong, "=>")
        } else {
            (Style::new(), "  ")
        };
        let instruction = row.sass.shown();
        let for_place = rest.after(padded.max(instruction.len()));
        let place = row
            .frame
            .as_ref()
            .zip(row.basis)
            .map(|(frame, basis)| position(frame, basis, for_place));
        let offset = format!("{mark} {}", offset_comment(row.offset));
        table.row(style, [offset, instruction, place.unwrap_or_default()]);
    }
    if location.context.is_empty() {
        table.row(
            screen.strong,
            [format!("=> {}", offset_comment(location.offset)), location.sass.shown()],
        );
    }
    table.pad_at_most(1, padded);
    table.render("  ", screen)
}

/// Each distinct note once.
pub fn notes<'a>(notes: impl IntoIterator<Item = &'a Note>, screen: Screen) -> String {
    let mut seen = HashSet::new();
    let first = format!("  {} ", paint(screen.caution, "note:"));
    let line = |note: &Note| wrapped(&first, &note.text, Style::new(), screen);
    notes.into_iter().filter(|note| seen.insert(*note)).map(line).collect()
}

/// Whether the note is about one instruction, and not its whole function.
pub fn is_about_one_row(note: &Note) -> bool {
    matches!(NoteKind::of(note), NoteKind::NoLine | NoteKind::Inferred | NoteKind::CallersUnknown)
}
