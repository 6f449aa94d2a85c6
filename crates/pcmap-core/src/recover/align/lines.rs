//! From matched instructions to lines, with the chance of each.
//!
//! An instruction's match is only one witness. ptxas gives glue the line of whatever it schedules
//! before it, and a constant the line of its reader, so the neighbours are heard too. "None of
//! these" is always a choice, which keeps the confidence low for code that the reference lacks.

use super::graph::Node;
use super::matching::Matching;
use super::network::{Evidence, Network, softmax};
use super::operation::Class;

/// Where a reference node came from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Origin {
    /// Equal for chains whose innermost frames in the user's code are on one line.
    pub line: u32,
    pub chain: u32,
    /// The node has no line of its own, and this is the one before.
    pub is_borrowed: bool,
}

#[derive(Clone, Copy, Debug)]
pub struct Guess {
    pub line: u32,
    pub chain: u32,
    pub chance: f32,
}

/// Whose line speaks for a candidate.
#[derive(Clone, Copy)]
enum Witness {
    Match,
    MatchOfSameClass,
    MatchThatIsGlue,
    MatchWithBorrowedLine,
    MatchThatContinuesALine,
    BeforeMatch,
    AfterMatch,
    ProducersOfMatch,
    ConsumersOfMatch,
    LastRound,
    Previous,
    SecondPrevious,
    PreviousSolid,
    Next,
    NextSolid,
    FirstConsumer,
    Consumers,
    Producers,
    EndOfBlock,
    Surroundings,
}

const WITNESSES: usize = Witness::Surroundings as usize + 1;
const GUESSES: usize = 4;

#[derive(Clone, Copy)]
struct Candidate {
    line: u32,
    chain: u32,
    /// How strongly the chain was spoken for.
    chain_weight: f32,
    testimony: [f32; WITNESSES],
}

#[derive(Debug)]
pub struct Lines<'a> {
    matching: &'a Matching<'a>,
    origins: &'a [Option<Origin>],
    agreement: Vec<f32>,
    pub similarity: f32,
    /// For each target node, best first.
    pub guesses: Vec<Vec<Guess>>,
}

