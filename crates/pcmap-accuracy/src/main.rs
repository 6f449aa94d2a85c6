use std::path::PathBuf;
use std::process::ExitCode;

use clap::builder::PossibleValuesParser;
use clap::{Args, Parser, Subcommand};
use pcmap_accuracy::corpus::Half;
use pcmap_accuracy::fit::{self, Kind};
use pcmap_accuracy::table::{self, ROWS};

/// Selects the check with other kernels' twins, as if it were a row.
const ANOTHERS: &str = "anothers";
const EXAMPLES: &str = "Examples:
  tests/accuracy
  tests/accuracy --source my_kernels.cu --row toolkit --row ptx
  tests/accuracy validate ptx --errors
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
    /// Score the kernels of this .cu file, and not the reported half of the corpus
    #[arg(long)]
    source: Option<PathBuf>,
    /// Measure only these rows
    #[arg(long, value_parser = row_names())]
    row: Vec<String>,
}

#[derive(Debug, Subcommand)]
enum Command {
    /// Fit the aligner's weights on the tuning half, and write them into pcmap-core's sources
    Fit { kind: Kind },
    /// Cross-validate the aligner within the tuning half
    Validate {
        kind: Kind,
        /// How many of the three folds to score
        #[arg(long, default_value_t = 3)]
        folds: usize,
        /// List every wrong answer
        #[arg(long)]
        errors: bool,
    },
}

fn row_names() -> PossibleValuesParser {
    PossibleValuesParser::new(ROWS.iter().map(|row| row.name).chain([ANOTHERS]))
}

fn main() -> ExitCode {
    let arguments = Arguments::parse();
    match arguments.command {
        Some(Command::Fit { kind }) => fit::fit(kind),
        Some(Command::Validate { kind, folds, errors }) => fit::validate(kind, folds, errors),
        None => return print_table(arguments.table),
    }
    ExitCode::SUCCESS
}

fn print_table(Table { source, row: names }: Table) -> ExitCode {
    let path = source.unwrap_or_else(|| Half::Report.source());
    let Ok(source) = path.canonicalize() else {
        eprintln!("there is no file {}", path.display());
        return ExitCode::from(2);
    };
    let is_wanted = |name| names.is_empty() || names.iter().any(|wanted| wanted == name);
    let rows: Vec<_> = ROWS.iter().filter(|row| is_wanted(row.name)).collect();
    let is_sound = table::print(&rows, &table::targets(&source), is_wanted(ANOTHERS));
    if is_sound { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}
