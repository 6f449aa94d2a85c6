//! `pcmap completions` and `pcmap manual`: what an install puts beside the program.

use std::io::Write;
use std::path::PathBuf;

use anyhow::Context;
use clap::CommandFactory;

use super::Cli;
use crate::output::Status;

#[derive(Debug, clap::Args)]
#[command(after_help = "Examples:
  source <(pcmap completions bash)
  source <(pcmap completions zsh)")]
pub struct CompletionsArgs {
    /// The shell to complete for
    shell: clap_complete::Shell,
}

#[derive(Debug, clap::Args)]
#[command(after_help = "Examples:
  pcmap manual ~/.local/share/man/man1 && man pcmap")]
pub struct ManualArgs {
    /// Where to write pcmap.1, and a page for each command
    folder: PathBuf,
}

pub fn completions(args: &CompletionsArgs) -> anyhow::Result<Status> {
    // The generator panics if a write fails, as into a closed pipe.
    let mut script = Vec::new();
    clap_complete::generate(args.shell, &mut Cli::command(), "pcmap", &mut script);
    std::io::stdout().write_all(&script)?;
    Ok(Status::Answered)
}

pub fn manual(args: &ManualArgs) -> anyhow::Result<Status> {
    std::fs::create_dir_all(&args.folder)
        .and_then(|()| clap_mangen::generate_to(Cli::command(), &args.folder))
        .with_context(|| args.folder.display().to_string())?;
    Ok(Status::Answered)
}
