//! Builds a graph from operations: links each node to its neighbours in data and control flow.

use pcmap_sass::Class;
use pcmap_sass::flow::{ControlFlow, Exit, NearbyDefinitions, Step};

use super::node::{Graph, Neighbours, Node};
use super::operation::Operation;
use super::token::Token;

/// A value that an operation reads.
#[derive(Clone, Copy)]
struct Input {
    writer: u32,
    /// The register that the writer leaves it in.
    register: u32,
    /// The register that the reader takes it from, after any copies.
    read: u32,
    is_guard: bool,
}

/// How many copies a value is followed through.
const MOST_COPIES: usize = 12;
const MOST_TOKENS: usize = 12;

impl Graph {
    pub fn new(operations: &[Operation]) -> Self {
        let flow = control_flow(operations);
        let mut nodes = Vec::with_capacity(operations.len());
        for ((id, block), depth) in flow.blocks.iter_enumerated().zip(flow.loop_depths()) {
            nodes
                .extend(block.positions().map(|at| Node::new(&operations[at as usize], id, depth)));
        }
        let mut graph = Self { nodes, flow, by_class: Vec::new() };
        graph.link_dataflow(operations);
        graph.link_second_steps();
        graph.link_control(operations);
        graph.link_siblings();
        for node in &mut graph.nodes {
            node.tokens.sort_unstable();
            node.tokens.dedup();
            node.tokens.truncate(MOST_TOKENS);
        }
        graph
    }

    /// For each operation, the writers of the registers that it reads.
    fn inputs(&self, operations: &[Operation]) -> Vec<Vec<Input>> {
        let steps = operations.iter().map(|operation| Step {
            reads: Vec::new(),
            writes: operation.writes.clone(),
            is_conditional: operation.guard.is_some(),
            is_opaque: false,
        });
        let mut nearby = NearbyDefinitions::new(&self.flow, steps);
        let mut inputs: Vec<Vec<Input>> = Vec::with_capacity(operations.len());
        for (at, operation) in operations.iter().enumerate() {
            let reads = operation.reads.iter().take(32).map(|&register| (register, false));
            let mut own = Vec::new();
            for (register, is_guard) in reads.chain(operation.guard.map(|guard| (guard, true))) {
                let found = nearby.reaching(self.nodes[at].block, at as u32, register);
                own.extend(found.iter().map(|&writer| Input {
                    writer,
                    register,
                    read: register,
                    is_guard,
                }));
            }
            inputs.push(own);
        }
        inputs
    }

    fn link_dataflow(&mut self, operations: &[Operation]) {
        let inputs = self.inputs(operations);
        let mut pending = Vec::new();
        for at in 0..operations.len() {
            let class = operations[at].class;
            pending.clone_from(&inputs[at]);
            let (mut next, mut copies) = (0, 0);
            while let Some(&Input { writer, register, read, is_guard }) = pending.get(next) {
                next += 1;
                let source = &operations[writer as usize];
                if writer as usize == at || source.class == Class::Descriptor {
                    continue;
                }
                let is_operand = !is_guard || class == Class::Branch;
                if !class.is_copy() {
                    self.nodes[writer as usize].consumers.add(at as u32);
                }
                self.nodes[at].tokens.extend(source.slots_written(register));
                if !source.class.is_copy() {
                    self.nodes[writer as usize].tokens.extend(operations[at].slots_read(read));
                    let node = &mut self.nodes[at];
                    if is_guard {
                        node.conditions.add(writer);
                    }
                    if is_operand {
                        node.producers.add(writer);
                    }
                } else if copies < MOST_COPIES {
                    copies += 1;
                    self.nodes[at].tokens.extend(passed_on(source, register));
                    let values = inputs[writer as usize].iter().filter(|input| !input.is_guard);
                    pending.extend(values.take(8).map(|&input| Input { read, is_guard, ..input }));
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

    fn link_control(&mut self, operations: &[Operation]) {
        for (at, operation) in operations.iter().enumerate() {
            if let (None, &[only]) =
                (operation.guard, &self.block_of(&self.nodes[at]).predecessors[..])
            {
                let branch = self.node(self.flow.blocks[only].last());
                if branch.class == Class::Branch {
                    self.nodes[at].conditions = branch.conditions;
                }
            }
            let Some(&to) = operation.jumps.first() else { continue };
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
}

fn control_flow(operations: &[Operation]) -> ControlFlow<u32> {
    let (mut entries, mut exits) = (Vec::new(), Vec::new());
    for (at, operation) in (0..).zip(operations) {
        if operation.stops || operation.class == Class::Branch {
            let next = (!operation.stops).then_some(at + 1);
            let targets = next.into_iter().chain(operation.jumps.iter().copied()).collect();
            exits.push(Exit { at, targets, callee: None });
        }
        // Code that only an unknown edge leads to has loops too.
        entries.extend(operation.stops.then_some(at + 1));
    }
    ControlFlow::new(operations.len(), &entries, &exits)
}

/// The tokens that a copy passes to a reader. A wide parameter load has one for each register.
fn passed_on(copy: &Operation, register: u32) -> &[Token] {
    let is_split = copy.class == Class::Parameter && copy.tokens.len() == copy.writes.len();
    match copy.writes.iter().take(8).position(|&written| written == register) {
        Some(part) if is_split => &copy.tokens[part..=part],
        _ => &copy.tokens[..copy.tokens.len().min(MOST_TOKENS)],
    }
}
