//! One function as three columns. PTX and source are printed where they change.

use anstyle::Style;
use pcmap_core::internal::names::demangle;
use pcmap_core::internal::{Disassembly, FrameExt};
use pcmap_core::{Location, Offset};

use super::location::{basis_sentence, is_about_one_row, notes, source_text, write_offset_comment};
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
    let has_ptx = function.rows.iter().any(|row| function.ptx_of(row).is_some());
    if let Some(ptx) = function.ptx.as_ref().filter(|_| has_ptx) {
        text +=
            &format!("  {}\n", paint(palette.faint, &format!("PTX lines count in {}", ptx.file)));
    }

    text.push('\n');
    columns(function, pc, palette).render_into(&mut text, "  ");
    let general = locations.iter().flat_map(|it| &it.notes).filter(|note| !is_about_one_row(note));
    let notes = notes(general, palette);
    text.extend([if notes.is_empty() { "" } else { "\n" }, &notes]);
    text
}

fn columns(function: &Disassembly, pc: Option<Offset>, palette: Palette) -> Table {
    let locations = &function.locations;
    let sources: Vec<_> = locations.iter().map(source_cells).collect();
    let is_ptx_exact = function.ptx.as_ref().is_none_or(|ptx| ptx.basis.is_exact());
    let mut table = Table::with_right_aligned(&[2]);
    table.reserve(function.rows.len(), 6, 100);
    // The cells that the row before showed, or carried on from earlier ones.
    let (mut routine, mut shown_ptx, mut shown_source) = (&locations[0].kernel, None, None);
    let (mut offset, mut number, mut before) = (String::new(), String::new(), None);
    for row in &function.rows {
        let mut is_as_before = before.replace(row.location) == Some(row.location);
        let (location, ptx) = (&locations[row.location], function.ptx_of(row));
        if !is_as_before && *routine != location.function {
            table.aside(format!("\n  {}:", paint(palette.strong, &demangle(&location.function))));
            (routine, shown_ptx, shown_source) = (&location.function, None, None);
        }
        let (style, mark) = match pc {
            Some(pc) if pc == row.offset => {
                (is_as_before, shown_ptx, shown_source) = (false, None, None);
                (palette.strong, "=> ")
            }
            Some(_) => (Style::new(), "   "),
            None => (Style::new(), ""),
        };
        mark.clone_into(&mut offset);
        write_offset_comment(&mut offset, row.offset);
        number.clear();
        let line = ptx.map(|ptx| ptx.line);
        let statement = match ptx {
            _ if std::mem::replace(&mut shown_ptx, line) == line => "".into(),
            Some(ptx) => {
                number.extend([
                    if is_ptx_exact { "" } else { "~" },
                    itoa::Buffer::new().format(ptx.line),
                ]);
                abridged(ptx.text.as_deref().unwrap_or_default(), 48)
            }
            None => {
                number.push('-');
                "".into()
            }
        };
        let source = sources[row.location].as_ref();
        let [place, code] = match source {
            _ if is_as_before || std::mem::replace(&mut shown_source, source) == source => ["", ""],
            Some([place, code]) => [place.as_str(), code],
            None => ["-", ""],
        };
        table.row(style, [&offset, function.instruction_of(row), &number, &statement, place, code]);
    }
    table
}

fn source_cells(location: &Location) -> Option<[String; 2]> {
    let source = location.source.as_ref()?;
    let frame = source.main_frame()?;
    Some([frame.position(source.basis), source_text(frame)])
}
