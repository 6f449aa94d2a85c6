//! One module for each command.

mod cache;
mod disasm;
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
    /// Say who is stuck where in a hung job, and the likely cause
    Hang(hang::Args),
    /// Show or clear the cache
    Cache(cache::Args),
}

pub fn run(command: Command) -> anyhow::Result<ExitCode> {
    Ok(match command {
        Command::Map(args) => map::run(&args)?.into(),
        Command::List(args) => list::run(&args)?.into(),
        Command::Disasm(args) => disasm::run(&args)?.into(),
        Command::Hang(args) => hang::run(&args)?.into(),
        Command::Cache(args) => cache::run(&args)?.into(),
    })
}
