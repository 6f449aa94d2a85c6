//! The first guess, and one round that refines it.

use super::affinity::Affinity;
use super::choices::{Choice, Matching};
use super::context::Context;
use super::proposals::Proposals;
use super::seed;
use crate::recover::align::graph::Graph;
use crate::recover::align::network::{Features, Network, softmax};

/// A choice less likely than this is dropped, until a neighbour proposes it again.
const LEAST_PROBABILITY: f32 = 0.002;
const MOST_CHOICES: usize = 8;

impl<'a> Matching<'a> {
    /// Neither graph may be empty.
    pub fn new(target: &'a Graph, reference: &'a Graph, is_ptx: bool) -> Self {
        let affinity = Affinity::new(target, reference, is_ptx);
        let choices = seed::choices(target, reference, &affinity);
        Self { target, reference, affinity, is_ptx, choices }
    }

    /// Calls `visit` with the row, column and features of every choice of the next round.
    pub fn each_choice(&self, mut visit: impl FnMut(u32, u32, &Features)) {
        let mut context = Context::new(self);
        let mut features = Features::new();
        let mut proposals = Proposals::default();
        for row in 0..self.target.size() {
            context.move_to(row);
            for &column in proposals.of(&context) {
                context.describe(column, &mut features);
                visit(row, column, &features);
            }
        }
    }

    pub fn refine(&mut self, network: &Network) {
        let mut scored: Vec<(u32, u32)> = Vec::new();
        let mut scores = Vec::new();
        self.each_choice(|row, column, features| {
            scored.push((row, column));
            scores.push(network.score(features.terms()));
        });
        let mut rest = &mut scores[..];
        for row in scored.chunk_by(|a, b| a.0 == b.0) {
            let probabilities;
            (probabilities, rest) = rest.split_at_mut(row.len());
            softmax(probabilities);
            let choices = &mut self.choices[row[0].0 as usize];
            choices.clear();
            let all = row
                .iter()
                .zip(&*probabilities)
                .map(|(&(_, column), &probability)| Choice { column, probability });
            choices.extend(all.filter(|choice| choice.probability > LEAST_PROBABILITY));
            choices.sort_by(|a, b| b.probability.total_cmp(&a.probability));
            choices.truncate(MOST_CHOICES);
        }
    }
}
