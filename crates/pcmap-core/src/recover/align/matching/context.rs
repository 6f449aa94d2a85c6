//! The last round's matches, summed up around one target node.

use std::ops::{Index, IndexMut};

use pcmap_sass::Class;
use smallvec::SmallVec;

use super::choices::Matching;
use super::order::{self, Pair};
use crate::io::threads;
use crate::recover::align::graph::Node;

/// The ways in which another target node can relate to the current one.
#[derive(Clone, Copy, Debug)]
pub enum Relation {
    Producer,
    SecondProducer,
    Consumer,
    SecondConsumer,
    FirstConsumer,
    Condition,
    Previous,
    Next,
    PreviousSibling,
    NextSibling,
    PreviousBoundary,
    NextBoundary,
    Destination,
    Source,
    Reader,
    Itself,
}

/// For each relation: the summed probability that nodes so related chose a reference node.
#[derive(Clone, Copy, Debug, Default)]
pub struct Votes([f32; Relation::Itself as usize + 1]);

impl Index<Relation> for Votes {
    type Output = f32;

    fn index(&self, relation: Relation) -> &f32 {
        &self.0[relation as usize]
    }
}

impl IndexMut<Relation> for Votes {
    fn index_mut(&mut self, relation: Relation) -> &mut f32 {
        &mut self.0[relation as usize]
    }
}

/// How many of a node's choices may be part of the best chain.
pub const ORDERED_CHOICES: usize = 3;

/// What holds for the whole round.
#[derive(Debug)]
pub struct Overview {
    /// For each reference node: the first target nodes that chose it, and the sum over all.
    pub claims: Vec<SmallVec<[(u32, f32); 2]>>,
    pub claimed: Vec<f32>,
    /// For each reference block: the mass from the whole target.
    pub from_all: Vec<f32>,
    /// For each target node: where the best chain passes it, and where its choices start.
    pub guide: Vec<u32>,
    pub first_pair: Vec<usize>,
    /// Against the best chain that only runs forward, and against the best that may jump.
    pub regrets: [Vec<f32>; 2],
    /// The rows that are no glue and have a likely match.
    placed: Vec<u32>,
}

#[derive(Debug)]
pub struct Context<'a> {
    pub matching: &'a Matching<'a>,
    pub overview: &'a Overview,
    pub row: u32,
    /// For each reference node: its entry in `votes`, where the first stands for none.
    entries: Vec<u8>,
    /// The probability that the current node's neighbours chose a reference node.
    votes: Vec<(u32, Votes)>,
    /// For each reference block: the mass from the current block, which starts at `counted`.
    pub from_block: Vec<f32>,
    counted: Option<u32>,
    /// The median of what the placed nodes around the current one chose, and those on each side of it.
    pub local_centre: u32,
    pub sides: [u32; 2],
}

impl Overview {
    pub fn new(matching: &Matching) -> Self {
        let (rows, columns) = (matching.target.size(), matching.reference.size());
        let mut claims = vec![SmallVec::new(); columns as usize];
        let mut claimed = vec![0.0; columns as usize];
        let mut from_all = vec![0.0; matching.reference.flow.blocks.len()];
        let (mut pairs, mut first_pair) = (Vec::new(), Vec::new());
        for (row, choices) in (0..).zip(&matching.choices) {
            first_pair.push(pairs.len());
            let importance = importance(matching.target.node(row));
            pairs.extend(choices.iter().take(ORDERED_CHOICES).map(|choice| Pair {
                row,
                column: choice.column,
                weight: importance * choice.probability,
            }));
            for choice in matching.likely(row) {
                let column = choice.column as usize;
                claimed[column] += choice.probability;
                from_all[matching.reference.nodes[column].block.index()] +=
                    importance * choice.probability;
                if claims[column].len() < 16 {
                    claims[column].push((row, choice.probability));
                }
            }
        }
        let sweep = |jump| order::regrets(&pairs, columns, jump);
        let regrets: [_; 2] = threads::both(
            matching.target.is_large(),
            || sweep(f64::INFINITY),
            || sweep(order::JUMP),
        )
        .into();
        let least = if matching.rounds == 0 { 0.0 } else { 0.4 };
        let is_placed = |&row: &u32| {
            !matching.target.node(row).class.is_glue() && matching.best(row).probability > least
        };
        let placed = (0..rows).filter(is_placed).collect();
        let guide = order::guide(&pairs, &regrets[1], rows, columns);
        Self { claims, claimed, from_all, guide, first_pair, regrets, placed }
    }
}

