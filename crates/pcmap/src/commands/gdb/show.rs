//! The text of the gdb commands that show where an address is.

use anstyle::Style;
use anyhow::{Context, anyhow, bail};
use pcmap_core::internal::names::{demangle, plain_name};
use pcmap_core::internal::{NoteCode, SassExt};
use pcmap_core::{Location, Note};
use pcmap_logs::gdb_script::{Address, Facts, Fault};
use pcmap_server::gdb::{LocateError, Located, Locator, Mismatch, NotOnDisk};

use super::excerpt::excerpt;
use crate::commands::map::USUAL_CONTEXT;
use crate::render::frames::source_block;
use crate::render::location::{self, brief, heading, notes};
use crate::render::prose::{self, wrapped};
use crate::render::{self, Screen, printable};

/// Instructions on each side in `pcmap-list`.
const USUAL_LISTING: usize = 8;
/// As wide as a frame's number.
const FRAME_INDENT: &str = "    ";

pub const TO_THE_GPU: &str = "`info cuda kernels` lists what runs, and `cuda kernel N` goes there";

pub fn first_address(facts: &Facts) -> anyhow::Result<&Address> {
    facts.addresses.first().context("gdb printed no address")
}

#[derive(Debug, thiserror::Error)]
#[error("more facts are needed")]
pub struct NeedsMoreFacts;

/// `None` for an address outside GPU code.
pub fn locate(
    locator: &mut Locator,
    address: &Address,
    context: usize,
) -> anyhow::Result<Option<Located>> {
    let located = locator.locate(address, context).map_err(|error| explain(error, address))?;
    Ok(located.map(|located| with_origin(located, address)))
}

fn with_origin(mut located: Located, address: &Address) -> Located {
    if let Some(file) = &located.from_disk {
        let text = format!(
            "The debugger's copy of this code is gone, so this is from {file}, whose {} instructions \
             of {} are the debugger's.",
            address.code.len(),
            plain_name(symbol_of(address))
        );
        located.location.notes.push(render::Kind::FromDisk.note(text));
    }
    located
}

fn symbol_of(address: &Address) -> &str {
    address.symbol.as_ref().map_or("", |symbol| &symbol.name)
}

fn explain(error: LocateError, address: &Address) -> anyhow::Error {
    let symbol = symbol_of(address);
    let name = plain_name(symbol);
    match error {
        LocateError::NeedsMoreFacts => NeedsMoreFacts.into(),
        LocateError::NoInstructions => anyhow!(
            "the debugger's copy of {name} is gone and it shows no instructions, so no file on disk \
             can be checked; open the program or dump again."
        ),
        LocateError::NotOnDisk(search) => not_on_disk(*search, &name),
        LocateError::Ambiguous(file) => {
            anyhow!("{} has several functions named {symbol}", file.display())
        }
        LocateError::NoMatch(Some(reason)) => anyhow!("{}: {}", address.pc, reason.text),
        LocateError::NoMatch(None) => anyhow!("{}: it has no instruction there", address.pc),
        LocateError::Daemon(failure) => failure.into(),
    }
}

fn not_on_disk(NotOnDisk { rejected, unreadable }: NotOnDisk, name: &str) -> anyhow::Error {
    let unread = unreadable.map(|error| format!(" (not searched: {error})")).unwrap_or_default();
    let Some((file, arch, mismatch)) = rejected else {
        return anyhow!(
            "the debugger's copy of {name} is gone, and no file that it loaded has it; give `pcmap-with` the binary or dump{unread}"
        );
    };
    let why = match mismatch {
        Mismatch::Unreadable(error) => error.to_string(),
        Mismatch::Missing => "is missing".to_owned(),
        Mismatch::DiffersAt(offset) => format!("differs from the running code at {offset}"),
    };
    anyhow!(
        "{name} in {file} ({arch}) {why}: it is a stale build or another architecture; give `pcmap-with` the build that runs{unread}"
    )
}

fn on_the_gpu(locator: &mut Locator, address: &Address, context: usize) -> anyhow::Result<Located> {
    let pc = address.pc;
    match (locate(locator, address, context)?, &address.symbol) {
        (Some(located), _) => Ok(located),
        (None, Some(symbol)) => {
            bail!("{pc} is in `{}`, which is not GPU code; {TO_THE_GPU}.", demangle(&symbol.name))
        }
        (None, None) => bail!("{pc} is in no GPU code that the debugger knows; {TO_THE_GPU}."),
    }
}

/// The instruction at the address, or the one at `offset` in the same function.
fn chosen(
    locator: &mut Locator,
    address: &Address,
    offset: Option<&str>,
    context: usize,
) -> anyhow::Result<Located> {
    let located = on_the_gpu(locator, address, context)?;
    let Some(offset) = offset else { return Ok(located) };
    match locator.at_offset(located, offset, context) {
        Ok(located) => Ok(with_origin(located, address)),
        Err(LocateError::NoMatch(Some(reason))) => bail!("{}", reason.text),
        Err(error) => Err(explain(error, address)),
    }
}

/// The warp's fault, unless its error PC is in no code that the debugger knows.
fn faulted<'a>(
    locator: &mut Locator,
    facts: &'a Facts,
    context: usize,
) -> anyhow::Result<Option<(&'a Fault, Location)>> {
    let Some(fault) = &facts.fault else { return Ok(None) };
    Ok(locate(locator, &fault.address, context)?.map(|located| (fault, located.location)))
}

