//! One round of scoring each target node's candidate lines.

use super::guesses::{Guess, Lines, best_first};
use super::votes::Ballot;
use crate::recover::align::network::{Features, Network, softmax};

impl Lines<'_> {
    /// Calls `visit` for each choice of each row: some lines, and last `None`.
    pub fn each_choice(&self, mut visit: impl FnMut(u32, Option<Guess>, &Features)) {
        let mut ballot = Ballot::new(self);
        let (mut shared, mut features) = (Features::new(), Features::new());
        for row in 0..self.matching.target.size() {
            self.add_shared_features(row, &mut shared);
            for candidate in ballot.candidates_for(row) {
                features.clone_from(&shared);
                features.flag(false);
                candidate.describe(&mut features);
                visit(row, Some(candidate.guess), &features);
            }
            shared.flag(true);
            visit(row, None, &shared);
        }
    }

    pub fn refine(&mut self, network: &Network) {
        let mut all = Vec::with_capacity(self.guesses.len());
        let (mut choices, mut scores) = (Vec::new(), Vec::new());
        self.each_choice(|_, choice, features| {
            scores.push(network.score(features.terms()));
            choices.extend(choice);
            if choice.is_none() {
                softmax(&mut scores);
                let scored = choices.drain(..).zip(scores.drain(..));
                all.push(best_first(
                    scored.map(|(guess, probability)| Guess { probability, ..guess }).collect(),
                ));
            }
        });
        self.guesses = all;
    }
}