impl<'a> Lines<'a> {
    pub fn new(matching: &'a Matching<'a>, origins: &'a [Option<Origin>]) -> Self {
        let agreement = super::similarity::agreement(matching);
        let similarity = super::similarity::similarity(matching, &agreement);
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

    /// Calls `visit` for each choice of each row: a line with its chain, and last `None`.
    pub fn each_choice(&self, mut visit: impl FnMut(u32, Option<(u32, u32)>, &Evidence)) {
        let mut candidates = Vec::new();
        let mut evidence = Evidence::new();
        let mut setting = Evidence::new();
        for row in 0..self.matching.target.size() {
            candidates.clear();
            self.hear_match(row, &mut candidates);
            self.hear_neighbours(row, &mut candidates);
            self.describe_row(row, &mut setting);
            for candidate in candidates.iter().filter(|c| c.testimony.iter().sum::<f32>() > 0.004) {
                evidence.clone_from(&setting);
                candidate.testimony.into_iter().for_each(|mass| evidence.add(mass));
                for witness in [Witness::Match, Witness::LastRound] {
                    let chance = candidate.testimony[witness as usize].min(1.0);
                    evidence.add(chance.sqrt().sqrt());
                    evidence.add(chance.powi(16));
                }
                visit(row, Some((candidate.line, candidate.chain)), &evidence);
            }
            (0..WITNESSES + 4).for_each(|_| setting.add(0.0));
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
                    scored.map(|((line, chain), chance)| Guess { line, chain, chance }).collect(),
                ));
            }
        });
        self.guesses = all;
    }

    fn origin(&self, column: Option<u32>) -> Option<Origin> {
        *self.origins.get(column? as usize)?
    }

    fn hear_match(&self, row: u32, candidates: &mut Vec<Candidate>) {
        let ours = self.matching.target.node(row);
        for (rank, choice) in self.matching.choices[row as usize].iter().enumerate() {
            let theirs = self.matching.reference.node(choice.column);
            let mut hear = |witness, origin: Option<Origin>, share: f32| {
                if let Some(Origin { line, chain, .. }) = origin {
                    testify(
                        candidates,
                        witness,
                        Guess { line, chain, chance: share * choice.chance },
                    );
                }
            };
            let own = self.origin(Some(choice.column));
            let before = self.origin(choice.column.checked_sub(1));
            hear(Witness::Match, own, 1.0);
            hear(Witness::MatchOfSameClass, own.filter(|_| ours.class == theirs.class), 1.0);
            hear(Witness::MatchThatIsGlue, own.filter(|_| theirs.class.is_glue()), 1.0);
            hear(Witness::MatchWithBorrowedLine, own.filter(|own| own.is_borrowed), 1.0);
            hear(Witness::MatchThatContinuesALine, own.filter(|_| own == before), 1.0);
            if rank < 2 && choice.chance > 0.1 {
                hear(Witness::BeforeMatch, before, 1.0);
                hear(Witness::AfterMatch, self.origin(Some(choice.column + 1)), 1.0);
                for (witness, near) in [
                    (Witness::ProducersOfMatch, &theirs.producers),
                    (Witness::ConsumersOfMatch, &theirs.consumers),
                ] {
                    for &column in near.iter().take(3) {
                        hear(witness, self.origin(Some(column)), 1.0 / near.len().min(3) as f32);
                    }
                }
            }
        }
    }

    fn hear_neighbours(&self, row: u32, candidates: &mut Vec<Candidate>) {
        let target = self.matching.target;
        let node = target.node(row);
        let mut hear = |witness, rows: &[u32]| {
            for guesses in rows.iter().filter_map(|&row| self.guesses.get(row as usize)) {
                let is_own = matches!(witness, Witness::LastRound);
                for guess in guesses.iter().filter(|guess| is_own || guess.chance > 0.05) {
                    let chance = guess.chance / rows.len() as f32;
                    testify(candidates, witness, Guess { chance, ..*guess });
                }
            }
        };
        let is_solid = |&at: &u32| !target.node(at).class.is_glue();
        hear(Witness::LastRound, &[row]);
        hear(Witness::Previous, row.checked_sub(1).as_slice());
        hear(Witness::SecondPrevious, row.checked_sub(2).as_slice());
        hear(Witness::PreviousSolid, (0..row).rev().take(16).find(is_solid).as_slice());
        hear(Witness::Next, &[row + 1]);
        hear(Witness::NextSolid, (row + 1..target.size()).take(16).find(is_solid).as_slice());
        hear(
            Witness::FirstConsumer,
            node.consumers.iter().copied().find(|&at| at > row).as_slice(),
        );
        hear(Witness::Consumers, &node.consumers[..node.consumers.len().min(4)]);
        hear(Witness::Producers, &node.producers[..node.producers.len().min(4)]);
        hear(Witness::EndOfBlock, &[target.block_of(node).range.end - 1]);
        hear(Witness::Surroundings, &[row.wrapping_sub(3), row + 2, row + 3]);
    }

    /// What holds for all of a row's choices: it tells the network which witness to believe.
    fn describe_row(&self, row: u32, evidence: &mut Evidence) {
        let Matching { target, reference, likeness, is_ptx, .. } = self.matching;
        let best = self.matching.best(row);
        let (ours, theirs) = (target.node(row), reference.node(best.column));
        let previous = target.node(row.saturating_sub(1));
        let agreement_of = |rows: &[u32]| {
            let values = rows.iter().filter_map(|&row| self.agreement.get(row as usize));
            values.map(|value| 1.0 - value).sum::<f32>() / rows.len().max(1) as f32
        };
        let starts_block =
            |graph: &super::graph::Graph, node: &Node, at| graph.block_of(node).range.start == at;
        let before_match = self.matching.best(row.saturating_sub(1)).column;
        let overlap = likeness.overlap(row, best.column);
        evidence.start(ours.class, theirs.class);
        evidence.add(1.0 - best.chance);
        evidence.add(2.0 * (1.0 - self.similarity));
        evidence.add(agreement_of(&[row]));
        evidence.add(agreement_of(&ours.producers));
        evidence.add(agreement_of(&ours.consumers));
        evidence.add(agreement_of(&[row.wrapping_sub(2), row.wrapping_sub(1), row + 1, row + 2]));
        evidence.add(overlap.shared.iter().sum::<f32>().min(1.0));
        evidence.add(overlap.target_only.iter().sum::<f32>().min(1.0));
        evidence.add(overlap.reference_only.iter().sum::<f32>().min(1.0));
        evidence.add(likeness.target[row as usize].foreign.min(1.0));
        likeness
            .ancestry(row, best.column)
            .into_iter()
            .for_each(|cosine| evidence.add(1.0 - cosine));
        evidence.flag(if *is_ptx { theirs.form == 1 } else { ours.form == theirs.form });
        evidence.flag(ours.class != theirs.class);
        evidence.flag(ours.class.is_glue());
        evidence.flag(ours.is_guarded);
        evidence.flag(ours.consumers.len() > 1);
        evidence
            .flag(ours.consumers.first().is_some_and(|&at| target.node(at).block != ours.block));
        evidence.flag(ours.consumers.first().is_some_and(|&at| at < row));
        evidence.flag(starts_block(target, ours, row));
        evidence.flag(starts_block(reference, theirs, best.column));
        evidence.flag(before_match + 1 == best.column);
        evidence.flag(before_match == best.column);
        evidence.flag(reference.node(before_match).block != theirs.block);
        evidence.flag(previous.class.is_glue());
        evidence.flag(previous.class == Class::Entry);
        evidence.flag(ours.block == 0);
        evidence.flag(target.block_of(ours).loop_depth != reference.block_of(theirs).loop_depth);
    }
}

fn testify(candidates: &mut Vec<Candidate>, witness: Witness, guess: Guess) {
    let Guess { line, chain, chance } = guess;
    let index =
        candidates.iter().position(|candidate| candidate.line == line).unwrap_or_else(|| {
            candidates.push(Candidate {
                line,
                chain,
                chain_weight: 0.0,
                testimony: [0.0; WITNESSES],
            });
            candidates.len() - 1
        });
    let candidate = &mut candidates[index];
    candidate.testimony[witness as usize] += chance;
    // One line can be inlined at several places. The match knows best which, then the order.
    let weight = match witness {
        Witness::Match => chance,
        Witness::Previous => 0.2 * chance,
        _ => 0.1 * chance,
    };
    if weight > candidate.chain_weight {
        (candidate.chain, candidate.chain_weight) = (chain, weight);
    }
}

fn best_first(mut guesses: Vec<Guess>) -> Vec<Guess> {
    guesses.sort_by(|a, b| b.chance.total_cmp(&a.chance));
    guesses.truncate(GUESSES);
    guesses
}
