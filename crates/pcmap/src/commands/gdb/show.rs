//! The text of each gdb command.

use anstyle::Style;
use anyhow::{Context, bail};
use pcmap_core::internal::names::demangle;
use pcmap_logs::gdb_script::{Address, Facts};

use super::locator::{Located, Locator};
use crate::commands::map::USUAL_CONTEXT;
use crate::render::location::{self, brief, heading, notes, source_block};
use crate::render::{self, Palette, paint};

const TO_THE_GPU: &str = "`info cuda kernels` lists what runs, and `cuda kernel N` goes there";

fn first_address(facts: &Facts) -> anyhow::Result<&Address> {
    facts.addresses.first().context("gdb printed no address")
}

fn on_the_gpu(locator: &mut Locator, address: &Address, context: usize) -> anyhow::Result<Located> {
    let pc = address.pc;
    match (locator.locate(address, context)?, &address.symbol) {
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
    let Some(Located { location, .. }) = locator.locate(first_address(facts)?, 0)? else {
        return Ok(String::new());
    };
    Ok(format!("{}   {}\n", heading(&location, palette), paint(Style::new(), &brief(&location))))
}

pub fn backtrace(locator: &mut Locator, facts: &Facts, palette: Palette) -> anyhow::Result<String> {
    let (mut text, mut locations) = (String::new(), Vec::new());
    // Numbers stay gdb's. Its frames for inlined functions are in the chain of the one around them.
    for (number, address) in facts.addresses.iter().enumerate().filter(|(_, it)| !it.is_inlined) {
        let Some(Located { location, .. }) = locator.locate(address, 0)? else {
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
