//! Turns the networks' chances into confidences that hold on code they have never seen.
//!
//! The constants were chosen on the held-out folds of `tests/accuracy validate`.

use super::lines::Guess;
use crate::function::Candidate;

/// An approximate answer never reads as certain.
const CEILING: f32 = 0.99;
/// Another kernel is now and then this alike by chance, so below it no answer is confident.
const CONVINCING_SIMILARITY: f32 = 0.72;
const DOUBTFUL_CEILING: f32 = 0.8;
const LEAST_ALTERNATIVE: f32 = 0.001;

/// A straight line from a network's log-odds to the true ones.
#[derive(Clone, Copy, Debug)]
pub struct Calibration {
    slope: f32,
    shift: f32,
}

impl Calibration {
    pub const SASS: Self = Self { slope: 0.65, shift: -0.2 };
    pub const PTX: Self = Self { slope: 0.47, shift: 0.1 };

    /// `guesses` are best first. `similarity` is that of the routine that holds the instruction.
    pub fn apply(self, guesses: &[Guess], similarity: f32) -> Vec<Candidate> {
        let Some((best, others)) = guesses.split_first() else { return Vec::new() };
        let doubt = (1.0 - best.chance).max(1e-6);
        let odds = (best.chance / doubt).powf(self.slope) * self.shift.exp();
        let ceiling = if similarity < CONVINCING_SIMILARITY { DOUBTFUL_CEILING } else { CEILING };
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
        Calibration::PTX
            .apply(&guesses, similarity)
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
