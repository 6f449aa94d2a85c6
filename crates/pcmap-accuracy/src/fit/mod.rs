//! Fits the aligner's networks on the tuning half, one round after another.

mod descent;
mod labels;
mod pairs;
mod validate;

use pcmap_core::internal::Function;
use pcmap_core::internal::align::LEAST_SIMILARITY;
use pcmap_core::internal::align::lines::Lines;
use pcmap_core::internal::align::matching::Matching;
use pcmap_core::internal::align::network::{LINE_ROUNDS, MATCH_ROUNDS, Model};
use pcmap_core::internal::align::task::Task;
use pcmap_testkit::repo;

pub use self::validate::validate;

use self::descent::Examples;
use self::labels::Labelled;
use self::pairs::BuildPair;

/// Pairs that are only just refused are kept, as examples of low confidence.
const LEAST_TRAINING_SIMILARITY: f32 = LEAST_SIMILARITY - 0.1;

/// What the aligner is given.
#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum Kind {
    Sass,
    Ptx,
}

/// Writes the weights into pcmap-core's sources.
pub fn fit(kind: Kind) {
    let model = train(&pairs::all(kind), |_| true);
    let name = if kind == Kind::Ptx { "ptx.bin" } else { "sass.bin" };
    let path = repo("crates/pcmap-core/src/recover/align/weights").join(name);
    std::fs::write(&path, model.to_bytes()).expect("the sources are writable");
    println!("wrote {}", path.display());
}

/// Learns from the kernels whose index passes `is_used`.
fn train(pairs: &[BuildPair], is_used: impl Fn(usize) -> bool) -> Model {
    let mut tasks: Vec<(&BuildPair, &Function, Task)> = Vec::new();
    for builds in pairs {
        let used = builds.kernels.iter().enumerate().filter(|(index, _)| is_used(*index));
        tasks.extend(used.map(|(index, kernel)| (builds, kernel, builds.task(index, index))));
    }
    let mut routines = Vec::new();
    for (builds, kernel, task) in &tasks {
        routines.extend(task.pairs.iter().map(|pair| Labelled::new(builds, kernel, task, pair)));
    }

    let mut model = Model::default();
    let mut matchings: Vec<(&Labelled, Matching)> =
        routines.iter().map(|routine| (routine, routine.first_matching())).collect();
    for _ in 0..MATCH_ROUNDS {
        let mut examples = Examples::default();
        matchings
            .iter()
            .for_each(|(routine, matching)| routine.add_match_examples(matching, &mut examples));
        let network = examples.fit();
        matchings.iter_mut().for_each(|(_, matching)| matching.refine(&network));
        model.matching.push(network);
    }

    let mut all_lines: Vec<(&Labelled, Lines)> = (matchings.iter())
        .map(|(routine, matching)| (*routine, Lines::new(matching, &routine.pair.origins)))
        .filter(|(_, lines)| lines.similarity >= LEAST_TRAINING_SIMILARITY)
        .collect();
    for _ in 0..LINE_ROUNDS {
        let mut examples = Examples::default();
        all_lines
            .iter()
            .for_each(|(routine, lines)| routine.add_line_examples(lines, &mut examples));
        let network = examples.fit();
        all_lines.iter_mut().for_each(|(_, lines)| lines.refine(&network));
        model.lines.push(network);
    }
    model
}
