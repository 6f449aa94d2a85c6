//! Builds a graph from operations: links each node to its neighbours in data and control flow.

use pcmap_sass::Class;

use super::dataflow::{Input, Inputs};
use super::layout;
use super::node::{Graph, Neighbours, Node};
use super::operation::{Formula, Operation};
use super::token::Token;
use crate::io::threads;

/// How many copies a value is followed through.
const MOST_COPIES: usize = 12;
const MOST_TOKENS: usize = 12;

impl Graph {
    pub fn new(mut operations: Vec<Operation>) -> Self {
        let (places, flow) = layout::arrange(&mut operations);
        let unlinked = || {
            let mut nodes = Vec::with_capacity(operations.len());
            for ((id, block), depth) in flow.blocks.iter_enumerated().zip(flow.loop_depths()) {
                let node = |at: u32| Node::new(&operations[at as usize], id, depth);
                nodes.extend(block.positions().map(node));
            }
            nodes
        };
        let is_large = operations.len() >= Self::NODES_FOR_A_THREAD as usize;
        let (inputs, nodes) = threads::both(is_large, || Inputs::new(&operations, &flow), unlinked);
        let mut by_place = vec![0; places.len()];
        (0..).zip(&places).for_each(|(node, &place)| by_place[place as usize] = node);
        let mut graph =
            Self { places, by_place, operations, inputs, nodes, flow, by_class: Vec::new() };
        graph.link_directly();
        graph.link_through_copies();
        graph.link_second_steps();
        graph.link_control();
        graph.link_siblings();
        graph.link_boundaries();
        for node in &mut graph.nodes {
            node.tokens.sort_unstable();
            node.tokens.dedup();
            node.tokens.truncate(MOST_TOKENS);
        }
        graph
    }

    fn link_directly(&mut self) {
        for at in 0..self.size() {
            for writers in self.inputs.of(at).chunk_by(|a, b| a.read == b.read) {
                for input in writers.iter().filter(|input| !input.is_guard()) {
                    self.nodes[at as usize].source.get_or_insert(input.writer);
                    let writer = &mut self.nodes[input.writer as usize];
                    writer.feeds_join |= writers.len() > 1;
                    if writer.reader.is_none_or(|known| known < input.writer && input.writer < at) {
                        writer.reader = Some(at);
                    }
                }
            }
        }
    }

    fn link_through_copies(&mut self) {
        let Self { operations, inputs, nodes, .. } = self;
        let mut pending = Vec::new();
        for (at, operation) in (0..).zip(&*operations) {
            for &first in inputs.of(at) {
                let (is_guard, mut copies) = (first.is_guard(), 0);
                pending.push(first);
                while let Some(Input { writer, word, .. }) = pending.pop() {
                    let (source, word) = (&operations[writer as usize], usize::from(word));
                    if writer == at || source.class == Class::Descriptor {
                        continue;
                    }
                    if !operation.class.is_copy() {
                        nodes[writer as usize].consumers.add(at);
                    }
                    // A tensor core's many operands would crowd out its own tokens.
                    if operation.reads.len() < 8 {
                        nodes[at as usize].tokens.extend(source.slot_written(word));
                    }
                    if !source.class.is_copy() {
                        let slot = operation.slot_read(first.read.into()).filter(|_| !is_guard);
                        nodes[writer as usize].tokens.extend(slot);
                        let node = &mut nodes[at as usize];
                        if is_guard {
                            node.conditions.add(writer);
                        }
                        if !is_guard || operation.class == Class::Branch {
                            node.producers.add(writer);
                        }
                    } else if copies < MOST_COPIES {
                        copies += 1;
                        if !is_guard {
                            nodes[at as usize].tokens.extend_from_slice(passed_on(source, word));
                        }
                        let is_by_word = matches!(source.formula, Formula::Copy);
                        let is_copied = |input: &&Input| {
                            !input.is_guard() && (!is_by_word || usize::from(input.read) == word)
                        };
                        pending.extend(inputs.of(writer).iter().filter(is_copied).take(8));
                    }
                }
            }
        }
    }

    fn link_second_steps(&mut self) {
        for at in 0..self.nodes.len() {
            let step = |list: fn(&Node) -> &Neighbours| {
                let mut second = Neighbours::default();
                // Round robin, so that each neighbour adds one before the list is full.
                for turn in 0..3 {
                    let reached = list(&self.nodes[at]).iter().map(|&near| list(self.node(near)));
                    reached.filter_map(|far| far.get(turn)).for_each(|&far| second.add(far));
                }
                second
            };
            let steps = (step(|node| &node.producers), step(|node| &node.consumers));
            (self.nodes[at].second_producers, self.nodes[at].second_consumers) = steps;
        }
    }

    fn link_control(&mut self) {
        for (at, operation) in self.operations.iter().enumerate() {
            if let (None, &[only]) =
                (operation.guard, &self.block_of(&self.nodes[at]).predecessors[..])
            {
                let branch = self.node(self.flow.blocks[only].last());
                if branch.class == Class::Branch {
                    self.nodes[at].conditions = branch.conditions;
                }
            }
            let is_branch = matches!(operation.class, Class::Branch | Class::Jump);
            let Some(&to) = operation.jumps.first().filter(|_| is_branch) else { continue };
            let mut ahead = (to..self.size()).take(16);
            self.nodes[at].destination = ahead.find(|&node| !self.node(node).class.is_glue());
            if to as usize <= at {
                self.nodes[at].tokens.push(Token::modifier("backward"));
            }
        }
    }

    fn link_siblings(&mut self) {
        self.by_class = vec![Vec::new(); Class::COUNT];
        for (at, node) in self.nodes.iter().enumerate() {
            self.by_class[node.class as usize].push(at as u32);
        }
        for members in &self.by_class {
            let forward = members.windows(2).map(|pair| (0, pair[0], pair[1]));
            let backward = members.windows(2).rev().map(|pair| (1, pair[1], pair[0]));
            for (side, sibling, at) in forward.chain(backward) {
                let Node { block, rank, .. } = self.nodes[sibling as usize];
                let node = &mut self.nodes[at as usize];
                node.siblings[side] = Some(sibling);
                node.rank[side] = if block == node.block { rank[side] + 1 } else { 0 };
            }
        }
    }

    fn link_boundaries(&mut self) {
        use Class::*;
        let all = 0..self.size();
        for (side, order) in [Vec::from_iter(all.clone()), all.rev().collect()].iter().enumerate() {
            let mut latest = None;
            for &at in order {
                let node = &mut self.nodes[at as usize];
                node.boundaries[side] = latest;
                if matches!(node.class, Branch | Call | Barrier | Mbarrier | Atomic | Exit) {
                    latest = Some(at);
                }
            }
        }
    }
}

/// The tokens that a copy passes to a reader. A wide parameter load has one for each word.
fn passed_on(copy: &Operation, word: usize) -> &[Token] {
    match copy.tokens.get(word..=word) {
        Some(own) if copy.class == Class::Parameter && copy.tokens.len() == copy.writes.len() => {
            own
        }
        _ => &copy.tokens[..copy.tokens.len().min(MOST_TOKENS)],
    }
}
