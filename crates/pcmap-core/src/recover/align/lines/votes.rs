//! The lines that an instruction may have, and the votes for each.

use pcmap_sass::Class;

use super::guesses::{Guess, Lines};
use crate::recover::align::matching::Matching;
use crate::recover::align::network::Features;
use crate::recover::align::origins::Origin;

/// A node that votes for its own line.
#[derive(Clone, Copy)]
enum Voter {
    // Nodes of the reference.
    Match,
    MatchOfSameClass,
    MatchThatIsGlue,
    MatchWithInheritedLine,
    MatchThatContinuesALine,
    BeforeMatch,
    AfterMatch,
    ProducersOfMatch,
    ConsumersOfMatch,
    BeforeMatchOfBlockEnd,
    BeforeBlockOfNextMatch,
    // Nodes of the target, with the lines that the last round gave them.
    Itself,
    Previous,
    SecondPrevious,
    PreviousNonGlue,
    Next,
    NextNonGlue,
    FirstConsumer,
    LastConsumer,
    Consumers,
    Producers,
    Conditions,
    EndOfBlock,
    LatestInBlock,
    LatestInPreviousBlock,
    Surroundings,
}

const VOTERS: usize = Voter::Surroundings as usize + 1;
/// How far it looks for an instruction that is not glue.
const NON_GLUE_REACH: usize = 16;
/// A line with fewer votes than this in all is not worth scoring.
const LEAST_VOTES: f32 = 0.004;

pub struct Candidate {
    /// Its probability is the weighted vote that chose its chain.
    pub guess: Guess,
    votes: [f32; VOTERS],
}

impl Candidate {
    pub fn describe(&self, features: &mut Features) {
        self.votes.into_iter().for_each(|mass| features.add(mass));
        for voter in [Voter::Match, Voter::Itself] {
            let probability = self.votes[voter as usize].min(1.0);
            features.add(probability.sqrt().sqrt());
            features.add(probability.powi(16));
        }
    }
}

pub struct Ballot<'a> {
    lines: &'a Lines<'a>,
    /// For each target block: the node, branches aside, whose match comes last in the reference.
    /// `BSSY` and `BSYNC` take the line of what preceded them before ptxas reordered the block.
    latest: Vec<Option<u32>>,
    candidates: Vec<Candidate>,
}

impl<'a> Ballot<'a> {
    pub fn new(lines: &'a Lines<'a>) -> Self {
        let target = lines.matching.target;
        let latest = target.flow.blocks.iter().map(|block| {
            let computes = |&row: &u32| {
                let class = target.node(row).class;
                !class.is_glue() && class != Class::Branch
            };
            block.range.clone().filter(computes).max_by_key(|&row| lines.matching.best(row).column)
        });
        Self { lines, latest: latest.collect(), candidates: Vec::new() }
    }

    pub fn candidates_for(&mut self, row: u32) -> impl Iterator<Item = &Candidate> {
        self.candidates.clear();
        self.poll_matches(row);
        self.poll_neighbours(row);
        let has_votes = |one: &&Candidate| one.votes.iter().sum::<f32>() > LEAST_VOTES;
        self.candidates.iter().filter(has_votes)
    }

    fn origin(&self, column: Option<u32>) -> Option<Origin> {
        *self.lines.origins.get(column? as usize)?
    }

    fn poll_matches(&mut self, row: u32) {
        use Voter::*;
        let Matching { target, reference, choices, .. } = self.lines.matching;
        for (rank, choice) in choices[row as usize].iter().enumerate() {
            let (column, weight) = (choice.column, choice.probability);
            let theirs = reference.node(column);
            let (own, before) = (self.origin(Some(column)), self.origin(column.checked_sub(1)));
            let is_same_class = target.node(row).class == theirs.class;
            self.vote_origin(Match, own, weight);
            self.vote_origin(MatchOfSameClass, own.filter(|_| is_same_class), weight);
            self.vote_origin(MatchThatIsGlue, own.filter(|_| theirs.class.is_glue()), weight);
            self.vote_origin(MatchWithInheritedLine, own.filter(|own| own.is_inherited), weight);
            self.vote_origin(MatchThatContinuesALine, own.filter(|_| own == before), weight);
            if rank >= 2 || weight <= 0.1 {
                continue;
            }
            self.vote_origin(BeforeMatch, before, weight);
            self.vote_origin(AfterMatch, self.origin(Some(column + 1)), weight);
            for (voter, near) in
                [(ProducersOfMatch, &theirs.producers), (ConsumersOfMatch, &theirs.consumers)]
            {
                let near = &near[..near.len().min(3)];
                for &column in near {
                    self.vote_origin(voter, self.origin(Some(column)), weight / near.len() as f32);
                }
            }
        }
    }

