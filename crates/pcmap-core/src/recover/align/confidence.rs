//! Turns the networks' probabilities into confidences that hold on code they have never seen.
//!
//! The constants were chosen by `tests/accuracy --part check`.

use super::lines::{Guess, Guesses};
use crate::function::{Candidate, SourceTable, TableFrame};

/// From the networks' log-odds to ours. It errs low, so that 0.9 holds in hard libraries too.
const SLOPE: f32 = 0.6;
const UNMATCHED_PENALTY: f32 = 10.0;
/// An approximate answer never reads as certain.
const CEILING: f32 = 0.99;
/// For a reference that may be of another source.
const DOUBTFUL_CEILING: f32 = 0.8;
/// How many instructions on each side count as the code around one.
pub const REACH: u32 = 256;
const MOST_LINES: usize = 4;
const LEAST_ALTERNATIVE: f32 = 0.001;

/// For each chain, the file and the line of its innermost frame in the user's code.
pub fn user_lines(table: &SourceTable) -> Vec<(u32, u32)> {
    let is_users: Vec<bool> = table.files.iter().map(|file| !file.is_library_header()).collect();
    let of = |chain: &Vec<TableFrame>| {
        let frame = chain.iter().find(|frame| is_users[frame.file as usize]).unwrap_or(&chain[0]);
        (frame.file, frame.line)
    };
    table.chains.iter().map(of).collect()
}

/// A confidence is that of a line, which has the chain that is likeliest for it.
pub fn by_line(guesses: &[Guess], user_lines: &[(u32, u32)]) -> Guesses {
    let sum = |guesses: &[Guess], is_same: &dyn Fn(&Guess, &Guess) -> bool| {
        let mut sums = Guesses::new();
        for guess in guesses {
            match sums.iter_mut().find(|sum| is_same(sum, guess)) {
                Some(sum) => sum.probability += guess.probability,
                None => sums.push(*guess),
            }
        }
        sums.sort_by(|a, b| b.probability.total_cmp(&a.probability));
        sums
    };
    let by_chain = sum(guesses, &|a, b| a.chain == b.chain);
    let mut by_line =
        sum(&by_chain, &|a, b| user_lines[a.chain as usize] == user_lines[b.chain as usize]);
    by_line.truncate(MOST_LINES);
    by_line
}

/// `guesses` are best first. `unmatched` is the share of the code around that has no counterpart,
/// where the right line may be missing from the choices.
pub fn calibrate(guesses: &[Guess], unmatched: f32, is_same_source: bool) -> Vec<Candidate> {
    let Some((best, others)) = guesses.split_first() else { return Vec::new() };
    let doubt = (1.0 - best.probability).max(1e-6);
    let odds = (best.probability / doubt).powf(SLOPE) / (1.0 + UNMATCHED_PENALTY * unmatched);
    let ceiling = if is_same_source { CEILING } else { DOUBTFUL_CEILING };
    let confidence = (odds / (1.0 + odds)).min(ceiling);
    // The others share what is left as they shared it before, and never pass the best.
    let others = others.iter().map(|other| {
        let share = (other.probability / doubt).min(1.0);
        (other.chain, (share * (1.0 - confidence)).min(confidence))
    });
    std::iter::once((best.chain, confidence))
        .chain(others.filter(|&(_, confidence)| confidence >= LEAST_ALTERNATIVE))
        .map(|(chain, exact)| Candidate { chain, confidence: (exact * 1000.0).floor() / 1000.0 })
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn confidences(probabilities: &[f32], is_same_source: bool) -> Vec<f32> {
        let guess = |(key, &probability)| Guess { key, chain: key, probability };
        let guesses: Vec<Guess> = (0..).zip(probabilities).map(guess).collect();
        let candidates = calibrate(&guesses, 0.0, is_same_source);
        candidates.iter().map(|candidate| candidate.confidence).collect()
    }

    #[test]
    fn a_line_has_the_sum_of_its_statements_and_the_chain_with_most_of_it() {
        let guesses = [(0, 0.4), (1, 0.2), (2, 0.15), (2, 0.15)];
        let guesses = guesses.map(|(chain, probability)| Guess { key: 0, chain, probability });
        let lines = by_line(&guesses, &[(0, 7), (0, 9), (0, 9)]);
        let found: Vec<_> = lines.iter().map(|it| (it.chain, it.probability)).collect();
        assert_eq!(found, [(2, 0.5), (0, 0.4)]);
    }

    #[test]
    fn confidences_keep_their_order_and_sum_to_at_most_one() {
        for probabilities in [&[1.0][..], &[0.999, 0.001], &[0.5, 0.3, 0.2], &[0.02, 0.02, 0.02]] {
            let found = confidences(probabilities, true);
            assert!(found.is_sorted_by(|a, b| a >= b), "{found:?}");
            assert!(found[0] < 1.0 && found.iter().sum::<f32>() <= 1.0001, "{found:?}");
        }
    }

    #[test]
    fn a_reference_that_may_be_of_another_source_gives_no_confident_line() {
        assert!(confidences(&[1.0], true)[0] >= 0.9);
        assert!(confidences(&[1.0], false)[0] < 0.9);
    }
}
