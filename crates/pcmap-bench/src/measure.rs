//! The wall time and peak memory of one run of a program.

use std::fs::{self, File};
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use tempfile::NamedTempFile;

#[derive(Clone, Copy, Debug)]
pub struct Cost {
    pub seconds: f64,
    /// The largest resident set of the program or of any one of its children.
    pub mebibytes: f64,
}

/// Runs a command that must succeed, and returns what it printed too.
pub fn measure(command: &Command, stdin: Option<&Path>) -> Result<(Cost, String)> {
    let stdout = NamedTempFile::new()?;
    let cost = measure_into(command, stdin, stdout.reopen()?.into())?;
    Ok((cost, String::from_utf8_lossy(&fs::read(stdout)?).into_owned()))
}

/// Takes the program, arguments, folder and variables of `command`.
pub fn measure_into(command: &Command, stdin: Option<&Path>, stdout: Stdio) -> Result<Cost> {
    // A child starts with its parent's peak on record, so GNU time, which is tiny, is the parent.
    let peak = NamedTempFile::new()?;
    let mut timed = Command::new("time");
    timed.args(["-f", "%M", "-o"]).arg(peak.path());
    timed.arg(command.get_program()).args(command.get_args());
    for (name, value) in command.get_envs() {
        match value {
            Some(value) => timed.env(name, value),
            None => timed.env_remove(name),
        };
    }
    timed.current_dir(command.get_current_dir().unwrap_or(Path::new(".")));
    timed.stdin(stdin.map(File::open).transpose()?.map_or_else(Stdio::null, Stdio::from));

    let start = Instant::now();
    let output = timed.stdout(stdout).output().context("the benchmark needs GNU time")?;
    let seconds = start.elapsed().as_secs_f64();
    let said = String::from_utf8_lossy(&output.stderr);
    ensure!(output.status.success(), "{command:?} failed: {said}");
    let kibibytes: f64 = fs::read_to_string(peak)?.trim().parse()?;
    Ok(Cost { seconds, mebibytes: kibibytes / 1024.0 })
}
