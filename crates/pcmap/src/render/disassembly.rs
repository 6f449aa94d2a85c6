//! One function as three columns. PTX and source are printed where they change.

use anstyle::Style;
use pcmap_core::internal::Disassembly;
use pcmap_core::internal::names::demangle;
use pcmap_core::{Location, Offset};

use super::location::{basis_sentence, is_about_one_row, notes, offset_comment, ptx_number};
use super::{Palette, Table, abridged, paint};

/// Marks the instruction at `pc`, and gives it its PTX and source even if they are unchanged.
pub fn disassembly(function: &Disassembly, pc: Option<Offset>, palette: Palette) -> String {
    let locations = &function.locations;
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
    if let Some(ptx) = function.ptx_lines.first() {
        text +=
            &format!("  {}\n", paint(palette.faint, &format!("PTX lines count in {}", ptx.file)));
    }

    let sources: Vec<_> = locations.iter().map(source_cells).collect();
    let mut table = Table::with_right_aligned(&[2]);
    // The cells that the row before showed, or carried on from earlier ones.
    let (mut routine, mut shown_ptx, mut shown_source) = (&first.kernel, None, None);
    for row in &function.rows {
        let (location, ptx) = (function.location_of(row), function.ptx_of(row));
        if !std::ptr::eq(routine, &location.function) && *routine != location.function {
            table.aside(format!("\n  {}:", paint(palette.strong, &demangle(&location.function))));
            (shown_ptx, shown_source) = (None, None);
        }
        routine = &location.function;
        let (style, mark) = match pc {
            Some(pc) if pc == row.offset => {
                (shown_ptx, shown_source) = (None, None);
                (palette.strong, "=> ")
            }
            Some(_) => (Style::new(), "   "),
            None => (Style::new(), ""),
        };
        let (number, statement) = match ptx {
            _ if std::mem::replace(&mut shown_ptx, ptx) == ptx => Default::default(),
            Some(ptx) => (ptx_number(ptx), abridged(ptx.text.as_deref().unwrap_or_default(), 48)),
            None => ("-".to_owned(), "".into()),
        };
        let source = sources[row.location].as_ref();
        let [place, code] = match source {
            _ if std::mem::replace(&mut shown_source, source) == source => ["", ""],
            Some([place, code]) => [place.as_str(), code],
            None => ["-", ""],
        };
        let offset = offset_comment(row.offset);
        let offset = if mark.is_empty() { offset } else { format!("{mark}{offset}") };
        table.row(style, [&offset, &row.instruction, &number, &*statement, place, code]);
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
