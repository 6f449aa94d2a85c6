//! `pcmap FILE:LINE` and `pcmap-break`: from a source line to the loaded instructions.

use std::collections::{BTreeSet, HashSet};

use anyhow::{bail, ensure};
use pcmap_core::internal::{NoteCode, NoteKind};
use pcmap_core::{Location, Note};
use pcmap_server::gdb::{LineMatches, Locator, block_starts};

use super::reply::{Next, Reply};
use crate::output::is_failure;
use crate::render::frames::basis_sentence;
use crate::render::location::{is_about_one_row, notes};
use crate::render::matches::Match;
use crate::render::prose::wrapped;
use crate::render::{self, Screen, paint, plural};

/// Of rows, and of breakpoints. A line of a header can be in thousands of places.
const MOST: usize = 200;

/// At least one instruction.
fn find(locator: &mut Locator, line: &str) -> anyhow::Result<LineMatches> {
    let matches = locator.line(line)?;
    if !matches.found.is_empty() {
        return Ok(matches);
    }
    let mut reasons = Vec::from_iter(one_of_each_kind(&matches.notes).map(|it| it.text.clone()));
    reasons.extend(lost(&matches));
    ensure!(
        !reasons.is_empty(),
        "no GPU code is loaded yet; stop in a kernel first, with `break KERNEL` or \
         `set cuda break_on_launch application`."
    );
    bail!("no loaded instruction is known to come from {line}.\n{}", reasons.join("\n"))
}

fn one_of_each_kind<'a>(all: impl IntoIterator<Item = &'a Note>) -> impl Iterator<Item = &'a Note> {
    let mut told = HashSet::from([NoteKind::CompilerRoutine]);
    all.into_iter().filter(move |note| told.insert(NoteKind::of(note)))
}

fn lost(matches: &LineMatches) -> Option<String> {
    let modules = plural(matches.lost, "module");
    (matches.lost > 0)
        .then(|| format!("Not searched: {modules}, whose copy the debugger has lost."))
}

fn rows(shown: &[&Location], matches: &LineMatches, screen: Screen) -> String {
    let rows = shown.iter().take(MOST).map(|&location| {
        let address = location.address.map(|address| address.to_string()).unwrap_or_default();
        Match { location, address, image: String::new(), ptx: String::new() }
    });
    let mut text = render::matches::rows(&Vec::from_iter(rows), screen);
    if let Some(more @ 1..) = shown.len().checked_sub(MOST) {
        text += &format!("  and {more} more\n");
    }
    let sources = shown.iter().filter_map(|location| location.source.as_ref());
    let bases = BTreeSet::from_iter(sources.map(|it| (it.basis, basis_sentence(it))));
    for (basis, sentence) in &bases {
        let style = if basis.is_exact() { screen.exact } else { screen.caution };
        let marked = if basis.is_exact() { "" } else { "lines marked ~ are " };
        text += &wrapped("  ", &format!("{marked}{sentence}"), style, screen);
    }
    text.extend(lost(matches).map(|sentence| wrapped("  ", &sentence, screen.caution, screen)));
    let general = shown.iter().flat_map(|it| &it.notes).filter(|note| !is_about_one_row(note));
    let failures = matches.notes.iter().filter(|note| is_failure(note));
    text + &notes(one_of_each_kind(general.chain(failures)), screen)
}

pub fn instructions(locator: &mut Locator, line: &str, screen: Screen) -> anyhow::Result<String> {
    let matches = find(locator, line)?;
    let all = Vec::from_iter(matches.found.iter().map(|found| &found.location));
    let count = plural(all.len(), "instruction");
    Ok(format!("{}: {count}\n\n{}", paint(screen.strong, line), rows(&all, &matches, screen)))
}

pub fn breakpoints(locator: &mut Locator, line: &str, screen: Screen) -> anyhow::Result<Reply> {
    let matches = find(locator, line)?;
    let chosen = block_starts(&matches.found)?;
    ensure!(
        chosen.len() <= MOST,
        "{line} would take {} breakpoints; choose the line that calls it, or give an address from \
         `pcmap {line}` to `break *ADDRESS`.",
        chosen.len()
    );
    let count = plural(chosen.len(), "breakpoint");
    let mut text =
        format!("{}: {count}\n\n{}", paint(screen.strong, line), rows(&chosen, &matches, screen));
    if chosen.iter().flat_map(|it| &it.source).any(|source| !source.basis.is_exact()) {
        let warning = "An approximate breakpoint may stop at another line, or miss this one.";
        text += &wrapped("  ", warning, screen.caution, screen);
    }
    let addresses = chosen.iter().filter_map(|location| Some(location.address?.0));
    Ok(Reply { text: text + "\n", next: Next::Receive(addresses.collect()) })
}
