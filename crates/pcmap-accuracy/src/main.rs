use clap::Parser;
use pcmap_accuracy::fit::{self, Kind};

/// Scores recovered lines on the corpus, and fits the aligner's weights.
#[derive(Debug, Parser)]
enum Command {
    /// Fit the weights on the tuning half, and write them into pcmap-core's sources
    Fit { kind: Kind },
    /// Cross-validate within the tuning half
    Validate {
        kind: Kind,
        #[arg(long, default_value_t = 3)]
        folds: usize,
        /// List every wrong answer
        #[arg(long)]
        errors: bool,
    },
}

fn main() {
    match Command::parse() {
        Command::Fit { kind } => fit::fit(kind),
        Command::Validate { kind, folds, errors } => fit::validate(kind, folds, errors),
    }
}
