//! Real cuda-gdb, on a dump.

use std::collections::BTreeMap;
use std::io::Read;
use std::path::Path;
use std::process::{Command, Stdio};

use crate::Toolkit;

/// A batch run that opens `dump` and runs `commands`.
pub fn cuda_gdb_command(toolkit: &Toolkit, dump: &Path, commands: &[&str]) -> Command {
    let mut gdb = toolkit.command("cuda-gdb");
    gdb.args(["-nx", "-batch", "-ex", &format!("target cudacore {}", dump.display())]);
    gdb.args(commands.iter().flat_map(|command| ["-ex", command])).stdin(Stdio::null());
    gdb
}

/// All that the run prints, errors included and in order. Panics if cuda-gdb refuses the dump.
pub fn cuda_gdb(toolkit: &Toolkit, dump: &Path, commands: &[&str]) -> String {
    let (mut reader, writer) = std::io::pipe().expect("a pipe");
    let mut gdb = cuda_gdb_command(toolkit, dump, commands);
    gdb.stdout(writer.try_clone().expect("a pipe")).stderr(writer);
    let mut child = gdb.spawn().expect("cuda-gdb starts");
    // It holds our copies of the pipe's writing end.
    drop(gdb);
    let mut bytes = Vec::new();
    reader.read_to_end(&mut bytes).expect("a readable pipe");
    let output = String::from_utf8_lossy(&bytes).into_owned();
    let status = child.wait().expect("cuda-gdb was started");
    let is_opened = output.contains("Opening GPU coredump") && !output.contains("Failed to read");
    assert!(
        status.code().is_some() && is_opened,
        "cuda-gdb {}: {status}\n{output}",
        toolkit.name()
    );
    output
}

/// Sums the rows of `info cuda threads`.
pub fn threads_by_pc(output: &str) -> BTreeMap<u64, u64> {
    let row = regex::Regex::new(r"\d\)\s+(\d+) 0x([0-9a-f]{16})").expect("a valid pattern");
    let mut counts = BTreeMap::new();
    for found in row.captures_iter(output) {
        let pc = u64::from_str_radix(&found[2], 16).expect("hex digits");
        *counts.entry(pc).or_default() += found[1].parse::<u64>().expect("digits");
    }
    counts
}
