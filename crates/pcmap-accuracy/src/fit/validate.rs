//! Cross-validation within the tuning half: the only figures to steer the aligner by.

use std::collections::BTreeMap;

use pcmap_core::Offset;
use pcmap_core::internal::align::{self, Aligned, Refusal};
use pcmap_core::internal::{Function, names};

use super::{Kind, pairs, train};
use crate::score::{self, Answer, Tally};

/// Kernels are dealt into this many folds.
const FOLDS: usize = 3;

/// Scores each of the first `folds` folds with weights fitted on the others.
pub fn validate(kind: Kind, folds: usize, lists_errors: bool) {
    let pairs = pairs::all(kind);
    let mut tallies: BTreeMap<&str, Tally> = BTreeMap::new();
    let mut similarities: BTreeMap<&str, Vec<f32>> = BTreeMap::new();
    for fold in 0..folds.min(FOLDS) {
        let model = train(&pairs, |kernel| kernel % FOLDS != fold);
        for (number, builds) in pairs.iter().enumerate() {
            let count = builds.kernels.len();
            for (index, kernel) in builds.kernels.iter().enumerate().skip(fold).step_by(FOLDS) {
                let mut score = |group, theirs| {
                    let aligned = align::solve(&builds.task(index, theirs), &model);
                    let similarity = similarity(&aligned);
                    similarities.entry(group).or_default().push(similarity);
                    let table = aligned.ok().and_then(|aligned| aligned.source);
                    let truth = |offset| score::Truth::in_table(kernel, offset);
                    let answer = |offset| Answer::in_table(table.as_ref(), offset);
                    tallies.entry(group).or_default().add_kernel(kernel, truth, answer);
                    (similarity, table)
                };
                let (_, own) = score(builds.group, index);
                // The gate is set by the rare worst pair, so every ordered pair is tried, dealt out
                // among the pairs.
                for shift in (1..count).skip(number).step_by(pairs.len()) {
                    let other = (index + shift) % count;
                    let (similarity, table) = score("another's", other);
                    if table.is_some() {
                        let [ours, theirs] =
                            [index, other].map(|at| names::plain_name(&builds.kernels[at].name));
                        println!("not refused\t{similarity:.3}\t{ours}\t{theirs}");
                    }
                }
                if lists_errors {
                    let label = format!("{} {number} {}", builds.group, kernel.arch());
                    list_errors(&label, kernel, |offset| Answer::in_table(own.as_ref(), offset));
                }
            }
        }
    }
    for (group, mut values) in similarities {
        let tally @ Tally { right, top_three, waits, refused, .. } = &tallies[group];
        println!("{group}: right {right}, top three {top_three}, waits {waits}, refused {refused}");
        let (share, sure) = (tally.confident_share(), tally.confident_right());
        println!("  confident {share}, of which right {sure}");
        let bands = tally.bands.map(|band| format!("{} {}", band.claimed(), band.right));
        println!("  claimed and right, by band: {}", bands.join(", "));
        values.sort_by(f32::total_cmp);
        let spread = [0, 2, 10, 50, 90, 98, 100].map(|at| values[(values.len() - 1) * at / 100]);
        println!("  similarity at percentiles 0, 2, 10, 50, 90, 98, 100: {spread:.2?}");
    }
}

fn similarity(outcome: &Result<Aligned, Refusal>) -> f32 {
    match outcome {
        Ok(Aligned { similarity, .. }) | Err(Refusal::TooDifferent { similarity, .. }) => {
            *similarity
        }
        Err(_) => 0.0,
    }
}

fn list_errors(label: &str, kernel: &Function, answer: impl Fn(Offset) -> Answer) {
    let waits = score::waiting_offsets(kernel);
    for offset in score::scored_offsets(kernel) {
        let Answer { lines, confidence, .. } = answer(offset);
        let Some(truth) = score::table_line(kernel, offset) else { continue };
        if lines.first() != Some(&truth) {
            let instruction = kernel.decode(offset);
            println!(
                "wrong\t{label}\t{}\t{offset}\t{}\t{}\t{}\t{:?}\t{confidence:.2}",
                names::plain_name(&kernel.name),
                instruction.and_then(|own| own.opcode()).unwrap_or("?"),
                if waits.contains(&offset) { "wait" } else { "" },
                truth.1,
                lines.iter().map(|line| line.1).collect::<Vec<_>>(),
            );
        }
    }
}
