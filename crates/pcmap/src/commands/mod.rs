//! One module for each command.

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

use std::process::ExitCode;

use clap::Subcommand;

#[derive(Debug, Subcommand)]
pub enum Command {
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

pub fn run(command: Command) -> anyhow::Result<ExitCode> {
    Ok(match command {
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
