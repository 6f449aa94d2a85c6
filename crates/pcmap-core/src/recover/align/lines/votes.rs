//! The lines that an instruction may have, and the votes for each.

use smallvec::SmallVec;

use super::guesses::{Guess, Lines};
use crate::recover::align::graph::Node;
use crate::recover::align::matching::Matching;
use crate::recover::align::model::question::Question;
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
    EndOfMatchedBlock,
    EndOfBlockOfLatest,
    EndOfBlockOfPrevious,
    EndOfBlockOfNext,
    FirstWithItsResult,
    /// What has no line gets that of the statement above it, whether or not that runs before it.
    AboveMatch,
    AboveMatchedBlock,
    AboveBlockOfNextMatch,
    // Nodes of the target, with the lines that the last round gave them.
    Itself,
    Previous,
    SecondPrevious,
    PreviousNonGlue,
    Next,
    NextNonGlue,
    FirstConsumer,
    LastConsumer,
    EarliestConsumer,
    EarliestConsumerInBlock,
    LatestProducer,
    Source,
    Reader,
    LikeNeighbour,
    EarliestInBlock,
    Consumers,
    Producers,
    Conditions,
    EndOfBlock,
    LatestInBlock,
    LatestInPreviousBlock,
    PreviousInCode,
    PreviousOfItsOwn,
    NextOfItsOwn,
    Surroundings,
}

const VOTERS: usize = Voter::Surroundings as usize + 1;
/// How far it looks for an instruction that is not glue.
const NON_GLUE_REACH: usize = 16;
const SURE_MATCH: f32 = 0.98;
/// A line with fewer votes than this in all is not worth scoring.
const LEAST_VOTES: f32 = 0.004;

pub struct Candidate {
    pub guess: Guess,
    votes: [f32; VOTERS],
}

impl Candidate {
    /// `statement` is the PTX node that it stands for.
    pub fn describe(&self, statement: Option<&Node>, question: &mut Question) {
        question.start_choice();
        statement.inspect(|node| question.add_counterpart(node));
        self.votes.into_iter().for_each(|mass| question.add(mass));
        for voter in [Voter::Match, Voter::Itself] {
            let probability = self.votes[voter as usize].min(1.0);
            question.add(probability.sqrt().sqrt());
            question.add(probability.powi(16));
        }
    }
}

pub struct Ballot<'a> {
    lines: &'a Lines<'a>,
    candidates: Vec<Candidate>,
}

impl<'a> Ballot<'a> {
    pub fn new(lines: &'a Lines<'a>) -> Self {
        Self { lines, candidates: Vec::new() }
    }

    pub fn candidates_for(&mut self, row: u32) -> impl Iterator<Item = &Candidate> {
        self.candidates.clear();
        self.poll_matches(row);
        self.poll_neighbours(row);
        self.poll_for_glue(row);
        let has_votes = |one: &&Candidate| one.votes.iter().sum::<f32>() > LEAST_VOTES;
        self.candidates.iter().filter(has_votes)
    }

    fn origin(&self, column: Option<u32>) -> Option<Origin> {
        *self.lines.origins.get(column? as usize)?
    }

