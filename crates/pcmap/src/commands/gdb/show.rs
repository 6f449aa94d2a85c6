//! The text of each gdb command.

use anstyle::Style;
use anyhow::{Context, anyhow, bail};
use pcmap_core::internal::NoteCode;
use pcmap_core::internal::names::{demangle, plain_name};
use pcmap_logs::gdb_script::{Address, Facts};
use pcmap_server::gdb::{LocateError, Located, Locator, Mismatch, NotOnDisk};

use crate::commands::map::USUAL_CONTEXT;
use crate::render::location::{self, brief, heading, notes, source_block};
use crate::render::{self, Palette, paint};

const TO_THE_GPU: &str = "`info cuda kernels` lists what runs, and `cuda kernel N` goes there";

fn first_address(facts: &Facts) -> anyhow::Result<&Address> {
    facts.addresses.first().context("gdb printed no address")
}

#[derive(Debug, thiserror::Error)]
#[error("more facts are needed")]
pub struct NeedsMoreFacts;

/// `None` for an address outside GPU code.
fn locate(
    locator: &mut Locator,
    address: &Address,
    context: usize,
) -> anyhow::Result<Option<Located>> {
    let symbol = address.symbol.as_ref().map_or("", |symbol| &symbol.name);
    let mut located =
        locator.locate(address, context).map_err(|error| explain(error, address, symbol))?;
    if let Some(Located { location, from_disk: Some(file), .. }) = &mut located {
        let text = format!(
            "The debugger's copy of this code is gone, so this is from {file}, whose {} instructions \
             of {} are the debugger's.",
            address.code.len(),
            plain_name(symbol)
        );
        location.notes.push(render::Kind::FromDisk.note(text));
    }
    Ok(located)
}

fn explain(error: LocateError, address: &Address, symbol: &str) -> anyhow::Error {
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
            bail!("{pc} is in {}, which is not GPU code; {TO_THE_GPU}.", demangle(&symbol.name))
        }
        (None, None) => bail!("{pc} is in no GPU code that the debugger knows; {TO_THE_GPU}."),
    }
}

pub fn location(locator: &mut Locator, facts: &Facts, palette: Palette) -> anyhow::Result<String> {
    let address = first_address(facts)?;
    let found = on_the_gpu(locator, address, USUAL_CONTEXT)?.location;
    let mut text = location::location(&found, palette);
    if address.is_return {
        text += &format!("\n  This is the frame's call, which returns to {}.\n", address.pc);
    }
    Ok(text)
}

pub fn listing(
    locator: &mut Locator,
    facts: &Facts,
    count: usize,
    palette: Palette,
) -> anyhow::Result<String> {
    let located = on_the_gpu(locator, first_address(facts)?, count)?;
    let rows = locator.neighbours(&located)?;
    Ok(render::disassembly(&rows.into(), Some(located.location.offset), palette))
}

/// One line, or nothing on the host.
pub fn stop(locator: &mut Locator, facts: &Facts, palette: Palette) -> anyhow::Result<String> {
    let Some(Located { location, .. }) = locate(locator, first_address(facts)?, 0)? else {
        return Ok(String::new());
    };
    Ok(format!("{}   {}\n", heading(&location, palette), paint(Style::new(), &brief(&location))))
}

pub fn backtrace(locator: &mut Locator, facts: &Facts, palette: Palette) -> anyhow::Result<String> {
    let (mut text, mut locations) = (String::new(), Vec::new());
    // Numbers stay gdb's. Its frames for inlined functions are in the chain of the one around them.
    for (number, address) in facts.addresses.iter().enumerate().filter(|(_, it)| !it.is_inlined) {
        let Some(Located { location, .. }) = locate(locator, address, 0)? else {
            let name = address.symbol.as_ref().map_or("??".to_owned(), |it| demangle(&it.name));
            let line = format!("{name}   not GPU code   at {}", address.pc);
            text += &format!("#{number:<2} {}\n", paint(palette.faint, &line));
            continue;
        };
        text += &format!("#{number:<2} {}\n", heading(&location, palette));
        let lines = match &location.source {
            Some(source) => source_block(source, palette),
            None => format!("  {}\n", paint(Style::new(), &brief(&location))),
        };
        text.extend(lines.lines().map(|line| format!("    {line}\n")));
        locations.push(location);
    }
    if locations.is_empty() {
        bail!("this thread has no frame on the GPU; {TO_THE_GPU}.");
    }
    let notes = notes(locations.iter().flat_map(|location| &location.notes), palette);
    Ok(if notes.is_empty() { text } else { format!("{text}\n{notes}") })
}
