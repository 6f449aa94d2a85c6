//! The pointer that an address was computed from.
//!
//! An index reaches the upper half of an address only as a carry, a sign or a product. So a word
//! that is added into the upper half as it is belongs to the pointer, or else to a distance in bytes.

use foldhash::HashMap;
use smallvec::SmallVec;

use super::{Node, NodeId, ValueGraph, Variation};
use crate::values::{Builtin, Operator, Source};
use crate::{Offset, Register};

/// Nodes that one question may visit.
const MOST_NODES: usize = 400;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Base {
    pub kind: BaseKind,
    pub high: NodeId,
}

/// Offsets and registers are those of the lower half.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum BaseKind {
    /// In bank 0 a kernel's argument, and in bank 4 a variable's address.
    Constant {
        bank: u8,
        offset: u32,
    },
    /// One of an array of pointers there.
    Indexed {
        bank: u8,
        offset: i32,
        index: NodeId,
    },
    /// The symbol that the loader patches into this instruction.
    Relocation {
        at: Offset,
    },
    Load {
        at: Offset,
        word: u8,
    },
    /// A function's own argument.
    Entry(Register),
    /// Memory that the driver hands to a kernel, as for the barrier of a cooperative launch.
    Driver,
    SharedWindow,
    LocalWindow,
}

/// The pointers that an address may have come from.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Bases {
    pub bases: SmallVec<[Base; 2]>,
    /// It may also have come from one that can't be told.
    pub has_others: bool,
    /// It is an earlier round's value of an address that is being followed.
    is_carried: bool,
}

impl Bases {
    pub fn only(&self) -> Option<Base> {
        match self.bases[..] {
            [base] if !self.has_others => Some(base),
            _ => None,
        }
    }

    fn is_pointer(&self) -> bool {
        self.is_carried || !self.bases.is_empty()
    }

    fn add(&mut self, other: Self) {
        for base in other.bases {
            if !self.bases.contains(&base) {
                self.bases.push(base);
            }
        }
        self.has_others |= other.has_others;
        self.is_carried |= other.is_carried;
    }
}

impl ValueGraph {
    /// `high` is the upper half of an address. `may_be_pointer` can rule out a 64-bit distance.
    pub fn bases(&self, high: NodeId, may_be_pointer: &dyn Fn(Base) -> bool) -> Bases {
        let mut found = self.follow(high, may_be_pointer, &mut HashMap::default());
        found.has_others |= found.bases.is_empty();
        found
    }

    fn follow(
        &self,
        id: NodeId,
        may_be_pointer: &dyn Fn(Base) -> bool,
        seen: &mut HashMap<NodeId, Bases>,
    ) -> Bases {
        if let Some(known) = seen.get(&id) {
            return known.clone();
        }
        if seen.len() >= MOST_NODES {
            return Bases { has_others: true, is_carried: true, ..Bases::default() };
        }
        seen.insert(id, Bases { is_carried: true, ..Bases::default() });
        let mut found = Bases::default();
        let mut either = |arms: &[NodeId]| {
            // A null pointer is not followed, and a register that was never set is not read.
            for &arm in arms.iter().filter(|&&arm| self.known(arm) != Some(0)) {
                let arm = self.follow(arm, may_be_pointer, seen);
                found.has_others |= !arm.is_pointer();
                found.add(arm);
            }
        };
        match self.node(id) {
            Node::Apply(Operator::Select, operands) => either(&operands[1..]),
            Node::Join { inputs, .. } => either(inputs),
            Node::Shuffle { value, .. } => either(&[*value]),
            Node::Apply(Operator::Add, terms) => {
                let terms = terms.iter().map(|&term| self.follow(term, may_be_pointer, seen));
                terms.filter(Bases::is_pointer).for_each(|term| found.add(term));
            }
            node => {
                let base = self.base_kind(node).map(|kind| Base { kind, high: id });
                found.bases.extend(base.filter(|&base| may_be_pointer(base)));
            }
        }
        // A counter that a loop carries is no pointer.
        if found.bases.is_empty() && found.has_others && matches!(self.node(id), Node::Join { .. })
        {
            found.is_carried &= seen.len() >= MOST_NODES;
        }
        seen.insert(id, found.clone());
        found
    }

