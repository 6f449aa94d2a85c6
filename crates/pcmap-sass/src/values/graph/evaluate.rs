//! The numbers of a [`ValueGraph`]'s nodes, for the lanes of one warp.

use std::rc::Rc;

use foldhash::HashMap;
use smallvec::SmallVec;

use super::{Base, Node, NodeId, ValueGraph};
use crate::values::{Builtin, Operator, Source};
use crate::{Decoded, Offset};

const LANES: usize = 32;

/// A number for each lane of a warp, where it is known.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Lanes {
    Same(Option<u32>),
    Each(Rc<[Option<u32>; LANES]>),
}

impl Lanes {
    pub fn each(number: impl Fn(u32) -> Option<u32>) -> Self {
        let all: [_; LANES] = std::array::from_fn(|lane| number(lane as u32));
        if all.iter().all(|it| *it == all[0]) { Self::Same(all[0]) } else { Self::Each(all.into()) }
    }

    pub fn get(&self, lane: u32) -> Option<u32> {
        match self {
            Self::Same(number) => *number,
            Self::Each(all) => all[lane as usize % LANES],
        }
    }

    /// The lanes whose number passes a test, as a mask.
    pub fn mask(&self, passes: impl Fn(Option<u32>) -> bool) -> u32 {
        match self {
            Self::Same(number) => 0u32.wrapping_sub(passes(*number).into()),
            Self::Each(all) => {
                all.iter().rev().fold(0, |mask, &it| mask << 1 | u32::from(passes(it)))
            }
        }
    }
}

/// What is known of a launch, and of one warp's place in it.
pub trait Inputs {
    fn builtin(&self, builtin: Builtin) -> Lanes;

    /// A word of a constant bank. Bank 0 has the arguments.
    fn constant(&self, bank: u8, offset: u32) -> Option<u32>;

    /// The lane to take for the one that `elect.sync` chooses.
    fn elected(&self) -> Option<u32>;
}

/// Works out what follows from some [`Inputs`], each node once.
#[derive(Debug)]
pub struct Evaluator<'a, I> {
    pub(super) graph: &'a ValueGraph,
    inputs: I,
    origin: Option<Base>,
    numbers: HashMap<NodeId, Lanes>,
    pub(super) work: usize,
}

impl<'a, I: Inputs> Evaluator<'a, I> {
    /// With an `origin`, the lower half of an address comes out as its distance from that pointer.
    pub fn new(graph: &'a ValueGraph, inputs: I, origin: Option<Base>) -> Self {
        Self { graph, inputs, origin, numbers: HashMap::default(), work: 0 }
    }

    /// How many nodes it has visited so far.
    pub fn work(&self) -> usize {
        self.work
    }

    /// The number that each lane gets whenever it computes this node.
    pub fn lanes(&mut self, id: NodeId) -> Lanes {
        let graph = self.graph;
        if let Some(known) = self.numbers.get(&id) {
            return known.clone();
        }
        if self.origin.is_some_and(|base| graph.is_lower_half(id, base)) {
            return Lanes::Same(Some(0));
        }
        let is_open = graph.entries[id].is_open;
        let lanes = match *graph.node(id) {
            Node::Known(number) => return Lanes::Same(Some(number)),
            // A pointer that was loaded is open, and the distance from it need not be.
            Node::Apply(..) if self.origin.is_some() => self.computed(id, Self::lanes),
            _ if is_open => return Lanes::Same(None),
            Node::Source(ref source) => self.source(source),
            Node::Elected { .. } => {
                let elected = self.inputs.elected();
                Lanes::each(|lane| Some((lane == elected?).into()))
            }
            Node::Shuffle { value, lane: from } => {
                let (value, from) = (self.lanes(value), self.lanes(from));
                match value {
                    Lanes::Same(_) => value,
                    _ => Lanes::each(|lane| value.get(from.get(lane)?)),
                }
            }
            // Which lanes are active is not known, only that a lane itself is.
            Node::Vote { test, needs_all } => {
                let (test, decisive) = (self.lanes(test), Some((!needs_all).into()));
                match test {
                    Lanes::Same(_) => test,
                    _ => Lanes::each(|lane| decisive.filter(|_| test.get(lane) == decisive)),
                }
            }
            Node::Join { ref inputs, .. } => {
                let inputs = Vec::from_iter(inputs.iter().map(|&input| self.lanes(input)));
                let agree = |lane| inputs.iter().all(|it| it.get(lane) == inputs[0].get(lane));
                Lanes::each(|lane| inputs[0].get(lane).filter(|_| agree(lane)))
            }
            _ => self.computed(id, Self::lanes),
        };
        self.numbers.insert(id, lanes.clone());
        lanes
    }

