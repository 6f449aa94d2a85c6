//! nvdisasm, for code that our decoder does not know. It decodes raw code at its start-up cost.

use std::collections::HashMap;
use std::io::Write;
use std::path::Path;
use std::process::Command;
use std::time::Duration;

use crate::io::toolkit::process;
use crate::{Arch, Error, ErrorKind, Offset, Result};
use pcmap_sass::bare_instruction;

/// Where a batch is placed, so that no backward branch goes below 0.
const BATCH_ADDRESS: u64 = 0x1000_0000;

/// A run of code. It starts and ends on a multiple of 32, so that control words stay in place.
#[derive(Clone, Debug, PartialEq, Eq, Hash, serde::Serialize)]
pub struct Window {
    pub arch: Arch,
    pub start: Offset,
    pub code: Vec<u8>,
}

impl Window {
    fn offsets(&self) -> impl Iterator<Item = u64> {
        self.arch.instruction_offsets(self.code.len() as u64).map(|offset| offset.0)
    }
}

/// For each window, one text for each instruction. All must be of one architecture.
pub fn disassemble(tool: &Path, windows: &[&Window], limit: Duration) -> Result<Vec<Vec<String>>> {
    let Some(first) = windows.first() else { return Ok(Vec::new()) };
    let missing = |address| {
        Error::new(
            ErrorKind::Tool,
            format!("{} printed no instruction at {address:#x}", tool.display()),
        )
    };
    if windows.len() == 1 {
        let mut listing = run(tool, first.arch, first.start.0, &first.code, limit)?;
        let addresses = first.offsets().map(|offset| first.start.0 + offset);
        return Ok(vec![
            addresses
                .map(|address| listing.remove(&address).ok_or_else(|| missing(address)))
                .collect::<Result<_>>()?,
        ]);
    }
    // One run serves all the windows, at false addresses. Each is there twice: a number that
    // differs between the two copies is an address, whatever the opcode, and is moved back.
    let once: Vec<u8> = windows.iter().flat_map(|window| window.code.iter().copied()).collect();
    let listing = run(tool, first.arch, BATCH_ADDRESS, &once.repeat(2), limit)?;
    let text_at = |address| listing.get(&address).ok_or_else(|| missing(address));
    let mut placed_at = BATCH_ADDRESS;
    let texts_of = |window: &&Window| {
        let start = placed_at;
        placed_at += window.code.len() as u64;
        let text = |offset| {
            let (first, second) =
                (text_at(start + offset)?, text_at(start + offset + once.len() as u64)?);
            Ok(move_addresses(first, second, start.wrapping_sub(window.start.0)))
        };
        window.offsets().map(text).collect()
    };
    windows.iter().map(texts_of).collect()
}

fn move_addresses(first: &str, second: &str, distance: u64) -> String {
    let pieces = first.split("0x").zip(second.split("0x")).map(|(piece, other)| {
        let (digits, rest) =
            piece.split_at(piece.bytes().take_while(u8::is_ascii_hexdigit).count());
        match u64::from_str_radix(digits, 16) {
            Ok(address) if piece != other => format!("{:x}{rest}", address.wrapping_sub(distance)),
            _ => piece.to_owned(),
        }
    });
    pieces.collect::<Vec<_>>().join("0x")
}

fn run(
    tool: &Path,
    arch: Arch,
    address: u64,
    code: &[u8],
    limit: Duration,
) -> Result<HashMap<u64, String>> {
    // A file with no name can't be left behind.
    let input = tempfile::tempfile().and_then(|mut file| file.write_all(code).map(|()| file));
    let input = input.map_err(|cause| Error::io("writing a temporary file", &cause))?;
    let suffix = if arch.suffix().is_some() { "a" } else { "" };
    let mut command = Command::new(tool);
    command.args([
        "-b",
        &format!("SM{}{suffix}", arch.number()),
        "--base-address",
        &format!("{address:#x}"),
        "/dev/stdin",
    ]);
    let size_factor = 1 + code.len() as u32 / (256 << 10);
    Ok(process::run(&mut command, Some(input), limit * size_factor)?
        .stdout
        .lines()
        .filter_map(parse_line)
        .collect())
}

/// `/*01f0*/   @P0 BRA 0x90 ;`, with braces around a dual issue on sm_5x and sm_6x.
fn parse_line(line: &str) -> Option<(u64, String)> {
    let (address, rest) = line.trim_start().strip_prefix("/*")?.split_once("*/")?;
    Some((u64::from_str_radix(address, 16).ok()?, bare_instruction(rest)))
}
