//! A routine as a graph: each instruction with its tokens and its neighbours in dataflow.

mod dataflow;
pub(super) mod from_listing;
pub(super) mod from_ptx;
pub(super) mod from_sass;
mod listed_tokens;
mod operation;
mod ptx_opcode;

pub use operation::{Class, Form, Token, TokenKind};

use self::dataflow::{Block, Definitions};
use self::operation::Operation;

/// A short list of nodes. It drops what does not fit, which bounds the work for each node.
#[derive(Clone, Copy, Debug, Default)]
pub struct Neighbours {
    nodes: [u32; 7],
    count: u32,
}

impl Neighbours {
    fn add(&mut self, node: u32) {
        if (self.count as usize) < self.nodes.len() && !self.contains(&node) {
            self.nodes[self.count as usize] = node;
            self.count += 1;
        }
    }
}

impl std::ops::Deref for Neighbours {
    type Target = [u32];

    fn deref(&self) -> &[u32] {
        &self.nodes[..self.count as usize]
    }
}

#[derive(Clone, Debug, Default)]
pub struct Node {
    pub class: Class,
    pub form: Form,
    /// Sorted. With those of the literals and parameters that it reads.
    pub tokens: Vec<Token>,
    pub is_guarded: bool,
    pub block: u32,
    /// What computes its operands, looking through copies.
    pub producers: Neighbours,
    /// The first readers of its result, looking through copies.
    pub consumers: Neighbours,
    pub second_producers: Neighbours,
    pub second_consumers: Neighbours,
    /// What computes its guard, or else the condition of the branch into its block.
    pub conditions: Neighbours,
    /// The first instruction of substance where it branches to.
    pub destination: Option<u32>,
    /// The previous and the next node of its class.
    pub siblings: [Option<u32>; 2],
    /// How many nodes of its class come before it in its block, and how many after.
    pub rank: [u32; 2],
}

#[derive(Clone, Debug, Default)]
pub struct Graph {
    pub nodes: Vec<Node>,
    pub blocks: Vec<Block>,
    /// The nodes of each class, in order.
    pub by_class: Vec<Vec<u32>>,
}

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
const COPIES: usize = 12;
const TOKENS: usize = 12;

impl Graph {
    pub fn new(operations: &[Operation]) -> Self {
        let (blocks, block_of) = dataflow::blocks(operations);
        let nodes = operations.iter().zip(&block_of).map(|(operation, &block)| Node {
            class: operation.class,
            form: operation.form,
            tokens: operation.tokens.clone(),
            is_guarded: operation.guard.is_some(),
            block,
            ..Node::default()
        });
        let mut graph = Self { nodes: nodes.collect(), blocks, by_class: Vec::new() };
        graph.link_dataflow(operations);
        graph.link_second_steps();
        graph.link_control(operations);
        graph.link_siblings();
        for node in &mut graph.nodes {
            node.tokens.sort_unstable();
            node.tokens.dedup();
            node.tokens.truncate(TOKENS);
        }
        graph
    }

    pub fn node(&self, index: u32) -> &Node {
        &self.nodes[index as usize]
    }

    pub fn size(&self) -> u32 {
        self.nodes.len() as u32
    }

    pub fn block_of(&self, node: &Node) -> &Block {
        &self.blocks[node.block as usize]
    }

    /// For each operation, the writers of the registers that it reads.
    fn inputs(&self, operations: &[Operation]) -> Vec<Vec<Input>> {
        let mut definitions = Definitions::new(operations, &self.blocks);
        let mut found = Vec::new();
        let mut inputs: Vec<Vec<Input>> = Vec::with_capacity(operations.len());
        for (at, operation) in operations.iter().enumerate() {
            let reads = operation.reads.iter().take(32).map(|&register| (register, false));
            let mut own = Vec::new();
            for (register, is_guard) in reads.chain(operation.guard.map(|guard| (guard, true))) {
                definitions.reaching(register, at as u32, self.nodes[at].block, &mut found);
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
                } else if copies < COPIES {
                    copies += 1;
                    self.nodes[at].tokens.extend(handed_on(source, register));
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
                // In turns, so that each neighbour is heard before the list is full.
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
                let branch = self.node(self.blocks[only as usize].range.end - 1);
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

/// The tokens that a copy passes to a reader. A wide parameter load has one for each register.
fn handed_on(copy: &Operation, register: u32) -> &[Token] {
    let is_split = copy.class == Class::Parameter && copy.tokens.len() == copy.writes.len();
    match copy.writes.iter().take(8).position(|&written| written == register) {
        Some(part) if is_split => &copy.tokens[part..=part],
        _ => &copy.tokens[..copy.tokens.len().min(TOKENS)],
    }
}
