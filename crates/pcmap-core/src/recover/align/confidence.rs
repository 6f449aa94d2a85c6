//! Turns the networks' chances into confidences that hold on code they have never seen.
//!
//! The constants were chosen on the held-out folds of `tests/accuracy validate`.

use super::graph::Graph;
use super::lines::Guess;
use super::related::related_classes;
use crate::function::Candidate;
use pcmap_sass::Class;

/// An approximate answer never reads as certain.
const CEILING: f32 = 0.99;
/// Another kernel is now and then this alike by chance, so below it no answer is confident. The worst
/// pair that `validate` finds reaches 0.82.
const CONVINCING_SIMILARITY: f32 = 0.85;
const DOUBTFUL_CEILING: f32 = 0.8;
const LEAST_ALTERNATIVE: f32 = 0.001;

/// Whether the reference is surely a build of the same source. Short kernels are mostly indexing,
/// so two that compute different things can be very similar.
pub fn is_convincing(similarity: f32, target: &Graph, reference: &Graph, is_ptx: bool) -> bool {
    // One PTX instruction may expand into work of other classes.
    similarity >= CONVINCING_SIMILARITY
        && does_the_work_of(target, reference)
        && (is_ptx || does_the_work_of(reference, target))
}

/// Whether `graph` has, in some form, each kind of work in `other` that no flag adds or removes.
fn does_the_work_of(graph: &Graph, other: &Graph) -> bool {
    use Class::*;
    let has = |graph: &Graph, class: Class| !graph.by_class[class as usize].is_empty();
    let work = [FloatAdd, FloatMultiply, FloatFma, FloatCompare, Atomic, Barrier, Shuffle, Matrix];
    work.into_iter().filter(|&class| has(other, class)).all(|class| {
        has(graph, class) || related_classes(class).iter().any(|&relative| has(graph, relative))
    })
}

/// A straight line from a network's log-odds to the true ones.
#[derive(Clone, Copy, Debug)]
pub struct Calibration {
    slope: f32,
    shift: f32,
}

impl Calibration {
    pub const SASS: Self = Self { slope: 0.65, shift: -0.2 };
    pub const PTX: Self = Self { slope: 0.47, shift: 0.1 };

    /// `guesses` are best first.
    pub fn apply(self, guesses: &[Guess], is_convincing: bool) -> Vec<Candidate> {
        let Some((best, others)) = guesses.split_first() else { return Vec::new() };
        let doubt = (1.0 - best.chance).max(1e-6);
        let odds = (best.chance / doubt).powf(self.slope) * self.shift.exp();
        let ceiling = if is_convincing { CEILING } else { DOUBTFUL_CEILING };
        let confidence = (odds / (1.0 + odds)).min(ceiling);
        // The others share what is left as they shared it before, and never pass the best.
        let others = others.iter().map(|other| {
            let share = (other.chance / doubt).min(1.0);
            (other.chain, (share * (1.0 - confidence)).min(confidence))
        });
        std::iter::once((best.chain, confidence))
            .chain(others.filter(|&(_, confidence)| confidence >= LEAST_ALTERNATIVE))
            .map(|(chain, exact)| Candidate {
                chain,
                confidence: (exact * 1000.0).floor() / 1000.0,
            })
            .collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn confidences(chances: &[f32], similarity: f32) -> Vec<f32> {
        let guess = |(line, &chance)| Guess { line, chain: line, chance };
        let guesses: Vec<Guess> = (0..).zip(chances).map(guess).collect();
        let empty = Graph::new(&[]);
        Calibration::PTX
            .apply(&guesses, is_convincing(similarity, &empty, &empty, true))
            .iter()
            .map(|candidate| candidate.confidence)
            .collect()
    }

    #[test]
    fn confidences_keep_their_order_and_sum_to_at_most_one() {
        for chances in [&[1.0][..], &[0.999, 0.001], &[0.5, 0.3, 0.2], &[0.02, 0.02, 0.02]] {
            let found = confidences(chances, 1.0);
            assert!(found.is_sorted_by(|a, b| a >= b), "{found:?}");
            assert!(found[0] < 1.0 && found.iter().sum::<f32>() <= 1.0001, "{found:?}");
        }
    }

    #[test]
    fn a_barely_similar_reference_gives_no_confident_line() {
        assert!(confidences(&[1.0], 0.95)[0] >= 0.9);
        assert!(confidences(&[1.0], 0.65)[0] < 0.9);
    }
}