    fn is_drivers(&self, node: &Node) -> bool {
        match *node {
            Node::Source(ref source @ Source::Constant { bank: 0, .. }) => {
                source.builtin(self.sm).is_none()
            }
            Node::Indexed { bank: 0, offset, index } => {
                // From sm_100 the driver's part of the bank has a copy for each size of cluster.
                let parts =
                    self.slice(&[index], 8, |it| self.node(it).operands()).unwrap_or_default();
                let is_special = |&it: &NodeId| {
                    matches!(self.node(it), Node::Source(Source::SpecialRegister(_)))
                };
                parts.iter().any(is_special)
                    && self.variation(index) == Variation::default()
                    && i64::from(offset) < self.sm.first_argument().into()
            }
            _ => false,
        }
    }

    fn base_kind(&self, high: &Node) -> Option<BaseKind> {
        let below = |offset: u32| offset.checked_sub(4).filter(|low| low % 8 == 0);
        Some(match *high {
            _ if self.is_drivers(high) => BaseKind::Driver,
            Node::Indexed { bank, offset, index } => {
                BaseKind::Indexed { bank, offset: offset.checked_sub(4)?, index }
            }
            Node::Source(ref source) => match (source.builtin(self.sm), source) {
                (Some(Builtin::SharedWindow), _) => BaseKind::SharedWindow,
                (Some(Builtin::LocalWindow), _) => BaseKind::LocalWindow,
                (Some(_), _) => return None,
                (_, &Source::Argument { offset }) => BaseKind::Constant {
                    bank: 0,
                    offset: self.sm.first_argument() + below(offset)?,
                },
                (_, &Source::Constant { bank, offset }) => {
                    BaseKind::Constant { bank, offset: below(offset)? }
                }
                (_, &Source::Relocation { at }) => BaseKind::Relocation { at },
                (_, &Source::Load { at, word: word @ (1 | 3) }) => {
                    BaseKind::Load { at, word: word - 1 }
                }
                (_, &Source::Entry(Register::General(number))) if number % 2 == 1 => {
                    BaseKind::Entry(Register::General(number - 1))
                }
                _ => return None,
            },
            _ => return None,
        })
    }

    /// The node of a pointer's lower half, where it has just one.
    pub fn lower_half(&self, base: Base) -> Option<NodeId> {
        let node = match base.kind {
            BaseKind::Constant { bank: 0, offset } => {
                Node::Source(Source::Argument { offset: offset - self.sm.first_argument() })
            }
            BaseKind::Constant { bank, offset } => Node::Source(Source::Constant { bank, offset }),
            BaseKind::Indexed { bank, offset, index } => Node::Indexed { bank, offset, index },
            BaseKind::Load { at, word } => Node::Source(Source::Load { at, word }),
            BaseKind::Entry(register) => Node::Source(Source::Entry(register)),
            _ => return None,
        };
        self.ids.get(&node).copied()
    }

    pub(super) fn is_lower_half(&self, id: NodeId, base: Base) -> bool {
        match (base.kind, self.node(id)) {
            (_, Node::Known(_) | Node::Apply(..) | Node::Join { .. }) => false,
            (BaseKind::Driver, node) => self.is_drivers(node),
            (BaseKind::Relocation { .. }, node) => {
                matches!(node, Node::Source(Source::Relocation { .. }))
            }
            (BaseKind::SharedWindow | BaseKind::LocalWindow, Node::Source(source)) => {
                source.builtin(self.sm) == Some(Builtin::WindowStart)
            }
            _ => self.lower_half(base) == Some(id),
        }
    }
}
