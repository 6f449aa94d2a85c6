//! The state between rounds: each target node's likeliest lines.

use crate::recover::align::matching::Matching;
use crate::recover::align::origins::Origin;

/// How many lines are kept for an instruction.
const GUESSES: usize = 4;

#[derive(Clone, Copy, Debug)]
pub struct Guess {
    /// As in [`Origin`].
    pub line: u32,
    pub chain: u32,
    pub probability: f32,
}

#[derive(Debug)]
pub struct Lines<'a> {
    pub(super) matching: &'a Matching<'a>,
    /// For each reference node.
    pub(super) origins: &'a [Option<Origin>],
    /// For each target node: see [`Matching::agreement`].
    pub(super) agreement: Vec<f32>,
    pub similarity: f32,
    /// For each target node, best first.
    pub guesses: Vec<Vec<Guess>>,
}

impl<'a> Lines<'a> {
    /// Starts from the lines of each node's matches.
    pub fn new(matching: &'a Matching<'a>, origins: &'a [Option<Origin>]) -> Self {
        let agreement = matching.agreement(origins);
        let similarity = matching.similarity(origins, &agreement);
        let guesses = matching.choices.iter().map(|choices| {
            let mut guesses: Vec<Guess> = Vec::new();
            for choice in choices {
                let Some(Origin { line, chain, .. }) = origins[choice.column as usize] else {
                    continue;
                };
                match guesses.iter_mut().find(|guess| guess.line == line) {
                    Some(guess) => guess.probability += choice.probability,
                    None => guesses.push(Guess { line, chain, probability: choice.probability }),
                }
            }
            best_first(guesses)
        });
        Self { matching, origins, agreement, similarity, guesses: guesses.collect() }
    }
}

pub(super) fn best_first(mut guesses: Vec<Guess>) -> Vec<Guess> {
    guesses.sort_by(|a, b| b.probability.total_cmp(&a.probability));
    guesses.truncate(GUESSES);
    guesses
}
