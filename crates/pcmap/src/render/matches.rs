//! Several locations, a row each.

use std::collections::HashSet;

use anstyle::Style;
use pcmap_core::internal::columns::{abridged, clipped};
use pcmap_core::internal::names::demangle;
use pcmap_core::internal::{NoteCode, NoteKind, SassExt};
use pcmap_core::{Answer, Location};

use super::location::{self, brief, brief_width, file_line, is_about_one_row, notes, ptx_number};
use super::prose::{heading, wrapped};
use super::table::{span, widest};
use super::{Screen, Table, paint};

/// Matches shown in text. JSON holds them all.
pub const MOST_ROWS: usize = 20;
/// With fewer columns for a long name or a long chain, the name goes on a line of its own.
const SHORTEST_NAME: usize = 56;
const SHORTEST_CHAIN: usize = 40;
/// The columns of a chain to which an instruction gives way.
const SHORTEST_LINE: usize = 26;

#[derive(Debug)]
pub struct Match<'a> {
    pub location: &'a Location,
    /// These three may be empty.
    pub address: String,
    pub image: String,
    pub ptx: String,
}

pub fn answer(answer: &Answer, screen: Screen) -> String {
    let query = paint(screen.strong, &abridged(&answer.query, screen.after(20).room()));
    match &answer.matches[..] {
        [] => format!("{query}: no match\n"),
        [only] if answer.total == 1 => location::location(only, screen),
        _ => format!("{query}: {} matches\n\n{}", answer.total, several(answer, screen)),
    }
}

pub fn rows(matches: &[Match<'_>], screen: Screen) -> String {
    let cells = |cell: &dyn Fn(&Match<'_>) -> String| Vec::from_iter(matches.iter().map(cell));
    let names = cells(&|it| demangle(&it.location.kernel));
    let offsets = cells(&|it| format!("+{}", it.location.offset));
    let for_ptx = span(matches.iter().map(|it| &it.ptx));
    let for_images = span(matches.iter().map(|it| &it.image));
    let for_chains = matches.iter().map(|it| brief_width(it.location)).max().unwrap_or(0);
    let for_places = span(matches.iter().map(|it| &it.address)) + span(&offsets);
    let for_instructions =
        screen.after(6 + for_places + for_chains.min(SHORTEST_LINE)).room().max(8);
    let instructions =
        cells(&|it| clipped(&it.location.sass.shown(), for_instructions).into_owned());
    let fixed = for_places + span(&instructions);
    let shortest_chain = for_chains.min(SHORTEST_CHAIN);
    let beside = screen.after(2 + fixed + for_images + for_ptx);
    let is_beside = beside.room() >= widest(&names).min(SHORTEST_NAME) + shortest_chain;
    let under = screen.after(4 + fixed);
    let has_ptx = is_beside || under.room() >= for_ptx + shortest_chain;

    let (names, chain_screen) = if is_beside {
        let room = beside.after(for_chains.min(2 * SHORTEST_CHAIN)).width.max(SHORTEST_NAME);
        let names = beside.at_most(room).names(&names);
        let chain_screen = beside.after(widest(&names));
        (names, chain_screen)
    } else {
        let names = screen.after(3 + for_images).names(&names);
        (names, under.after(if has_ptx { for_ptx } else { 0 }))
    };
    let (mut table, mut file, mut function) = (Table::default(), None, None);
    for (index, Match { location, address, image, ptx }) in matches.iter().enumerate() {
        if file.replace(&location.image.file) != Some(&location.image.file) && screen.names_files {
            table.aside(file_line(location, screen).trim_end().to_owned());
            function = None;
        }
        let (name, offset, instruction) = (&names[index], &offsets[index], &instructions[index]);
        let line = brief(location, chain_screen);
        if is_beside {
            let place = format!("{name}{offset}");
            table.row(Style::new(), [address, &place, image, instruction, ptx, &line]);
            continue;
        }
        if function.replace((name, image)) != Some((name, image)) {
            let parts = [(screen.strong, &**name), (Style::new(), image)];
            table.aside(heading("  ", &parts, screen).trim_end().to_owned());
        }
        table.row(
            Style::new(),
            [address.as_str(), offset, instruction, if has_ptx { ptx } else { "" }, &line],
        );
    }
    table.render(if is_beside { "  " } else { "    " }, screen)
}

fn several(answer: &Answer, screen: Screen) -> String {
    let shown = &answer.matches[..answer.matches.len().min(MOST_ROWS)];
    let varies =
        |key: &dyn Fn(&Location) -> String| shown.iter().map(key).collect::<HashSet<_>>().len();
    let kernels = varies(&|location| location.kernel.clone());
    let archs = varies(&|location| location.image.arch.to_string());
    let needs_image = varies(&|location| format!("{} {}", location.kernel, location.image.arch))
        < varies(&|location| format!("{} {}", location.kernel, location.image.id));

    let for_archs = widest(shown.iter().map(|location| location.image.arch.to_string()));
    let matches = shown.iter().map(|location| {
        let arch = location.image.arch.to_string();
        let image =
            if needs_image { format!("{arch:for_archs$}  {}", location.image.id) } else { arch };
        let image =
            format!("{image}  {}", location::triton_variant(location)).trim_end().to_owned();
        let ptx = location.ptx.as_ref().filter(|_| location.source.is_some());
        let ptx = ptx.map(|ptx| format!("PTX {}", ptx_number(ptx))).unwrap_or_default();
        Match { location, address: String::new(), image, ptx }
    });
    let mut text = rows(&Vec::from_iter(matches), screen);
    if let Some(more @ 1..) = answer.total.checked_sub(shown.len()) {
        text += &format!("  and {more} more, which {} lists\n", screen.json);
    }
    let flags =
        [("--kernel NAME", kernels > 1), ("--arch ARCH", archs > 1), ("--image ID", needs_image)];
    let flags: Vec<_> =
        flags.into_iter().filter_map(|(flag, helps)| helps.then_some(flag)).collect();
    // Leave out the notes about a single instruction: the footer can't say which row they mean.
    let general = shown.iter().flat_map(|it| &it.notes).filter(|note| !is_about_one_row(note));
    let mut told = HashSet::from([NoteKind::CompilerRoutine]);
    let mut footer = notes(general.filter(|note| told.insert(NoteKind::of(note))), screen);
    if !flags.is_empty() {
        footer += &wrapped(
            "  ",
            &format!("Narrow it with {}.", flags.join(" or ")),
            Style::new(),
            screen,
        );
    }
    if footer.is_empty() { text } else { format!("{text}\n{footer}") }
}
