//! The graph and its nodes.

use pcmap_sass::Class;
use pcmap_sass::flow::{Block, BlockId, ControlFlow};
use smallvec::SmallVec;

use super::dataflow::Inputs;
use super::operation::{Form, Operation};
use super::token::Token;

/// A short list of nodes. It drops what does not fit, which bounds the work for each node.
#[derive(Clone, Copy, Debug, Default)]
pub struct Neighbours {
    nodes: [u32; 7],
    count: u32,
}

impl Neighbours {
    pub(super) fn add(&mut self, node: u32) {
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

#[derive(Clone, Debug)]
pub struct Node {
    pub class: Class,
    pub form: Form,
    /// Sorted. With those of the literals and parameters that it reads.
    pub tokens: SmallVec<[Token; 8]>,
    pub is_guarded: bool,
    pub block: BlockId,
    pub loop_depth: u32,
    /// What computes its operands, looking through copies.
    pub producers: Neighbours,
    /// The first readers of its result, looking through copies.
    pub consumers: Neighbours,
    /// The producers of its producers, and the consumers of its consumers.
    pub second_producers: Neighbours,
    pub second_consumers: Neighbours,
    /// What computes its guard, or else the condition of the branch into its block.
    pub conditions: Neighbours,
    /// What writes its first operand, and the first to read its result, copies included.
    pub source: Option<u32>,
    pub reader: Option<u32>,
    /// Whether its result is one of several that a reader may get, as where two paths meet.
    pub feeds_join: bool,
    /// The previous and the next node that little code is moved across.
    pub boundaries: [Option<u32>; 2],
    /// The first node at its branch's target that is not glue.
    pub destination: Option<u32>,
    /// The previous and the next node of its class.
    pub siblings: [Option<u32>; 2],
    /// How many nodes of its class come before it in its block, and how many after.
    pub rank: [u32; 2],
}

/// Its nodes are in an order in which they could run, so not always in that of the code.
#[derive(Debug)]
pub struct Graph {
    /// For each node, its index in the code.
    pub places: Vec<u32>,
    /// The other way round.
    pub by_place: Vec<u32>,
    pub operations: Vec<Operation>,
    pub inputs: Inputs,
    pub nodes: Vec<Node>,
    pub flow: ControlFlow<u32>,
    /// The nodes of each class, in order.
    pub by_class: Vec<Vec<u32>>,
}

impl Node {
    /// With no edges yet.
    pub(super) fn new(operation: &Operation, block: BlockId, loop_depth: u32) -> Self {
        Self {
            class: operation.class,
            form: operation.form,
            tokens: operation.tokens[..].into(),
            is_guarded: operation.guard.is_some(),
            block,
            loop_depth,
            producers: Neighbours::default(),
            consumers: Neighbours::default(),
            second_producers: Neighbours::default(),
            second_consumers: Neighbours::default(),
            conditions: Neighbours::default(),
            source: None,
            reader: None,
            feeds_join: false,
            boundaries: [None; 2],
            destination: None,
            siblings: [None; 2],
            rank: [0; 2],
        }
    }
}

impl Graph {
    pub const NODES_FOR_A_THREAD: u32 = 2048;

    pub fn node(&self, index: u32) -> &Node {
        &self.nodes[index as usize]
    }

    pub fn size(&self) -> u32 {
        self.nodes.len() as u32
    }

    /// The node before it in the code, which need not run before it.
    pub fn above(&self, node: u32) -> Option<u32> {
        Some(self.by_place[self.places[node as usize].checked_sub(1)? as usize])
    }

    /// Whether it is worth more than one thread.
    pub fn is_large(&self) -> bool {
        self.size() >= 2 * Self::NODES_FOR_A_THREAD
    }

    pub fn block_of(&self, node: &Node) -> &Block<u32> {
        &self.flow.blocks[node.block]
    }
}