    pub fn source(&self, source: &Source) -> Lanes {
        let sm = self.graph.sm;
        match (source.builtin(sm), source) {
            (Some(builtin), _) => self.inputs.builtin(builtin),
            (_, &Source::Constant { bank, offset }) => {
                Lanes::Same(self.inputs.constant(bank, offset))
            }
            (_, &Source::Argument { offset }) => {
                Lanes::Same(self.inputs.constant(0, sm.first_argument() + offset))
            }
            _ => Lanes::Same(None),
        }
    }

    /// Of a node whose number follows from its operands' in the same lane.
    fn computed(
        &mut self,
        id: NodeId,
        mut operand: impl FnMut(&mut Self, NodeId) -> Lanes,
    ) -> Lanes {
        self.work += 1;
        let node = self.graph.node(id);
        let operands: SmallVec<[Lanes; 3]> =
            node.operands().into_iter().map(|it| operand(self, it)).collect();
        let number = |lane: u32| {
            let numbers: SmallVec<[_; 4]> = operands.iter().map(|it| it.get(lane)).collect();
            match (node, &numbers[..]) {
                (Node::Apply(Operator::Select, _), &[Some(test), a, b]) => {
                    [b, a][usize::from(test != 0)]
                }
                (Node::Apply(Operator::Select, _), &[None, a, b]) => a.filter(|_| a == b),
                (Node::Apply(operator, _), _) => {
                    operator.evaluate(&numbers.into_iter().collect::<Option<SmallVec<[_; 4]>>>()?)
                }
                (&Node::Indexed { bank, offset, .. }, &[index]) => {
                    self.inputs.constant(bank, index?.wrapping_add_signed(offset))
                }
                _ => None,
            }
        };
        match operands.iter().all(|it| matches!(it, Lanes::Same(_))) {
            true => Lanes::Same(number(0)),
            false => Lanes::each(number),
        }
    }

    /// The lanes for which an instruction may take effect, and those for which it may not.
    pub fn outcomes(&mut self, instruction: &Decoded) -> (u32, u32) {
        let (at, effects): (Offset, _) = (instruction.offset, instruction.effects());
        let (mut taken, mut skipped) =
            (u32::MAX, 0u32.wrapping_sub(effects.depends_on_warp.into()));
        for condition in &effects.conditions {
            let Some(register) = condition.register() else { return (0, u32::MAX) };
            let test = self.lanes(self.graph.operand(at, register));
            taken &= test.mask(|it| it.is_none_or(|it| (it != 0) != condition.is_negated));
            skipped |= test.mask(|it| it.is_none_or(|it| (it != 0) == condition.is_negated));
        }
        (taken, skipped)
    }

    /// One lane's number, with the help of the nodes whose numbers its registers have `held`.
    pub fn in_snapshot(
        &mut self,
        id: NodeId,
        lane: u32,
        held: &dyn Fn(NodeId) -> Option<u32>,
    ) -> Option<u32> {
        self.recall(id, lane, held, &mut HashMap::default())
    }

    fn recall(
        &mut self,
        id: NodeId,
        lane: u32,
        held: &dyn Fn(NodeId) -> Option<u32>,
        known: &mut HashMap<NodeId, Option<u32>>,
    ) -> Option<u32> {
        if let Some(&number) = known.get(&id) {
            return number;
        }
        let number = self.lanes(id).get(lane).or_else(|| held(id)).or_else(|| {
            matches!(self.graph.node(id), Node::Apply(..) | Node::Indexed { .. }).then_some(())?;
            self.computed(id, |this, it| Lanes::Same(this.recall(it, lane, held, known))).get(lane)
        });
        known.insert(id, number);
        number
    }
}
