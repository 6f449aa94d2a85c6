//! The last round's matches, summed up around one target node.

use std::ops::{Index, IndexMut};

use pcmap_sass::Class;

use super::choices::Matching;
use super::order::{self, Pair};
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
    Destination,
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

#[derive(Debug)]
pub struct Context<'a> {
    pub matching: &'a Matching<'a>,
    pub row: u32,
    /// For each reference node: the probability that the current node's neighbours chose it.
    pub votes: Vec<Votes>,
    voted: Vec<u32>,
    /// For each reference node: the first target nodes that chose it, and the sum over all.
    pub claims: Vec<Vec<(u32, f32)>>,
    pub claimed: Vec<f32>,
    /// For each reference block: the mass from the current block, and from the whole target.
    pub from_block: Vec<f32>,
    pub from_all: Vec<f32>,
    /// For each target node: where the best chain passes it, and where its choices start.
    pub guide: Vec<u32>,
    pub first_pair: Vec<usize>,
    pub regrets: Vec<f32>,
    /// The median of what the nodes around the current one chose.
    pub local_centre: u32,
}

impl<'a> Context<'a> {
    pub fn new(matching: &'a Matching<'a>) -> Self {
        let (rows, columns) = (matching.target.size(), matching.reference.size());
        let mut claims = vec![Vec::new(); columns as usize];
        let mut claimed = vec![0.0; columns as usize];
        let mut from_all = vec![0.0; matching.reference.flow.blocks.len()];
        let (mut pairs, mut first_pair) = (Vec::new(), Vec::new());
        for (row, choices) in (0..).zip(&matching.choices) {
            first_pair.push(pairs.len());
            let importance = importance(matching.target.node(row));
            pairs.extend(choices.iter().map(|choice| Pair {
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
        let regrets = order::regrets(&pairs, columns);
        Self {
            matching,
            row: 0,
            votes: vec![Votes::default(); columns as usize],
            voted: Vec::new(),
            claims,
            claimed,
            from_block: vec![0.0; from_all.len()],
            from_all,
            guide: order::guide(&pairs, &regrets, rows, columns),
            first_pair,
            regrets,
            local_centre: 0,
        }
    }

    /// Rows must be visited in order.
    pub fn move_to(&mut self, row: u32) {
        use Relation::*;
        let target = self.matching.target;
        let node = target.node(row);
        let block = &target.block_of(node).range;
        if row == block.start {
            self.count_block(self.row, |_, _| 0.0);
            self.count_block(row, |sum, mass| sum + mass);
        }
        self.row = row;
        for column in self.voted.drain(..) {
            self.votes[column as usize] = Votes::default();
        }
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
        self.vote(Itself, &[row]);

        let mut around = [0; 7];
        let window = row.saturating_sub(3)..target.size().min(row + 4);
        let count = window.len();
        around
            .iter_mut()
            .zip(window)
            .for_each(|(slot, near)| *slot = self.matching.best(near).column);
        around[..count].sort_unstable();
        self.local_centre = around[count / 2];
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
            self.votes[choice.column as usize][relation] += choice.probability;
            self.voted.push(choice.column);
        }
    }

    pub fn votes_for(&self, columns: &[u32]) -> Votes {
        let mut sum = Votes::default();
        for &column in columns {
            let votes = &self.votes[column as usize].0;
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