impl<'a> Context<'a> {
    pub fn new(matching: &'a Matching<'a>, overview: &'a Overview) -> Self {
        Self {
            matching,
            overview,
            row: 0,
            entries: vec![0; matching.reference.nodes.len()],
            votes: vec![Default::default()],
            from_block: vec![0.0; overview.from_all.len()],
            counted: None,
            local_centre: 0,
            sides: [0; 2],
        }
    }

    /// It is cheapest to visit the rows in order.
    pub fn move_to(&mut self, row: u32) {
        use Relation::*;
        let target = self.matching.target;
        let node = target.node(row);
        let start = target.block_of(node).range.start;
        if self.counted != Some(start) {
            self.counted
                .replace(start)
                .into_iter()
                .for_each(|old| self.count_block(old, |_, _| 0.0));
            self.count_block(start, |sum, mass| sum + mass);
        }
        self.row = row;
        self.votes.drain(1..).for_each(|(column, _)| self.entries[column as usize] = 0);
        self.vote(Producer, &node.producers);
        self.vote(SecondProducer, &node.second_producers);
        self.vote(Consumer, &node.consumers);
        self.vote(SecondConsumer, &node.second_consumers);
        self.vote(Condition, &node.conditions);
        self.vote(Previous, row.checked_sub(1).as_slice());
        self.vote(Next, Some(row + 1).filter(|&next| next < target.size()).as_slice());
        self.vote(PreviousSibling, node.siblings[0].as_slice());
        self.vote(NextSibling, node.siblings[1].as_slice());
        self.vote(FirstConsumer, node.consumers.iter().find(|&&at| at > row).copied().as_slice());
        self.vote(Destination, node.destination.as_slice());
        self.vote(PreviousBoundary, node.boundaries[0].as_slice());
        self.vote(NextBoundary, node.boundaries[1].as_slice());
        self.vote(Source, node.source.as_slice());
        self.vote(Reader, node.reader.as_slice());
        self.vote(Itself, &[row]);

        let placed = &self.overview.placed;
        let (before, after) = placed.split_at(placed.partition_point(|&other| other < row));
        let after = after.strip_prefix(&[row]).unwrap_or(after);
        let (before, after) =
            (&before[before.len().saturating_sub(3)..], &after[..after.len().min(3)]);
        // Only rows of its own block are sure to be near in the reference too.
        let is_here = |&&at: &&u32| target.node(at).block == node.block;
        let here = self.median(before.iter().chain(after).filter(is_here));
        let centre = here.or_else(|| self.median(before.iter().chain(after)));
        self.local_centre = centre.unwrap_or(self.overview.guide[row as usize]);
        self.sides =
            [before, after].map(|rows| self.median(rows.iter()).unwrap_or(self.local_centre));
    }

    fn median<'r>(&self, rows: impl Iterator<Item = &'r u32>) -> Option<u32> {
        let mut columns: SmallVec<[u32; 6]> =
            rows.map(|&row| self.matching.best(row).column).collect();
        columns.sort_unstable();
        columns.get(columns.len() / 2).copied()
    }

    fn count_block(&mut self, member: u32, update: impl Fn(f32, f32) -> f32) {
        let Matching { target, reference, .. } = self.matching;
        for row in target.block_of(target.node(member)).range.clone() {
            for choice in self.matching.likely(row) {
                let sum = &mut self.from_block[reference.node(choice.column).block.index()];
                *sum = update(*sum, importance(target.node(row)) * choice.probability);
            }
        }
    }

    fn vote(&mut self, relation: Relation, voters: &[u32]) {
        for choice in voters.iter().flat_map(|&voter| self.matching.likely(voter)) {
            // The voters and their choices are too few to overflow an entry.
            let entry = &mut self.entries[choice.column as usize];
            if *entry == 0 {
                *entry = self.votes.len() as u8;
                self.votes.push((choice.column, Votes::default()));
            }
            self.votes[usize::from(*entry)].1[relation] += choice.probability;
        }
    }

    pub fn votes_at(&self, column: Option<u32>) -> &Votes {
        let entry = column.and_then(|column| self.entries.get(column as usize));
        &self.votes[entry.copied().map_or(0, usize::from)].1
    }

    pub fn votes_for(&self, columns: &[u32]) -> Votes {
        let mut sum = Votes::default();
        for &column in columns {
            let votes = &self.votes_at(Some(column)).0;
            sum.0.iter_mut().zip(votes).for_each(|(sum, vote)| *sum += vote);
        }
        sum
    }
}

/// The weight of a node's match in placing its neighbours.
pub fn importance(node: &Node) -> f32 {
    match node.class {
        Class::Branch => 1.5,
        class if class.is_landmark() => 1.5,
        class if class.is_glue() => 0.3,
        _ => 1.0,
    }
}
