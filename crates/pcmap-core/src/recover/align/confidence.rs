//! Turns the networks' probabilities into confidences that hold on code they have never seen.
//!
//! The constants were chosen on the held-out folds of `tests/accuracy validate`.

use pcmap_sass::Class;

use super::graph::Graph;
use super::lines::Guess;
use super::related::related_classes;
use crate::function::Candidate;

/// An approximate answer never reads as certain.
const CEILING: f32 = 0.99;
/// Another kernel is now and then this alike by chance, so below it no answer is confident. The worst
/// pair that `validate` finds reaches 0.82.
const SAME_SOURCE_SIMILARITY: f32 = 0.85;
const DOUBTFUL_CEILING: f32 = 0.8;
const LEAST_ALTERNATIVE: f32 = 0.001;

/// Whether the reference is surely a build of the same source. Short kernels are mostly indexing,
/// so two that compute different things can be very similar.
pub fn is_same_source(similarity: f32, target: &Graph, reference: &Graph, is_ptx: bool) -> bool {
    // One PTX instruction may expand into work of other classes.
    similarity >= SAME_SOURCE_SIMILARITY
        && has_the_classes_of(target, reference)
        && (is_ptx || has_the_classes_of(reference, target))
}

/// The similarity that two routines need if each does a kind of work that the other lacks. An edit or
/// a flag seldom has that effect, and another kernel often does.
pub fn needed_for_other_work(target: &Graph, reference: &Graph) -> Option<f32> {
    use Class::*;
    let float = [FloatAdd, FloatMultiply, FloatFma, FloatCompare, FloatDivide, Transcendental];
    let kinds: [&[Class]; 5] = [&float, &[Atomic, Mbarrier], &[Barrier], &[Shuffle], &[Matrix]];
    let does = |graph: &Graph, kind: &[Class]| kind.iter().any(|&class| has(graph, class));
    let does_more = |a, b| kinds.iter().any(|kind| does(a, kind) && !does(b, kind));
    (does_more(target, reference) && does_more(reference, target)).then_some(SAME_SOURCE_SIMILARITY)
}

fn has(graph: &Graph, class: Class) -> bool {
    !graph.by_class[class as usize].is_empty()
}

/// Whether `graph` has, in some form, each kind of work in `other` that no flag adds or removes.
fn has_the_classes_of(graph: &Graph, other: &Graph) -> bool {
    use Class::*;
    let work = [FloatAdd, FloatMultiply, FloatFma, FloatCompare, Atomic, Barrier, Shuffle, Matrix];
    work.into_iter().filter(|&class| has(other, class)).all(|class| {
        has(graph, class) || related_classes(class).iter().any(|&related| has(graph, related))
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
    pub fn apply(self, guesses: &[Guess], is_same_source: bool) -> Vec<Candidate> {
        let Some((best, others)) = guesses.split_first() else { return Vec::new() };
        let doubt = (1.0 - best.probability).max(1e-6);
        let odds = (best.probability / doubt).powf(self.slope) * self.shift.exp();
        let ceiling = if is_same_source { CEILING } else { DOUBTFUL_CEILING };
        let confidence = (odds / (1.0 + odds)).min(ceiling);
        // The others share what is left as they shared it before, and never pass the best.
        let others = others.iter().map(|other| {
            let share = (other.probability / doubt).min(1.0);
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

    fn confidences(probabilities: &[f32], similarity: f32) -> Vec<f32> {
        let guess = |(line, &probability)| Guess { line, chain: line, probability };
        let guesses: Vec<Guess> = (0..).zip(probabilities).map(guess).collect();
        let empty = Graph::new(&[]);
        Calibration::PTX
            .apply(&guesses, is_same_source(similarity, &empty, &empty, true))
            .iter()
            .map(|candidate| candidate.confidence)
            .collect()
    }

    #[test]
    fn confidences_keep_their_order_and_sum_to_at_most_one() {
        for probabilities in [&[1.0][..], &[0.999, 0.001], &[0.5, 0.3, 0.2], &[0.02, 0.02, 0.02]] {
            let found = confidences(probabilities, 1.0);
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
