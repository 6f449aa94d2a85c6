//! Picks the command from the command line. Each has a module.

mod annotate;
mod cache;
mod capture;
mod daemon;
mod disasm;
mod doctor;
mod extras;
mod gdb;
mod hang;
mod list;
mod map;

use std::ffi::OsString;
use std::process::ExitCode;

use clap::{CommandFactory, Parser, Subcommand};

const EXAMPLES: &str = "\
`map` is the default command.

Examples:
  pcmap ./solver 0x1f0              where is this offset?
  pcmap ./solver '<relax+496>'      the same, as cuda-gdb prints it
  pcmap list ./solver               its images and kernels

Exit status: 0 answered, 1 a query matched nothing, 2 an error.";

/// Maps a GPU program counter to its SASS offset, PTX line and source line
#[derive(Debug, Parser)]
#[command(name = "pcmap", version, after_help = EXAMPLES, max_term_width = 100)]
#[command(override_usage = "pcmap [OPTIONS] <BINARY> [PC]...\n       pcmap <COMMAND> ...")]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Debug, Subcommand)]
enum Command {
    /// Say where a PC is: offset, instruction, PTX line and source line
    Map(map::Args),
    /// List a binary's images and functions, and what line information they have
    List(list::Args),
    /// Print source, PTX and SASS side by side
    Disasm(disasm::Args),
    /// Copy a log from stdin to stdout, with a location under each GPU PC in it
    Annotate(annotate::Args),
    /// Say who is stuck where in a hung job, and the likely cause
    Hang(hang::Args),
    /// Take a GPU core dump of a running process
    Capture(capture::Args),
    /// Run a job so that a fault, a hang, a timeout or SIGTERM gives a report
    Run(capture::run::Args),
    /// Print the cuda-gdb commands, for `source` or ~/.cuda-gdbinit
    GdbScript(gdb::ScriptArgs),
    /// The other end of the cuda-gdb commands
    #[command(hide = true)]
    FromGdb(gdb::Args),
    /// Run the daemon that keeps binaries warm. Clients start it on demand
    Serve(daemon::ServeArgs),
    /// Say whether the daemon runs, and what it holds
    Status(daemon::StatusArgs),
    /// Stop the daemon
    Stop(daemon::StopArgs),
    /// Say what is set up and what is missing, and whether a process can be captured
    Doctor(doctor::Args),
    /// Show or clear the cache
    Cache(cache::Args),
    /// Print a shell's completion script
    Completions(extras::CompletionsArgs),
    /// Write the man pages
    Manual(extras::ManualArgs),
}

pub fn run(words: Vec<OsString>) -> anyhow::Result<ExitCode> {
    Ok(match Cli::parse_from(with_command_first(words)).command {
        Command::Map(args) => map::run(&args)?.into(),
        Command::List(args) => list::run(&args)?.into(),
        Command::Disasm(args) => disasm::run(&args)?.into(),
        Command::Annotate(args) => annotate::run(&args)?.into(),
        Command::Hang(args) => hang::run(&args)?.into(),
        Command::Capture(args) => capture::run(&args)?.into(),
        Command::Run(args) => capture::run::run(&args)?,
        Command::GdbScript(_) => gdb::print_script()?.into(),
        Command::FromGdb(args) => gdb::run(&args)?,
        Command::Serve(args) => daemon::serve(&args)?.into(),
        Command::Status(args) => daemon::status(&args)?.into(),
        Command::Stop(args) => daemon::stop(&args)?.into(),
        Command::Doctor(args) => doctor::run(&args)?.into(),
        Command::Cache(args) => cache::run(&args)?.into(),
        Command::Completions(args) => extras::completions(&args)?.into(),
        Command::Manual(args) => extras::manual(&args)?.into(),
    })
}

/// Lets `map` be left out, and flags stand before the command's name.
fn with_command_first(mut words: Vec<OsString>) -> Vec<OsString> {
    let cli = Cli::command();
    let takes_value = |flag: &str| {
        let mut flags = cli.get_subcommands().flat_map(clap::Command::get_arguments);
        flags.any(|known| {
            let is_this =
                known.get_long().is_some_and(|long| flag.strip_prefix("--") == Some(long))
                    || known.get_short().is_some_and(|short| flag == format!("-{short}"));
            is_this && known.get_action().takes_values()
        })
    };
    let mut at = 1;
    while let Some(flag) = words
        .get(at)
        .and_then(|word| word.to_str())
        .filter(|word| word.starts_with('-') && *word != "--")
    {
        at += 1 + usize::from(takes_value(flag));
    }
    let is_about_pcmap =
        |word: &OsString| ["-h", "--help", "-V", "--version"].iter().any(|flag| word == flag);
    match words.get(at) {
        Some(word) if word == "help" || cli.find_subcommand(word).is_some() => {
            words[1..=at].rotate_right(1)
        }
        _ if words.get(1).is_none_or(is_about_pcmap) => {}
        _ => words.insert(1, "map".into()),
    }
    words
}

/// The command that `word` is one typo away from.
fn command_like(word: &str) -> Option<String> {
    let cli = Cli::command();
    let shown = cli.get_subcommands().filter(|command| !command.is_hide_set());
    let is_near = |name: &&str| strsim::damerau_levenshtein(word, name) == 1;
    shown.map(clap::Command::get_name).find(is_near).map(str::to_owned)
}
