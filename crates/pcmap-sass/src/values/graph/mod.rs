//! Every integer value of a section as one graph, in static single-assignment form.
//!
//! It is built in one pass, so any number of questions cost time in proportion to the code. Equal
//! computations are one node. A node stands for the last time that a thread computed it.

mod bases;
mod build;
mod evaluate;
mod since;
mod spans;

use std::ops::Range;

use foldhash::HashMap;
use index_vec::{IndexVec, define_index_type};
use smallvec::SmallVec;

pub use self::bases::{Base, BaseKind, Bases};
pub use self::evaluate::{Evaluator, Inputs, Lanes};
pub use self::spans::{Rank, Span};
use super::{Operator, Source};
use crate::flow::{BlockId, Position};
use crate::{Code, Memory, Offset, Register, Sm};

define_index_type! {
    /// An index into a [`ValueGraph`]. Operands come first, except where a loop feeds a value back.
    pub struct NodeId = u32;
}

impl NodeId {
    /// What an instruction that is not known leaves in every register. It equals nothing.
    pub const UNKNOWN: Self = Self::from_raw_unchecked(0);
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Node {
    Known(u32),
    Source(Source),
    Apply(Operator, SmallVec<[NodeId; 3]>),
    /// The word of a constant bank at `offset` plus a computed `index`.
    Indexed {
        bank: u8,
        offset: i32,
        index: NodeId,
    },
    /// A value as another lane has it.
    Shuffle {
        value: NodeId,
        lane: NodeId,
    },
    /// Whether a predicate holds in all the active lanes, or else in any.
    Vote {
        test: NodeId,
        needs_all: bool,
    },
    /// Whether this is the one lane that `elect.sync` chose.
    Elected {
        at: Offset,
    },
    /// One of these, by the way that the thread came to the start of a block.
    Join {
        at: Offset,
        register: Register,
        inputs: Vec<NodeId>,
    },
    /// A result that is not described, such as a floating-point one. No two are the same.
    Opaque {
        at: Offset,
    },
}

impl Node {
    pub fn operands(&self) -> SmallVec<[NodeId; 3]> {
        match *self {
            Self::Apply(_, ref operands) => operands.clone(),
            Self::Indexed { index: only, .. } | Self::Vote { test: only, .. } => [only][..].into(),
            Self::Shuffle { value, lane } => [value, lane][..].into(),
            Self::Join { ref inputs, .. } => inputs[..].into(),
            _ => SmallVec::new(),
        }
    }
}

/// How a value can differ within one launch.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Variation {
    pub by_thread: bool,
    pub by_block: bool,
    /// Some part of it does not follow from the launch and the thread's place in it.
    pub by_time: bool,
}

impl Variation {
    const ANY: Self = Self { by_thread: true, by_block: true, by_time: true };

    #[must_use]
    pub fn or(self, other: Self) -> Self {
        Self {
            by_thread: self.by_thread || other.by_thread,
            by_block: self.by_block || other.by_block,
            by_time: self.by_time || other.by_time,
        }
    }
}

#[derive(Clone, Debug)]
struct Entry {
    node: Node,
    variation: Variation,
    /// Only a snapshot's registers can tell its number.
    is_open: bool,
    depth: u8,
}

/// An address in two halves. A shared one counts from its own block's memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct AddressNodes {
    pub low: NodeId,
    pub high: NodeId,
}

/// The node in each register, by [`Register::index`].
type RegisterFile = Box<[NodeId; Register::COUNT]>;

#[derive(Clone, Debug, Default)]
struct Uses {
    /// Both index [`ValueGraph::mentions`].
    reads: Range<usize>,
    writes: Range<usize>,
}

