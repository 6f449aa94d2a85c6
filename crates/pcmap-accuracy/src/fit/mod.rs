//! Fits the aligner's networks on the tuning half, one round after another.

mod answers;
mod descent;
mod lessons;
mod validate;

use pcmap_core::internal::Function;
use pcmap_core::internal::align::LEAST_SIMILARITY;
use pcmap_core::internal::align::lines::Lines;
use pcmap_core::internal::align::matching::Matching;
use pcmap_core::internal::align::network::{LINE_ROUNDS, MATCH_ROUNDS, Model};
use pcmap_core::internal::align::task::Task;
use pcmap_testkit::repo;

pub use self::validate::validate;

use self::answers::Case;
use self::descent::Examples;
use self::lessons::Lesson;

/// Pairs that are only just refused are kept, to learn doubt from.
const LEAST_TAUGHT_SIMILARITY: f32 = LEAST_SIMILARITY - 0.1;

/// What the aligner is given.
#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum Kind {
    Sass,
    Ptx,
}

/// Writes the weights into pcmap-core's sources.
pub fn fit(kind: Kind) {
    let model = train(&lessons::all(kind), |_| true);
    let name = if kind == Kind::Ptx { "ptx.bin" } else { "sass.bin" };
    let path = repo("crates/pcmap-core/src/recover/align/weights").join(name);
    std::fs::write(&path, model.to_bytes()).expect("the sources are writable");
    println!("wrote {}", path.display());
}

/// Learns from the kernels whose index passes `is_used`.
fn train(lessons: &[Lesson], is_used: impl Fn(usize) -> bool) -> Model {
    let mut tasks: Vec<(&Lesson, &Function, Task)> = Vec::new();
    for lesson in lessons {
        let used = lesson.kernels.iter().enumerate().filter(|(index, _)| is_used(*index));
        tasks.extend(used.map(|(index, kernel)| (lesson, kernel, lesson.task(index, index))));
    }
    let mut cases = Vec::new();
    for (lesson, kernel, task) in &tasks {
        cases.extend(task.pairs.iter().map(|pair| Case::new(lesson, kernel, task, pair)));
    }

    let mut model = Model::default();
    let mut matchings: Vec<(&Case, Matching)> =
        cases.iter().map(|case| (case, case.first_matching())).collect();
    for _ in 0..MATCH_ROUNDS {
        let mut examples = Examples::default();
        matchings.iter().for_each(|(case, matching)| case.ask_matches(matching, &mut examples));
        let network = examples.fit();
        matchings.iter_mut().for_each(|(_, matching)| matching.refine(&network));
        model.matching.push(network);
    }

    let mut all_lines: Vec<(&Case, Lines)> = (matchings.iter())
        .map(|(case, matching)| (*case, Lines::new(matching, &case.pair.origins)))
        .filter(|(_, lines)| lines.similarity >= LEAST_TAUGHT_SIMILARITY)
        .collect();
    for _ in 0..LINE_ROUNDS {
        let mut examples = Examples::default();
        all_lines.iter().for_each(|(case, lines)| case.ask_lines(lines, &mut examples));
        let network = examples.fit();
        all_lines.iter_mut().for_each(|(_, lines)| lines.refine(&network));
        model.lines.push(network);
    }
    model
}
