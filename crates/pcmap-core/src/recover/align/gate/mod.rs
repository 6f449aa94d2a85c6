//! Whether a reference is a build of the same source. Each instruction of another kernel, or of another
//! instance of a template, can have a fine match, so only the whole routine tells.

mod divergence;
mod faults;
mod matches;
mod surplus;

use std::ops::Range;

use self::faults::Nodes;
use super::lines::Lines;
use super::matching::Matching;
use super::model::network::Network;
use super::model::question::{FEATURES, Question, SHARED_FEATURES, soften};
use crate::io::threads;

/// The network's inputs that can only speak against it. Two for the routine's size come first.
pub const FAULTS: Range<usize> = SHARED_FEATURES + 2..FEATURES;

/// The probability that it is.
pub fn is_same_source(lines: &Lines, network: &Network) -> f32 {
    let mut probabilities = Vec::new();
    network.answer(&question(lines), &mut probabilities);
    probabilities[0]
}

/// Its one choice is "the same source".
pub fn question(lines: &Lines) -> Question {
    let Matching { target, reference, values, .. } = lines.matching;
    let mut question = Question::default();
    question.start();
    question.start_choice();
    question.add(soften(target.size() as f32 / 100.0));
    question.add(soften(target.size() as f32 / 1000.0));
    lines.explained.into_iter().for_each(|share| question.add(2.0 * (1.0 - share)));
    question.add(lines.unmatched.mean_around(0, u32::MAX).sqrt());
    question.add(lines.outdone.mean_around(0, u32::MAX).sqrt());
    let of_target = || {
        let work = Nodes::new(lines.guesses.iter().map(|it| it.first().map(|best| best.chain)))
            .only(|row| !target.node(row).class.is_glue());
        let [mut matched, mut diverged] = [Vec::new(), Vec::new()];
        matches::add_target_faults(lines, &work, &mut matched);
        divergence::add_target_faults(lines.matching, &work, &mut diverged);
        [matched, diverged]
    };
    let of_reference = || {
        let work = Nodes::new(lines.origins.iter().map(|origin| origin.map(|it| it.chain)))
            .only(|column| !reference.node(column).class.is_glue() && !values.is_idle(column));
        let [mut matched, mut diverged] = [Vec::new(), Vec::new()];
        matches::add_reference_faults(lines, &work, &mut matched);
        divergence::add_reference_faults(lines.matching, &work, &mut diverged);
        surplus::add_surpluses(target, reference, &mut diverged);
        [matched, diverged]
    };
    let (ours, theirs) = threads::both(target.is_large(), of_target, of_reference);
    for (ours, theirs) in ours.into_iter().zip(theirs) {
        ours.into_iter().chain(theirs).for_each(|feature| question.add(feature));
    }
    question.end();
    question
}

#[cfg(test)]
mod tests {
    use super::super::model::{PTX_MODEL, SASS_MODEL};
    use super::*;

    #[test]
    fn no_fault_makes_a_reference_likelier() {
        for model in [&PTX_MODEL, &SASS_MODEL] {
            let (mut features, mut answers) = (vec![0.0; 2 + FAULTS.len()], Vec::new());
            features[..2].fill(0.5);
            for step in 0..2000 {
                let mut question = Question::default();
                question.start();
                question.start_choice();
                features.iter().for_each(|&feature| question.add(feature));
                question.end();
                let mut probabilities = Vec::new();
                model.gate.answer(&question, &mut probabilities);
                answers.push(probabilities[0]);
                features[2 + 37 * step % FAULTS.len()] += 0.1;
            }
            assert!(answers.is_sorted_by(|before, after| after - before < 1e-5));
            assert!(answers[0] > 0.9 && answers[1999] < 0.01);
        }
    }
}
