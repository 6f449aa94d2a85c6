//! One round of scoring each target node's candidate lines.

use std::ops::Range;

use super::guesses::{Guess, Lines, best_first};
use super::votes::Ballot;
use crate::io::threads;
use crate::recover::align::graph::Graph;
use crate::recover::align::model::network::Network;
use crate::recover::align::model::question::Question;

/// Less likely lines are dropped, but for the best.
const LEAST_PROBABILITY: f32 = 0.001;

impl Lines<'_> {
    /// Calls `visit` with each of these rows that the next round asks about, its lines and its question.
    pub fn each_question(&self, rows: Range<u32>, mut visit: impl FnMut(u32, &[Guess], &Question)) {
        let mut ballot = Ballot::new(self);
        let (mut lines, mut question) = (Vec::new(), Question::default());
        let is_settled = |row: u32| {
            self.guesses[row as usize]
                .first()
                .is_some_and(|it| it.probability > self.matching.effort.sure)
        };
        let rows = rows.filter(|&row| !self.matching.target.node(row).form.inherits_line);
        let is_plain = |row: u32| {
            let is_glue = self.matching.target.node(row).class.is_glue();
            !is_glue
                && !self.repeats[row as usize]
                && self.matching.best(row).probability > self.matching.effort.plain
        };
        for row in
            rows.filter(|&row| if self.rounds == 0 { !is_plain(row) } else { !is_settled(row) })
        {
            self.add_shared_features(row, &mut question);
            lines.clear();
            for candidate in ballot.candidates_for(row) {
                let (matching, key) = (self.matching, candidate.guess.key);
                candidate
                    .describe(matching.is_ptx.then(|| matching.reference.node(key)), &mut question);
                if matching.is_ptx {
                    self.add_statement(row, key, &mut question);
                }
                lines.push(candidate.guess);
            }
            question.end();
            visit(row, &lines, &question);
        }
    }

    pub fn refine(&mut self, network: &Network) {
        let answers =
            threads::in_parts(self.matching.target.size(), Graph::NODES_FOR_A_THREAD, |rows| {
                let (mut answers, mut probabilities) = (Vec::new(), Vec::new());
                self.each_question(rows, |row, lines, question| {
                    network.answer(question, &mut probabilities);
                    let scored = lines
                        .iter()
                        .zip(&probabilities)
                        .map(|(&it, &probability)| Guess { probability, ..it });
                    let best = scored.clone().map(|guess| guess.probability).fold(0.0, f32::max);
                    let likely =
                        scored.filter(|guess| guess.probability >= LEAST_PROBABILITY.min(best));
                    answers.push((row, best_first(likely.collect())));
                });
                answers
            });
        answers
            .into_iter()
            .flatten()
            .for_each(|(row, guesses)| self.guesses[row as usize] = guesses);
        self.pass_lines_on();
        self.rounds += 1;
    }
}