#[derive(Debug)]
pub struct ValueGraph {
    sm: Sm,
    entries: IndexVec<NodeId, Entry>,
    ids: HashMap<Node, NodeId>,
    /// `None` for a block that nothing leads to.
    at_start: IndexVec<BlockId, Option<RegisterFile>>,
    /// By instruction.
    uses: Vec<Uses>,
    mentions: Vec<(Register, NodeId)>,
    addresses: HashMap<(Offset, Memory), AddressNodes>,
}

impl ValueGraph {
    pub fn node(&self, id: NodeId) -> &Node {
        &self.entries[id].node
    }

    pub fn variation(&self, id: NodeId) -> Variation {
        self.entries[id].variation
    }

    pub fn known(&self, id: NodeId) -> Option<u32> {
        match *self.node(id) {
            Node::Known(number) => Some(number),
            _ => None,
        }
    }

    /// Whether the code makes one of them by negating the other, or both are such constants.
    pub fn are_opposite(&self, a: NodeId, b: NodeId) -> bool {
        let negates = |sum: NodeId, other: NodeId| match self.node(sum) {
            Node::Apply(Operator::Add, terms)
                if terms.len() == 2 && self.known(terms[1]) == Some(1) =>
            {
                matches!(self.node(terms[0]), Node::Apply(Operator::Not, only) if only[0] == other)
            }
            _ => false,
        };
        let sum = self.known(a).zip(self.known(b)).map(|(a, b)| a.wrapping_add(b));
        sum == Some(0) || negates(a, b) || negates(b, a)
    }

    fn mentioned(&self, at: Offset, part: fn(&Uses) -> &Range<usize>) -> &[(Register, NodeId)] {
        self.uses.get(at.index()).map_or(&[], |uses| &self.mentions[part(uses).clone()])
    }

    /// What the instruction at `at` reads there when it takes effect, or tests in its guard.
    pub fn operand(&self, at: Offset, register: Register) -> NodeId {
        let mut reads = self.mentioned(at, |uses| &uses.reads).iter();
        reads.find(|read| read.0 == register).map_or(NodeId::UNKNOWN, |read| read.1)
    }

    /// The address in one of that instruction's accesses, or of its mbarrier.
    pub fn address(&self, at: Offset, memory: Memory) -> AddressNodes {
        let unknown = AddressNodes { low: NodeId::UNKNOWN, high: NodeId::UNKNOWN };
        self.addresses.get(&(at, memory)).copied().unwrap_or(unknown)
    }

    /// What a load gives as one word of its result.
    pub fn loaded(&self, at: Offset, word: u8) -> Option<NodeId> {
        self.ids.get(&Node::Source(Source::Load { at, word })).copied()
    }

    /// What each register holds for a thread that is about to run the instruction at `at`.
    pub fn registers_at(&self, code: &Code, at: Offset) -> Vec<(Register, NodeId)> {
        let block = code.flow.block_at(at);
        let Some((block, mut file)) = block.and_then(|it| Some((it, self.at_start[it].clone()?)))
        else {
            return Vec::new();
        };
        for before in code.flow.blocks[block].positions().take_while(|&before| before < at) {
            for &(register, node) in self.mentioned(before, |uses| &uses.writes) {
                file[register.index()] = node;
            }
        }
        let held = Register::all().map(|register| (register, file[register.index()]));
        held.filter(|&(_, node)| node != NodeId::UNKNOWN).collect()
    }

    /// The nodes that `roots` are made of, themselves included, in order. `operands` gives those to
    /// follow from each. `None` if there are more than `most`.
    pub fn slice(
        &self,
        roots: &[NodeId],
        most: usize,
        mut operands: impl FnMut(NodeId) -> SmallVec<[NodeId; 3]>,
    ) -> Option<Vec<NodeId>> {
        let (mut seen, mut pending) = (std::collections::BTreeSet::new(), roots.to_vec());
        while let Some(id) = pending.pop() {
            if seen.insert(id) {
                (seen.len() <= most).then_some(())?;
                pending.extend(operands(id));
            }
        }
        Some(seen.into_iter().collect())
    }
}
