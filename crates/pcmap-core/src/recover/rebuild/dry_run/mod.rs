//! Asks make or ninja for its commands. Neither may build, or write outside a temporary folder.

use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::FileTypeExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use landlock::{
    ABI, AccessFs, Ruleset, RulesetAttr, RulesetCreatedAttr, RulesetError, path_beneath_rules,
};
use serde::Deserialize;

use super::command::{Invocation, invalid, is_in};
use super::log;
use crate::io::cleanup::Scratch;
use crate::io::toolkit::process::{self, Output};
use crate::{Error, ErrorKind, Options, Result};

const SECONDS: u32 = 300;

/// What a build tool would run, and what it said meanwhile.
#[derive(Debug)]
pub(super) struct DryRun {
    pub commands: Vec<Invocation>,
    pub complaints: String,
}

pub(super) fn make(make: &Invocation, options: &Options) -> Result<DryRun> {
    let scratch = Scratch::for_shell()?;
    for (name, content) in [
        ("make.sh", include_bytes!("make.sh").as_slice()),
        ("guard.sh", include_bytes!("guard.sh").as_slice()),
        ("program", make.program.as_os_str().as_bytes()),
    ] {
        let path = scratch.path().join(name);
        std::fs::write(&path, content).map_err(|cause| Error::io(path.display(), &cause))?;
    }
    let mut command = Command::new("/bin/sh");
    // No shell has expanded a `-j$(nproc)`, and after `--` our own options would be targets.
    let is_unexpanded = |word: &str| word.trim_start_matches("-j").starts_with(['$', '`']);
    let is_jobs = |at: usize| {
        make.arguments[at].starts_with("-j") || at > 0 && make.arguments[at - 1] == "-j"
    };
    let arguments = make.arguments.iter().enumerate();
    let arguments = arguments
        .filter(|&(at, word)| word != "--" && !(is_jobs(at) && is_unexpanded(word)))
        .map(|(_, word)| word);
    command.arg(scratch.path().join("make.sh")).args(arguments);
    let Output { stdout, stderr } = run_read_only(command, make, scratch.path(), options)?;

    let (mut commands, mut folders) = (Vec::new(), Vec::new());
    for part in stdout.split("@pcmap ") {
        let (mark, script) = part.split_once('\n').unwrap_or((part, ""));
        match (mark, mark.strip_prefix("in "), folders.last_mut()) {
            (_, Some(folder), Some(current)) => *current = Path::new(folder),
            ("enter", ..) => folders.push(make.folder.as_path()),
            ("leave", ..) => folders.truncate(folders.len().saturating_sub(1)),
            _ => {}
        }
        commands.extend(folders.last().into_iter().flat_map(|it| log::of_script(script, it)));
    }
    Ok(DryRun { commands, complaints: stderr })
}

/// Unlike `ninja -n`, its tools neither regenerate `build.ninja` nor open its logs.
pub(super) fn ninja(ninja: &Invocation, options: &Options) -> Result<DryRun> {
    #[derive(Deserialize)]
    struct Edge {
        command: String,
    }
    let mut command = Command::new(&ninja.program);
    let (mut words, mut targets) = (ninja.arguments.iter(), Vec::new());
    while let Some(word) = words.next() {
        match word.get(..2).filter(|_| word.starts_with('-')) {
            None => targets.push(word),
            Some("-t") => return Err(invalid("give ninja the arguments of a build, without -t")),
            Some(option) => {
                let value = is_in("-C -f -j -k -l -d -w", word).then(|| words.next()).flatten();
                if is_in("-C -f", option) {
                    command.arg(word).args(value);
                }
            }
        }
    }
    match targets.is_empty() {
        true => command.args(["-t", "compdb", "-x"]),
        false => command.args(["-t", "commands"]).args(&targets),
    };
    let scratch = Scratch::new()?;
    let Output { stdout: mut script, stderr } =
        run_read_only(command, ninja, scratch.path(), options)?;
    if targets.is_empty() {
        let edges: Vec<Edge> = serde_json::from_str(&script).map_err(|cause| {
            Error::new(ErrorKind::Tool, format!("ninja gave no list of commands: {cause}"))
        })?;
        script = edges.into_iter().map(|edge| edge.command + "\n").collect();
    }
    Ok(DryRun { commands: log::of_script(&script, &folder_of(ninja)), complaints: stderr })
}

/// The folder that make or ninja works in, after its `-C`s.
pub(super) fn folder_of(tool: &Invocation) -> PathBuf {
    let (mut folder, mut words) = (tool.folder.clone(), tool.arguments.iter());
    while let Some(word) = words.next() {
        match word.strip_prefix("-C") {
            Some("") => folder.extend(words.next()),
            joined => folder.extend(joined),
        }
    }
    folder
}

fn run_read_only(
    mut command: Command,
    given: &Invocation,
    scratch: &Path,
    options: &Options,
) -> Result<Output> {
    let folder = &given.folder;
    folder.metadata().map_err(|cause| Error::io(folder.display(), &cause))?;
    command.current_dir(folder).envs(given.variables.iter().cloned()).env("TMPDIR", scratch);
    let limit = options.time_limit(SECONDS);
    // Landlock binds a thread and its children for good, so the run gets a thread of its own.
    let run = move || {
        forbid_writes(scratch).map_err(|cause| Error::new(ErrorKind::Io, cause))?;
        process::run(&mut command, None, limit)
    };
    let outcome = std::thread::scope(|scope| scope.spawn(run).join());
    let outcome = outcome.unwrap_or_else(|panic| std::panic::resume_unwind(panic));
    outcome.map_err(|error| error.within(format_args!("asking {} for its commands", given.name())))
}

/// A makefile's `$(shell)` must run, and may do anything. On a kernel without Landlock this does nothing.
fn forbid_writes(scratch: &Path) -> Result<(), RulesetError> {
    // Such as /dev/null, and the GPU's for a makefile that asks nvidia-smi.
    let devices = Path::new("/dev").read_dir().into_iter().flatten().flatten();
    let devices = devices.filter(|it| it.file_type().is_ok_and(|kind| kind.is_char_device()));
    let writes = AccessFs::from_write(ABI::V3);
    Ruleset::default()
        .handle_access(writes)?
        .create()?
        .add_rules(path_beneath_rules([scratch], writes))?
        .add_rules(path_beneath_rules(devices.map(|it| it.path()), writes))?
        .restrict_self()
        .map(drop)
}