    fn poll_matches(&mut self, row: u32) {
        use Voter::*;
        let Matching { target, reference, choices, values, .. } = self.lines.matching;
        self.vote_origin(
            FirstWithItsResult,
            self.origin(values.columns(row)[0].first().copied()),
            1.0,
        );
        for (rank, choice) in choices[row as usize].iter().enumerate() {
            let (column, weight) = (choice.column, choice.probability);
            let theirs = reference.node(column);
            let (own, before) = (self.origin(Some(column)), self.origin(column.checked_sub(1)));
            let is_same_class = target.node(row).class == theirs.class;
            self.vote_origin(Match, own, weight);
            self.vote_origin(MatchOfSameClass, own.filter(|_| is_same_class), weight);
            self.vote_origin(MatchThatIsGlue, own.filter(|_| theirs.class.is_glue()), weight);
            self.vote_origin(MatchWithInheritedLine, own.filter(|own| own.is_inherited), weight);
            self.vote_origin(
                MatchThatContinuesALine,
                own.filter(|own| before.is_some_and(|it| it.chain == own.chain)),
                weight,
            );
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

    fn non_glue_around(&self, row: u32) -> [Option<u32>; 2] {
        let target = self.lines.matching.target;
        let is_not_glue = |&at: &u32| !target.node(at).class.is_glue();
        let previous = (0..row).rev().take(NON_GLUE_REACH).find(is_not_glue);
        [previous, (row + 1..target.size()).take(NON_GLUE_REACH).find(is_not_glue)]
    }

    fn poll_neighbours(&mut self, row: u32) {
        use Voter::*;
        let matching @ Matching { target, .. } = self.lines.matching;
        let node = target.node(row);
        let column = |&at: &u32| matching.best(at).column;
        let consumers = node.consumers.iter().copied();
        self.vote_rows(Itself, &[row]);
        self.vote_rows(Previous, row.checked_sub(1).as_slice());
        self.vote_rows(Next, &[row + 1]);
        self.vote_rows(FirstConsumer, consumers.clone().find(|&at| at > row).as_slice());
        self.vote_rows(EarliestConsumer, consumers.min_by_key(column).as_slice());
        self.vote_rows(Consumers, &node.consumers[..node.consumers.len().min(4)]);
        self.vote_rows(Producers, &node.producers[..node.producers.len().min(4)]);
        self.vote_rows(
            LatestProducer,
            node.producers.iter().copied().max_by_key(column).as_slice(),
        );
        self.vote_rows(Source, node.source.as_slice());
        self.vote_rows(Reader, node.reader.as_slice());
        self.vote_rows(Conditions, node.conditions.first().copied().as_slice());
    }

    /// These matter only where a node's own match says little.
    fn poll_for_glue(&mut self, row: u32) {
        use Voter::*;
        let matching @ Matching { target, reference, .. } = self.lines.matching;
        let (node, own) = (target.node(row), matching.best(row));
        if !node.class.is_glue()
            && own.probability > SURE_MATCH
            && !self.lines.repeats[row as usize]
        {
            return;
        }
        let [previous, next] = self.non_glue_around(row);
        let (block, column) = (target.block_of(node), |&at: &u32| matching.best(at).column);
        let [earliest, latest] = self.lines.extremes[node.block.index()];
        let latest_before =
            node.block.index().checked_sub(1).and_then(|it| self.lines.extremes[it][1]);
        let consumers = node.consumers.iter().copied();
        // It has the line of a statement of its own kind, and so takes none from a neighbour.
        let has_own = |&at: &u32| {
            let (own, best) = (matching.best(at), self.lines.guesses[at as usize].first());
            let key = self.origin(Some(own.column)).map(|origin| origin.key);
            !target.node(at).class.is_glue()
                && !self.lines.repeats[at as usize]
                && matching.affinity.kinship(at, own.column).fit > 0.5
                && best.is_some_and(|best| Some(best.key) == key && best.probability > 0.5)
        };
        let of_their_own = [
            (0..row).rev().take(NON_GLUE_REACH).find(has_own),
            (row + 1..target.size()).take(NON_GLUE_REACH).find(has_own),
        ];
        let is_alike = |&at: &u32| {
            let other = target.node(at);
            (other.class, other.feeds_join, other.block)
                == (node.class, node.feeds_join, node.block)
        };
        let alike = node.siblings.into_iter().flatten().filter(is_alike);
        self.vote_rows(LikeNeighbour, &alike.collect::<SmallVec<[_; 2]>>());
        self.vote_rows(Surroundings, &[row.wrapping_sub(3), row + 2, row + 3]);
        for (voter, at) in [
            (SecondPrevious, row.checked_sub(2)),
            (PreviousInCode, target.above(row)),
            (PreviousOfItsOwn, of_their_own[0]),
            (NextOfItsOwn, of_their_own[1]),
            (PreviousNonGlue, previous),
            (NextNonGlue, next),
            (EndOfBlock, Some(block.last())),
            (EarliestInBlock, earliest),
            (LatestInBlock, latest),
            (LatestInPreviousBlock, latest_before),
            (LastConsumer, consumers.clone().max_by_key(column)),
            (
                EarliestConsumerInBlock,
                consumers.filter(|at| block.range.contains(at)).min_by_key(column),
            ),
        ] {
            self.vote_rows(voter, at.as_slice());
        }
        let block_of = |column| reference.block_of(reference.node(column));
        let end_of = |column| Some(block_of(column).last());
        let above_block = |column| reference.above(block_of(column).range.start);
        let places: [(_, _, &dyn Fn(u32) -> Option<u32>); 9] = [
            (AboveMatch, Some(row), &|column| reference.above(column)),
            (AboveMatchedBlock, Some(row), &above_block),
            (AboveBlockOfNextMatch, next, &above_block),
            (BeforeMatchOfBlockEnd, Some(block.last()), &|column| column.checked_sub(1)),
            (BeforeBlockOfNextMatch, next, &|column| block_of(column).range.start.checked_sub(1)),
            (EndOfMatchedBlock, Some(row), &end_of),
            (EndOfBlockOfLatest, latest, &end_of),
            (EndOfBlockOfPrevious, previous, &end_of),
            (EndOfBlockOfNext, next, &end_of),
        ];
        for (voter, at, place) in places {
            if let Some(choice) = at.map(|at| matching.best(at)) {
                self.vote_origin(voter, self.origin(place(choice.column)), choice.probability);
            }
        }
    }

    /// The rows share one vote. Those outside the routine are skipped.
    fn vote_rows(&mut self, voter: Voter, rows: &[u32]) {
        let least = if matches!(voter, Voter::Itself) { 0.0 } else { 0.1 };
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
        if let Some(Origin { key, chain, .. }) = origin {
            self.vote(voter, Guess { key, chain, probability });
        }
    }

    fn vote(&mut self, voter: Voter, guess: Guess) {
        let known = self.candidates.iter().position(|one| one.guess.key == guess.key);
        let index = known.unwrap_or_else(|| {
            let guess = Guess { probability: 0.0, ..guess };
            self.candidates.push(Candidate { guess, votes: [0.0; VOTERS] });
            self.candidates.len() - 1
        });
        self.candidates[index].votes[voter as usize] += guess.probability;
    }
}
