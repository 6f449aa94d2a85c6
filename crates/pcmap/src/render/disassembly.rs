//! One function as three columns. PTX and source are printed where they change.

use anstyle::Style;
use pcmap_core::names::demangle;
use pcmap_core::{Location, Offset};

use super::location::{
    basis_sentence, instruction, is_about_one_row, notes, offset_comment, ptx_number,
};
use super::{Palette, Table, abridged, paint};

pub fn disassembly(locations: &[Location], palette: Palette) -> String {
    disassembly_around(locations, None, palette)
}

/// Marks the instruction at `pc`, and gives it its PTX and source even if they are unchanged.
pub fn disassembly_around(locations: &[Location], pc: Option<Offset>, palette: Palette) -> String {
    let Some(first) = locations.first() else { return String::new() };
    let (name, image) = (paint(palette.strong, &demangle(&first.kernel)), &first.image);
    let mut text = format!(
        "{name}   {}   {}   id {}\n",
        image.arch,
        paint(Style::new(), &image.name),
        image.id
    );
    let sources = || locations.iter().filter_map(|location| location.source.as_ref());
    if let Some(source) = sources().min_by_key(|source| source.basis) {
        let style = if source.basis.is_exact() { palette.exact } else { palette.caution };
        let is_mixed = sources().any(|other| other.basis != source.basis);
        let but = if is_mixed { ", but for those marked ~" } else { "" };
        let sentence = format!("source lines are {}{but}", basis_sentence(source));
        text += &format!("  {}\n", paint(style, &sentence));
    }
    if let Some(ptx) = locations.iter().find_map(|location| location.ptx.as_ref()) {
        text +=
            &format!("  {}\n", paint(palette.faint, &format!("PTX lines count in {}", ptx.file)));
    }

    let mut table = Table::with_right_aligned(&[2]);
    let mut previous: Option<&Location> = None;
    for location in locations {
        if location.function != *previous.map_or(&first.kernel, |previous| &previous.function) {
            table.aside(format!("\n  {}:", paint(palette.strong, &demangle(&location.function))));
            previous = None;
        }
        let (style, mark) = match pc {
            Some(pc) if pc == location.offset => {
                previous = None;
                (palette.strong, "=> ")
            }
            Some(_) => (Style::new(), "   "),
            None => (Style::new(), ""),
        };
        let [number, statement] = match &location.ptx {
            ptx if previous.map_or(&None, |previous| &previous.ptx) == ptx => Default::default(),
            Some(ptx) => [
                ptx_number(ptx),
                abridged(ptx.text.as_deref().unwrap_or_default(), 48).into_owned(),
            ],
            None => ["-".to_owned(), String::new()],
        };
        let [place, code] = match source_cells(location) {
            cells if previous.and_then(source_cells) == cells => Default::default(),
            cells => cells.unwrap_or_else(|| ["-".to_owned(), String::new()]),
        };
        table.row(
            style,
            [
                format!("{mark}{}", offset_comment(location.offset)),
                instruction(&location.sass),
                number,
                statement,
                place,
                code,
            ],
        );
        previous = Some(location);
    }
    let general = locations
        .iter()
        .flat_map(|location| &location.notes)
        .filter(|note| !is_about_one_row(note));
    let blocks = [text, table.render("  "), notes(general, palette)];
    blocks.into_iter().filter(|block| !block.is_empty()).collect::<Vec<_>>().join("\n")
}

fn source_cells(location: &Location) -> Option<[String; 2]> {
    let source = location.source.as_ref()?;
    let frame = source.main_frame()?;
    Some([frame.position(source.basis), frame.shown_text()])
}
