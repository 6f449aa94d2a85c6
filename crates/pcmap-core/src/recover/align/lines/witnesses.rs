//! The lines that an instruction may have, and who speaks for each.

use super::{Guess, Lines};
use pcmap_sass::Class;

use crate::recover::align::matching::Matching;
use crate::recover::align::network::Evidence;
use crate::recover::align::origins::Origin;

/// Whose line speaks for a candidate.
#[derive(Clone, Copy)]
enum Witness {
    // Nodes of the reference.
    Match,
    MatchOfSameClass,
    MatchThatIsGlue,
    MatchWithBorrowedLine,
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
    PreviousSolid,
    Next,
    NextSolid,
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

const WITNESSES: usize = Witness::Surroundings as usize + 1;
/// How far it looks for an instruction that is not glue.
const SOLID_REACH: usize = 16;
/// A line with less testimony than this in all is not worth scoring.
const LEAST_TESTIMONY: f32 = 0.004;

pub struct Candidate {
    /// Its chance is how strongly its chain was spoken for.
    pub guess: Guess,
    testimony: [f32; WITNESSES],
}

impl Candidate {
    pub fn describe(&self, evidence: &mut Evidence) {
        self.testimony.into_iter().for_each(|mass| evidence.add(mass));
        for witness in [Witness::Match, Witness::Itself] {
            let chance = self.testimony[witness as usize].min(1.0);
            evidence.add(chance.sqrt().sqrt());
            evidence.add(chance.powi(16));
        }
    }
}

pub struct Hearing<'a> {
    lines: &'a Lines<'a>,
    /// For each target block: the node, branches aside, whose match comes last in the reference.
    /// `BSSY` and `BSYNC` take the line of what preceded them before ptxas reordered the block.
    latest: Vec<Option<u32>>,
    candidates: Vec<Candidate>,
}

impl<'a> Hearing<'a> {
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
        self.hear_matches(row);
        self.hear_neighbours(row);
        let is_heard = |one: &&Candidate| one.testimony.iter().sum::<f32>() > LEAST_TESTIMONY;
        self.candidates.iter().filter(is_heard)
    }

    fn origin(&self, column: Option<u32>) -> Option<Origin> {
        *self.lines.origins.get(column? as usize)?
    }

    fn hear_matches(&mut self, row: u32) {
        use Witness::*;
        let Matching { target, reference, choices, .. } = self.lines.matching;
        for (rank, choice) in choices[row as usize].iter().enumerate() {
            let (column, chance) = (choice.column, choice.chance);
            let theirs = reference.node(column);
            let (own, before) = (self.origin(Some(column)), self.origin(column.checked_sub(1)));
            let is_same_class = target.node(row).class == theirs.class;
            self.hear_origin(Match, own, chance);
            self.hear_origin(MatchOfSameClass, own.filter(|_| is_same_class), chance);
            self.hear_origin(MatchThatIsGlue, own.filter(|_| theirs.class.is_glue()), chance);
            self.hear_origin(MatchWithBorrowedLine, own.filter(|own| own.is_borrowed), chance);
            self.hear_origin(MatchThatContinuesALine, own.filter(|_| own == before), chance);
            if rank >= 2 || chance <= 0.1 {
                continue;
            }
            self.hear_origin(BeforeMatch, before, chance);
            self.hear_origin(AfterMatch, self.origin(Some(column + 1)), chance);
            for (witness, near) in
                [(ProducersOfMatch, &theirs.producers), (ConsumersOfMatch, &theirs.consumers)]
            {
                let near = &near[..near.len().min(3)];
                for &column in near {
                    self.hear_origin(
                        witness,
                        self.origin(Some(column)),
                        chance / near.len() as f32,
                    );
                }
            }
        }
    }

    fn hear_neighbours(&mut self, row: u32) {
        use Witness::*;
        let matching @ Matching { target, reference, .. } = self.lines.matching;
        let node = target.node(row);
        let is_solid = |&at: &u32| !target.node(at).class.is_glue();
        let previous_solid = (0..row).rev().take(SOLID_REACH).find(is_solid);
        let next_solid = (row + 1..target.size()).take(SOLID_REACH).find(is_solid);
        let block_end = target.block_of(node).last();
        self.hear(Itself, &[row]);
        self.hear(Previous, row.checked_sub(1).as_slice());
        self.hear(SecondPrevious, row.checked_sub(2).as_slice());
        self.hear(PreviousSolid, previous_solid.as_slice());
        self.hear(Next, &[row + 1]);
        self.hear(NextSolid, next_solid.as_slice());
        self.hear(FirstConsumer, node.consumers.iter().copied().find(|&at| at > row).as_slice());
        self.hear(Consumers, &node.consumers[..node.consumers.len().min(4)]);
        self.hear(Producers, &node.producers[..node.producers.len().min(4)]);
        self.hear(Conditions, node.conditions.first().copied().as_slice());
        self.hear(EndOfBlock, &[block_end]);
        self.hear(Surroundings, &[row.wrapping_sub(3), row + 2, row + 3]);
        if !node.class.is_glue() {
            return;
        }
        let latest_in = |block: Option<usize>| self.latest[block?];
        let (latest, latest_before) =
            (latest_in(Some(node.block.index())), latest_in(node.block.index().checked_sub(1)));
        self.hear(LatestInBlock, latest.as_slice());
        self.hear(LatestInPreviousBlock, latest_before.as_slice());
        let last_consumer =
            node.consumers.iter().copied().max_by_key(|&at| matching.best(at).column);
        self.hear(LastConsumer, last_consumer.as_slice());
        let end = matching.best(block_end);
        self.hear_origin(BeforeMatchOfBlockEnd, self.origin(end.column.checked_sub(1)), end.chance);
        if let Some(next) = next_solid.map(|next| matching.best(next)) {
            let start = reference.block_of(reference.node(next.column)).range.start;
            self.hear_origin(
                BeforeBlockOfNextMatch,
                self.origin(start.checked_sub(1)),
                next.chance,
            );
        }
    }

    /// The rows share one voice. Those outside the routine say nothing.
    fn hear(&mut self, witness: Witness, rows: &[u32]) {
        let least = if matches!(witness, Witness::Itself) { 0.0 } else { 0.05 };
        for guesses in rows.iter().filter_map(|&row| self.lines.guesses.get(row as usize)) {
            for guess in guesses.iter().filter(|guess| guess.chance > least) {
                self.testify(witness, Guess { chance: guess.chance / rows.len() as f32, ..*guess });
            }
        }
    }

    fn hear_origin(&mut self, witness: Witness, origin: Option<Origin>, chance: f32) {
        if let Some(Origin { line, chain, .. }) = origin {
            self.testify(witness, Guess { line, chain, chance });
        }
    }

    fn testify(&mut self, witness: Witness, guess: Guess) {
        let known = self.candidates.iter().position(|one| one.guess.line == guess.line);
        let index = known.unwrap_or_else(|| {
            let guess = Guess { chance: 0.0, ..guess };
            self.candidates.push(Candidate { guess, testimony: [0.0; WITNESSES] });
            self.candidates.len() - 1
        });
        let candidate = &mut self.candidates[index];
        candidate.testimony[witness as usize] += guess.chance;
        // One line can be inlined at several places. The match knows best which, then the order.
        let say = match witness {
            Witness::Match => 1.0,
            Witness::Previous => 0.2,
            _ => 0.1,
        };
        if say * guess.chance > candidate.guess.chance {
            candidate.guess = Guess { chance: say * guess.chance, ..guess };
        }
    }
}
