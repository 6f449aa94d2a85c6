//! The first guess, and one round that refines it.

use std::ops::Range;

use super::affinity::Affinity;
use super::choices::{Choice, Choices, Matching};
use super::context::{Context, Overview};
use super::effort::Effort;
use super::proposals::Proposals;
use super::seed;
use crate::io::threads;
use crate::recover::align::graph::Graph;
use crate::recover::align::model::lexicon::Lexicon;
use crate::recover::align::model::network::Network;
use crate::recover::align::model::question::Question;
use crate::recover::align::model::{MATCH_ROUNDS, Model};
use crate::recover::align::values::Values;

/// A choice less likely than this is dropped, until a neighbour proposes it again.
const LEAST_PROBABILITY: f32 = 0.003;
const MOST_CHOICES: usize = 6;
/// After each round, a node whose best choice is this likely is left alone until a neighbour changes.
const SETTLED: [f32; MATCH_ROUNDS] = [0.995, 0.99, 0.98, 0.97, 0.95, 0.0];
/// But not one whose match costs the best chain more than this.
const ASTRAY: f32 = 16.0;
/// A node borrows its match's result if that match is this likely.
const LENDING: f32 = 0.4;

impl<'a> Matching<'a> {
    /// Neither graph may be empty.
    pub fn new(target: &'a Graph, reference: &'a Graph, is_ptx: bool, lexicon: &Lexicon) -> Self {
        let (affinity, values) = threads::both(
            target.is_large(),
            || Affinity::new(target, reference, lexicon),
            || Values::new(target, reference),
        );
        let (effort, choices, is_open) =
            (Effort::for_nodes(target.size()), Vec::new(), vec![true; target.nodes.len()]);
        let mut matching = Self {
            target,
            reference,
            affinity,
            values,
            is_ptx,
            effort,
            choices,
            is_open,
            rounds: 0,
        };
        matching.choices = seed::choices(&matching);
        matching
    }

    /// After all its rounds.
    pub fn refined(target: &'a Graph, reference: &'a Graph, is_ptx: bool, model: &Model) -> Self {
        let mut matching = Self::new(target, reference, is_ptx, &model.lexicon);
        let mut overview = None;
        for network in model.matching.iter().take(matching.effort.rounds) {
            overview = matching.play_round(network, overview);
        }
        matching
    }

    /// Calls `visit` with each row of the next round, its columns and its question.
    pub fn each_question(&self, visit: impl FnMut(u32, &[u32], &Question)) {
        self.ask(&Overview::new(self), 0..self.target.size(), visit);
    }

    fn ask(
        &self,
        overview: &Overview,
        rows: Range<u32>,
        mut visit: impl FnMut(u32, &[u32], &Question),
    ) {
        let mut context = Context::new(self, overview);
        let (mut proposals, mut question) = (Proposals::default(), Question::default());
        let is_astray = |row: u32| overview.regrets[1][overview.first_pair[row as usize]] > ASTRAY;
        for row in rows.filter(|&row| self.is_open[row as usize] || is_astray(row)) {
            context.move_to(row);
            let columns = proposals.of(&context);
            context.ask(columns, &mut question);
            visit(row, columns, &question);
        }
    }

    pub fn refine(&mut self, network: &Network) {
        self.play_round(network, None);
    }

    /// Takes the overview that the round before has made, and returns the next.
    fn play_round(&mut self, network: &Network, overview: Option<Overview>) -> Option<Overview> {
        let overview = overview.unwrap_or_else(|| Overview::new(self));
        let answers = threads::in_parts(self.target.size(), Graph::NODES_FOR_A_THREAD, |rows| {
            let (mut answers, mut probabilities) = (Vec::new(), Vec::new());
            self.ask(&overview, rows, |row, columns, question| {
                network.answer(question, &mut probabilities);
                answers.push((row, likeliest(columns, &probabilities)));
            });
            answers
        });
        let settled = SETTLED[self.rounds].min(self.effort.sure);
        self.rounds += 1;
        self.is_open.fill(false);
        for (row, choices) in answers.into_iter().flatten() {
            let (old, new) = (self.best(row), choices[0]);
            self.choices[row as usize] = choices;
            self.is_open[row as usize] |= new.probability < settled;
            if old.column != new.column && self.effort.reopens_neighbours {
                self.reopen_around(row);
            }
        }
        self.rerun_values()
    }

    fn reopen_around(&mut self, row: u32) {
        let node = self.target.node(row);
        if !node.class.is_glue() {
            let siblings = node.siblings.iter().flatten();
            for &near in node.producers.iter().chain(&*node.consumers).chain(siblings) {
                self.is_open[near as usize] = true;
            }
        }
    }

    fn rerun_values(&mut self) -> Option<Overview> {
        let mut values = std::mem::take(&mut self.values);
        let counterpart = |row| {
            let Choice { column, probability } = self.best(row);
            let continues = |&reader: &u32| reader > row && self.best(reader).column == column;
            let is_final = !self.is_ptx || !self.target.node(row).consumers.iter().any(continues);
            (probability > LENDING).then_some((column, is_final))
        };
        // The next round's overview needs no values.
        let (changed, overview) = threads::both(
            self.target.is_large(),
            || values.rerun(self.target, self.reference, &counterpart),
            || (self.rounds < self.effort.rounds).then(|| Overview::new(self)),
        );
        for row in changed {
            // New values that speak for its match are no reason to look again.
            let shared = values.shared(row, self.best(row).column);
            let is_confirmed = shared.results > 0 || shared.address || shared.operands > 0;
            let has_others = values.columns(row).iter().any(|columns| !columns.is_empty());
            self.is_open[row as usize] |= has_others && !is_confirmed;
        }
        self.values = values;
        overview
    }
}

/// The last probability, which is that of no column, is left out.
fn likeliest(columns: &[u32], probabilities: &[f32]) -> Choices {
    let all = columns
        .iter()
        .zip(probabilities)
        .map(|(&column, &probability)| Choice { column, probability });
    let best = all.clone().map(|choice| choice.probability).fold(0.0, f32::max);
    let mut choices: Choices =
        all.filter(|it| it.probability >= LEAST_PROBABILITY.min(best)).collect();
    choices.sort_by(|a, b| b.probability.total_cmp(&a.probability));
    choices.truncate(MOST_CHOICES);
    choices
}