fn fault_heading(fault: &Fault, screen: Screen) -> String {
    let text = match &fault.exception {
        Some(name) => format!("Fault: {name}, at `$errorpc`:"),
        None => "This warp has an error PC, `$errorpc`:".to_owned(),
    };
    wrapped("", &text, screen.strong, screen)
}

/// The selected frame, or its fault.
pub fn location(locator: &mut Locator, facts: &Facts, screen: Screen) -> anyhow::Result<String> {
    Ok(location_and_notes(locator, facts, screen)?.0)
}

pub fn location_and_notes(
    locator: &mut Locator,
    facts: &Facts,
    screen: Screen,
) -> anyhow::Result<(String, Vec<Note>)> {
    let address = first_address(facts)?;
    if let Some((fault, found)) = faulted(locator, facts, USUAL_CONTEXT)? {
        let mut text = fault_heading(fault, screen) + &location::location(&found, screen);
        if address.pc != fault.address.pc {
            let own = locate(locator, address, 0)?.map(|it| it.location);
            let line = own
                .filter(|own| own.source.is_some())
                .map(|own| format!(", {}", brief(&own, screen)));
            let sentence = format!(
                "This thread has stopped at {}{}, which `pcmap $pc` shows.",
                address.pc,
                line.unwrap_or_default()
            );
            text += &format!("\n{}", wrapped("  ", &sentence, Style::new(), screen));
        }
        return Ok((text, found.notes));
    }
    let found = on_the_gpu(locator, address, USUAL_CONTEXT)?.location;
    let mut text = location::location(&found, screen);
    if address.is_return {
        text += &format!("\n  This is the frame's call, which returns to {}.\n", address.pc);
    }
    Ok((text, found.notes))
}

pub fn offset(
    locator: &mut Locator,
    facts: &Facts,
    offset: &str,
    screen: Screen,
) -> anyhow::Result<String> {
    let located = chosen(locator, first_address(facts)?, Some(offset), USUAL_CONTEXT)?;
    Ok(location::location(&located.location, screen))
}

pub fn listing(
    locator: &mut Locator,
    facts: &Facts,
    (offset, count): (Option<&str>, Option<usize>),
    screen: Screen,
) -> anyhow::Result<String> {
    let located = chosen(locator, first_address(facts)?, offset, count.unwrap_or(USUAL_LISTING))?;
    let rows = locator.neighbours(&located)?;
    let listing = render::disassembly(&rows.into(), Some(located.location.offset), screen);
    let source = located.location.source.as_ref();
    Ok(listing + &source.and_then(|source| excerpt(source, screen)).unwrap_or_default())
}

/// One line where that fits, or nothing on the host.
pub fn stop(locator: &mut Locator, facts: &Facts, screen: Screen) -> anyhow::Result<String> {
    let (lead, location) = match faulted(locator, facts, 0)? {
        Some((fault, location)) => (fault_heading(fault, screen), location),
        None => match locate(locator, first_address(facts)?, 0)? {
            Some(located) => (String::new(), located.location),
            None => return Ok(String::new()),
        },
    };
    let text = heading(&location, &brief(&location, screen.after(2).at_most(100)), screen);
    let joined = format!("{} {text}", lead.trim_end());
    let is_one_line = !lead.is_empty() && textwrap::core::display_width(&joined) <= screen.room();
    Ok(if is_one_line { joined } else { lead + &text })
}

/// The inline chain, for under a frame's heading.
fn frame_lines(location: &Location, screen: Screen) -> String {
    match &location.source {
        Some(source) => source_block(source, screen),
        None => format!("  {}\n", brief(location, screen)),
    }
}

pub fn backtrace(locator: &mut Locator, facts: &Facts, screen: Screen) -> anyhow::Result<String> {
    let (mut text, mut locations) = (String::new(), Vec::new());
    let inner = screen.after(FRAME_INDENT.len());
    // It is no frame: the warp may have left that function since.
    if let Some((fault, location)) = faulted(locator, facts, 0)? {
        let instruction = format!("  {}\n", printable(&location.sass.shown()));
        let lines = heading(&location, "", inner) + &instruction + &frame_lines(&location, inner);
        text += &(fault_heading(fault, screen) + &textwrap::indent(&lines, FRAME_INDENT) + "\n");
        locations.push(location);
    }
    // Numbers stay gdb's. Its frames for inlined functions are in the chain of the one around them.
    for (number, address) in facts.addresses.iter().enumerate().filter(|(_, it)| !it.is_inlined) {
        let lines = if let Some(Located { location, .. }) = locate(locator, address, 0)? {
            let lines = heading(&location, "", inner) + &frame_lines(&location, inner);
            locations.push(location);
            lines
        } else {
            let name = address.symbol.as_ref().map_or("??".to_owned(), |it| demangle(&it.name));
            let rest = format!("not GPU code   at {}", address.pc);
            let name = location::name_before(&name, &[&rest], inner);
            prose::heading("", &[(screen.faint, &name), (screen.faint, &rest)], inner)
        };
        text += &format!("#{number:<2} {}", textwrap::indent(&lines, FRAME_INDENT).trim_start());
    }
    if locations.is_empty() {
        bail!("this thread has no frame on the GPU; {TO_THE_GPU}.");
    }
    let notes = notes(locations.iter().flat_map(|location| &location.notes), screen);
    Ok(if notes.is_empty() { text } else { format!("{text}\n{notes}") })
}
