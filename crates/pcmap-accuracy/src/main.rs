use std::path::PathBuf;
use std::process::ExitCode;

use clap::builder::PossibleValuesParser;
use clap::{Args, Parser, Subcommand};
use pcmap_accuracy::corpus::Part;
use pcmap_accuracy::fit::{self, Kind};
use pcmap_accuracy::table::{self, Request};

const EXAMPLES: &str = "Examples:
  tests/accuracy
  tests/accuracy --source my_kernels.cu --row toolkit --row ptx
  tests/accuracy --part check --row ptx --errors
  tests/accuracy fit ptx";

/// Prints how often pcmap recovers the right line. It fails if an exact answer is wrong, or if
/// another kernel's twin gives a confident one.
#[derive(Debug, Parser)]
#[command(name = "tests/accuracy", after_help = EXAMPLES, args_conflicts_with_subcommands = true)]
struct Arguments {
    #[command(flatten)]
    table: Table,
    #[command(subcommand)]
    command: Option<Command>,
}

#[derive(Debug, Args)]
struct Table {
    /// The part of the corpus to score
    #[arg(long, default_value = "report")]
    part: Part,
    /// Score the kernels of this .cu file, and not the corpus
    #[arg(long, conflicts_with = "part")]
    source: Option<PathBuf>,
    /// Measure only these rows
    #[arg(long, value_parser = PossibleValuesParser::new(table::row_names()))]
    row: Vec<String>,
    /// Measure only these libraries
    #[arg(long, conflicts_with = "source")]
    library: Vec<String>,
    /// List every wrong answer
    #[arg(long)]
    errors: bool,
}

#[derive(Debug, Subcommand)]
enum Command {
    /// Fit the aligner's weights, and write them into pcmap-core's sources
    Fit {
        kind: Kind,
        /// Fit only the gate, which judges whether a reference is of the same source
        #[arg(long)]
        gate: bool,
    },
}

fn main() -> ExitCode {
    let Arguments { table, command } = Arguments::parse();
    if let Some(Command::Fit { kind, gate }) = command {
        fit::fit(kind, gate);
        return ExitCode::SUCCESS;
    }
    let request = Request { rows: table.row, libraries: table.library, lists_errors: table.errors };
    let is_sound = match table.source.map(|path| path.canonicalize().map_err(|_| path)) {
        Some(Err(path)) => {
            eprintln!("there is no file {}", path.display());
            return ExitCode::from(2);
        }
        Some(Ok(source)) => request.print_file(&source),
        None => request.print_corpus(table.part),
    };
    if is_sound { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}
