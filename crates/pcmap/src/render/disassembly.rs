//! One function as three columns, or two with source between the rows. PTX and source are printed
//! where they change.

use anstyle::Style;
use pcmap_core::internal::columns::clipped;
use pcmap_core::internal::names::demangle;
use pcmap_core::internal::{Disassembly, FrameExt};
use pcmap_core::{Location, Offset};

use super::frames::{basis_sentence, source_text};
use super::location::{is_about_one_row, name_before, notes, write_offset_comment};
use super::prose::{heading, wrapped};
use super::table::{span, widest};
use super::{Screen, Table, abridged, paint};

/// The few instructions that are wider push the rest of their own rows to the right.
const USUAL_SASS: usize = 60;
const LONGEST_PTX: usize = 48;
/// With fewer columns for either of these, source lines stand between the rows.
const SHORTEST_PTX: usize = 28;
const SHORTEST_SOURCE: usize = 40;

/// Marks the instruction at `pc`, and gives it its PTX and source even if they are unchanged.
pub fn disassembly(function: &Disassembly, pc: Option<Offset>, screen: Screen) -> String {
    let locations = &function.locations;
    let Some(first) = locations.first() else { return String::new() };
    let (arch, id) = (first.image.arch.to_string(), format!("id {}", first.image.id));
    let others = [&*arch, &first.image.name, &id];
    let name = name_before(&demangle(&first.kernel), &others, screen);
    let others = others.map(|text| (Style::new(), text));
    let mut text = heading("", &[&[(screen.strong, &*name)], &others[..]].concat(), screen);
    let sources = || locations.iter().filter_map(|location| location.source.as_ref());
    if let Some(source) = sources().min_by_key(|source| source.basis) {
        let style = if source.basis.is_exact() { screen.exact } else { screen.caution };
        let is_mixed = sources().any(|other| other.basis != source.basis);
        let but = if is_mixed { ", but for those marked ~" } else { "" };
        let sentence = format!("source lines are {}{but}", basis_sentence(source));
        text += &wrapped("  ", &sentence, style, screen);
    }
    let has_ptx = function.rows.iter().any(|row| function.ptx_of(row).is_some());
    if let Some(ptx) = function.ptx.as_ref().filter(|_| has_ptx) {
        text += &wrapped("  ", &format!("PTX lines count in {}", ptx.file), screen.faint, screen);
    }

    text.push('\n');
    columns(function, pc, screen).render_into(&mut text, "  ", screen);
    let general = locations.iter().flat_map(|it| &it.notes).filter(|note| !is_about_one_row(note));
    let notes = notes(general, screen);
    text.extend([if notes.is_empty() { "" } else { "\n" }, &notes]);
    text
}

/// The columns of a PTX statement if there is room for source beside it, and else `None`.
fn beside(
    function: &Disassembly,
    sources: &[Option<[String; 2]>],
    screen: Screen,
) -> Option<usize> {
    let cells = |column: usize| sources.iter().flatten().map(move |cells| &cells[column]);
    let instructions = function.rows.iter().map(|row| function.instruction_of(row).len());
    let statements = function.rows.iter().filter_map(|row| function.ptx_of(row));
    let (line, for_ptx) = statements.fold((0, 0), |(line, width), ptx| {
        (ptx.line.max(line), ptx.text.as_ref().map_or(0, String::len).max(width))
    });
    let for_line = line.checked_ilog10().map_or(0, |digits| digits as usize + 4);
    let for_sass = instructions.max().unwrap_or(0).min(USUAL_SASS) + 2;
    let used = "  /*0000*/  ".len() + for_sass + for_line + span(cells(0)) + 2;
    let room = screen.room().checked_sub(used + widest(cells(1)).min(SHORTEST_SOURCE))?;
    let longest = if screen.has_full_names { for_ptx } else { LONGEST_PTX };
    (room >= for_ptx.min(SHORTEST_PTX)).then_some(room.min(longest))
}

fn columns(function: &Disassembly, pc: Option<Offset>, screen: Screen) -> Table {
    let locations = &function.locations;
    let sources: Vec<_> = locations.iter().map(source_cells).collect();
    let is_ptx_exact = function.ptx.as_ref().is_none_or(|ptx| ptx.basis.is_exact());
    let beside = beside(function, &sources, screen.after(if pc.is_some() { 3 } else { 0 }));
    let has_source = sources.iter().any(Option::is_some);
    let mut table = Table::with_right_aligned(&[2]);
    table.reserve(function.rows.len(), 6, 100);
    // The cells that the row before showed, or carried on from earlier ones.
    let (mut routine, mut shown_ptx, mut shown_source) = (&locations[0].kernel, None, None);
    let (mut offset, mut number, mut before) = (String::new(), String::new(), None);
    for row in &function.rows {
        let mut is_as_before = before.replace(row.location) == Some(row.location);
        let (location, ptx) = (&locations[row.location], function.ptx_of(row));
        if !is_as_before && *routine != location.function {
            let name = screen.after(3).name(&demangle(&location.function));
            table.aside(format!("\n  {}:", paint(screen.strong, &name)));
            (routine, shown_ptx, shown_source) = (&location.function, None, None);
        }
        let (style, mark) = match pc {
            Some(pc) if pc == row.offset => {
                (is_as_before, shown_ptx, shown_source) = (false, None, None);
                (screen.strong, "=> ")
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
                abridged(ptx.text.as_deref().unwrap_or_default(), beside.unwrap_or(LONGEST_PTX))
            }
            None => {
                number.push('-');
                "".into()
            }
        };
        let source = sources[row.location].as_ref();
        let [mut place, mut code] = match source {
            _ if is_as_before || std::mem::replace(&mut shown_source, source) == source => ["", ""],
            Some([place, code]) => [place.as_str(), code],
            None => ["-", ""],
        };
        if beside.is_none() && !place.is_empty() {
            let line =
                if source.is_some() { [place, "  ", code].concat() } else { "no line".into() };
            if has_source {
                table.aside(format!(
                    "  {}",
                    paint(screen.faint, &clipped(line.trim_end(), screen.after(2).room()))
                ));
            }
            (place, code) = ("", "");
        }
        table.row(style, [&offset, function.instruction_of(row), &number, &statement, place, code]);
    }
    table.pad_at_most(1, USUAL_SASS.min(screen.room() / 2));
    table
}

fn source_cells(location: &Location) -> Option<[String; 2]> {
    let source = location.source.as_ref()?;
    let frame = source.lead_frame()?;
    Some([frame.position(source.basis), source_text(frame)])
}