    fn poll_neighbours(&mut self, row: u32) {
        use Voter::*;
        let matching @ Matching { target, reference, .. } = self.lines.matching;
        let node = target.node(row);
        let is_not_glue = |&at: &u32| !target.node(at).class.is_glue();
        let previous_non_glue = (0..row).rev().take(NON_GLUE_REACH).find(is_not_glue);
        let next_non_glue = (row + 1..target.size()).take(NON_GLUE_REACH).find(is_not_glue);
        let block_end = target.block_of(node).last();
        self.vote_rows(Itself, &[row]);
        self.vote_rows(Previous, row.checked_sub(1).as_slice());
        self.vote_rows(SecondPrevious, row.checked_sub(2).as_slice());
        self.vote_rows(PreviousNonGlue, previous_non_glue.as_slice());
        self.vote_rows(Next, &[row + 1]);
        self.vote_rows(NextNonGlue, next_non_glue.as_slice());
        self.vote_rows(
            FirstConsumer,
            node.consumers.iter().copied().find(|&at| at > row).as_slice(),
        );
        self.vote_rows(Consumers, &node.consumers[..node.consumers.len().min(4)]);
        self.vote_rows(Producers, &node.producers[..node.producers.len().min(4)]);
        self.vote_rows(Conditions, node.conditions.first().copied().as_slice());
        self.vote_rows(EndOfBlock, &[block_end]);
        self.vote_rows(Surroundings, &[row.wrapping_sub(3), row + 2, row + 3]);
        if !node.class.is_glue() {
            return;
        }
        let latest_in = |block: Option<usize>| self.latest[block?];
        let (latest, latest_before) =
            (latest_in(Some(node.block.index())), latest_in(node.block.index().checked_sub(1)));
        self.vote_rows(LatestInBlock, latest.as_slice());
        self.vote_rows(LatestInPreviousBlock, latest_before.as_slice());
        let last_consumer =
            node.consumers.iter().copied().max_by_key(|&at| matching.best(at).column);
        self.vote_rows(LastConsumer, last_consumer.as_slice());
        let end = matching.best(block_end);
        self.vote_origin(
            BeforeMatchOfBlockEnd,
            self.origin(end.column.checked_sub(1)),
            end.probability,
        );
        if let Some(next) = next_non_glue.map(|next| matching.best(next)) {
            let start = reference.block_of(reference.node(next.column)).range.start;
            self.vote_origin(
                BeforeBlockOfNextMatch,
                self.origin(start.checked_sub(1)),
                next.probability,
            );
        }
    }

    /// The rows share one vote. Those outside the routine are skipped.
    fn vote_rows(&mut self, voter: Voter, rows: &[u32]) {
        let least = if matches!(voter, Voter::Itself) { 0.0 } else { 0.05 };
        for guesses in rows.iter().filter_map(|&row| self.lines.guesses.get(row as usize)) {
            for guess in guesses.iter().filter(|guess| guess.probability > least) {
                self.vote(
                    voter,
                    Guess { probability: guess.probability / rows.len() as f32, ..*guess },
                );
            }
        }
    }

    fn vote_origin(&mut self, voter: Voter, origin: Option<Origin>, probability: f32) {
        if let Some(Origin { line, chain, .. }) = origin {
            self.vote(voter, Guess { line, chain, probability });
        }
    }

    fn vote(&mut self, voter: Voter, guess: Guess) {
        let known = self.candidates.iter().position(|one| one.guess.line == guess.line);
        let index = known.unwrap_or_else(|| {
            let guess = Guess { probability: 0.0, ..guess };
            self.candidates.push(Candidate { guess, votes: [0.0; VOTERS] });
            self.candidates.len() - 1
        });
        let candidate = &mut self.candidates[index];
        candidate.votes[voter as usize] += guess.probability;
        // A line can be inlined at several places. The match's chain is trusted most, and then
        // the previous instruction's.
        let trust = match voter {
            Voter::Match => 1.0,
            Voter::Previous => 0.2,
            _ => 0.1,
        };
        if trust * guess.probability > candidate.guess.probability {
            candidate.guess = Guess { probability: trust * guess.probability, ..guess };
        }
    }
}
