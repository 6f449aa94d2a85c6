//! From matched instructions to lines, with the chance of each.
//!
//! An instruction's match is only one witness. ptxas gives glue the line of whatever came before
//! it, and a constant the line of its reader, so the neighbours are heard too. "None of these" is
//! always a choice, which keeps the confidence low for code that the reference lacks.

mod setting;
mod witnesses;

use self::witnesses::Hearing;
use super::matching::Matching;
use super::network::{Evidence, Network, softmax};
use super::origins::Origin;

/// How many lines are kept for an instruction.
const GUESSES: usize = 4;

#[derive(Clone, Copy, Debug)]
pub struct Guess {
    /// As in [`Origin`].
    pub line: u32,
    pub chain: u32,
    pub chance: f32,
}

#[derive(Debug)]
pub struct Lines<'a> {
    matching: &'a Matching<'a>,
    /// For each reference node.
    origins: &'a [Option<Origin>],
    /// For each target node: see [`Matching::agreement`].
    agreement: Vec<f32>,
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
                    Some(guess) => guess.chance += choice.chance,
                    None => guesses.push(Guess { line, chain, chance: choice.chance }),
                }
            }
            best_first(guesses)
        });
        Self { matching, origins, agreement, similarity, guesses: guesses.collect() }
    }

    /// Calls `visit` for each choice of each row: some lines, and last `None`.
    pub fn each_choice(&self, mut visit: impl FnMut(u32, Option<Guess>, &Evidence)) {
        let mut hearing = Hearing::new(self);
        let (mut setting, mut evidence) = (Evidence::new(), Evidence::new());
        for row in 0..self.matching.target.size() {
            self.describe_setting(row, &mut setting);
            for candidate in hearing.candidates_for(row) {
                evidence.clone_from(&setting);
                evidence.flag(false);
                candidate.describe(&mut evidence);
                visit(row, Some(candidate.guess), &evidence);
            }
            setting.flag(true);
            visit(row, None, &setting);
        }
    }

    pub fn refine(&mut self, network: &Network) {
        let mut all = Vec::with_capacity(self.guesses.len());
        let (mut choices, mut scores) = (Vec::new(), Vec::new());
        self.each_choice(|_, choice, evidence| {
            scores.push(network.score(evidence.terms()));
            choices.extend(choice);
            if choice.is_none() {
                softmax(&mut scores);
                let scored = choices.drain(..).zip(scores.drain(..));
                all.push(best_first(
                    scored.map(|(guess, chance)| Guess { chance, ..guess }).collect(),
                ));
            }
        });
        self.guesses = all;
    }
}

fn best_first(mut guesses: Vec<Guess>) -> Vec<Guess> {
    guesses.sort_by(|a, b| b.chance.total_cmp(&a.chance));
    guesses.truncate(GUESSES);
    guesses
}
