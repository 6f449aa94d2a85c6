//! Where an address came from: its pointer, and what was added to that.

use std::rc::Rc;

use pcmap_sass::values::graph::{AddressNodes, Base, BaseKind, Node, NodeId};
use pcmap_sass::values::{Builtin, Operator, Source};
use pcmap_sass::{Access, Memory, Register, Sm, Space};
use smallvec::{SmallVec, smallvec};

use super::lanes::FaultedLane;
use super::trail::may_be_called_again;
use crate::code::Operation;
use crate::program::LoadedPc;
use crate::scene::Site;
use crate::values::{Object, Values, Viewpoint};

const MOST_NODES: usize = 2000;

#[derive(Clone, Debug)]
pub enum Pointer {
    /// `member` is where it is in a structure.
    Argument {
        index: usize,
        member: Option<u32>,
        value: Option<u64>,
    },
    /// Mangled.
    Variable {
        name: Rc<str>,
        value: Option<u64>,
    },
    Loaded(LoadedPc),
    Unknown,
}

impl Pointer {
    pub fn value(&self) -> Option<u64> {
        match *self {
            Self::Argument { value, .. } | Self::Variable { value, .. } => value,
            _ => None,
        }
    }
}

/// A number that went into an address. Values are those of one lane.
#[derive(Clone, Debug)]
pub enum Term {
    Loaded {
        place: LoadedPc,
        word: u8,
        value: Option<i64>,
    },
    /// By an instruction that is not followed, such as a conversion from floating point.
    Computed {
        place: LoadedPc,
        value: Option<i64>,
    },
    Argument {
        index: usize,
        member: Option<u32>,
        value: Option<i64>,
    },
    ThreadIndex,
    BlockIndex,
    LoopCounter,
}

/// The nodes that went into `root`, for a thread that came to `place` by `call`.
fn slice(place: &LoadedPc, root: NodeId, call: Option<&LoadedPc>) -> Vec<NodeId> {
    let (section, graph) = (&place.code.section, place.code.section.values());
    let call = call.filter(|call| call.base == place.base);
    let passed = call.map(|call| graph.registers_at(section, call.offset)).unwrap_or_default();
    let is_in_loop = section.flow.loops_at(place.routine_start()).next().is_some();
    let operands = |id| -> SmallVec<[NodeId; 3]> {
        match *graph.node(id) {
            Node::Join { at, register, .. }
                if at == place.routine_start() && call.is_some() && !is_in_loop =>
            {
                let own = passed.iter().find(|it| it.0 == register);
                smallvec![own.map_or(NodeId::UNKNOWN, |it| it.1)]
            }
            Node::Apply(Operator::Select, ref operands) => operands[1..].into(),
            Node::Shuffle { value, .. } => smallvec![value],
            ref node => node.operands(),
        }
    };
    graph.slice(&[root], MOST_NODES, operands).unwrap_or_default()
}

/// The one pointer behind the upper half of an address.
fn base_of(
    values: &Values<'_>,
    launch: usize,
    place: &LoadedPc,
    high: NodeId,
    call: Option<&LoadedPc>,
) -> Option<Base> {
    let (mut bases, used) = (values.bases(place, high, launch), slice(place, high, call));
    if bases.bases.len() > 1 && !used.contains(&NodeId::UNKNOWN) {
        bases.bases.retain(|base| used.contains(&base.high));
    }
    bases.only()
}

fn nodes_of(site: &Site, memory: Memory) -> Option<(usize, &LoadedPc, AddressNodes)> {
    let place = site.anchor.as_ref()?;
    Some((site.launch?, place, place.code.section.values().address(place.offset, memory)))
}

/// The calls that led to the fault. A stack is that of where the threads stopped, which may be a
/// later call of the same function.
fn calls<'s>(values: &Values<'_>, site: &'s Site) -> &'s [LoadedPc] {
    let stack = Vec::from_iter(site.anchor.iter().chain(&site.callers));
    if may_be_called_again(values.scene, &stack) { &[] } else { &site.callers }
}

pub fn pointer(values: &Values<'_>, site: &Site, access: &Access) -> Pointer {
    let memory = access.address.filter(|_| matches!(access.space, Space::Global | Space::Generic));
    let found = memory.and_then(|memory| {
        let (launch, place, nodes) = nodes_of(site, memory)?;
        follow(values, launch, place, nodes.high, calls(values, site))
    });
    found.unwrap_or(Pointer::Unknown)
}

fn follow(
    values: &Values<'_>,
    launch: usize,
    place: &LoadedPc,
    high: NodeId,
    callers: &[LoadedPc],
) -> Option<Pointer> {
    let base = base_of(values, launch, place, high, callers.first())?;
    let outside = callers.iter().position(|call| call.base != place.base);
    match (base.kind, outside) {
        (BaseKind::Load { at, .. }, _) => return Some(Pointer::Loaded(place.at(at))),
        (BaseKind::Entry(register), Some(depth)) => {
            let call = &callers[depth];
            let passed = call.code.section.values().operand(call.offset, register.plus(1)?);
            return follow(values, launch, call, passed, &callers[depth + 1..]);
        }
        _ => {}
    }
    let targets = values.pointer(place, base, Viewpoint::of_launch(launch), u32::MAX, 0);
    let first =
        targets.first().filter(|first| targets.iter().all(|it| it.object == first.object))?;
    match first.object {
        Object::Argument { offset, .. } => {
            let (index, member) =
                values.scene.kernels[launch].as_ref()?.code.function().argument_at(offset)?;
            let value = values.argument_bytes(place, launch, offset).map(u64::from_le_bytes);
            Some(Pointer::Argument { index, member, value })
        }
        Object::Variable(ref name) => {
            Some(Pointer::Variable { name: name.clone(), value: first.start })
        }
        _ => None,
    }
}

/// Loads come first, since a wrong index is most often one that was read from memory.
pub fn terms(
    values: &Values<'_>,
    site: &Site,
    memory: Memory,
    lane: Option<&FaultedLane<'_, '_>>,
) -> Vec<Term> {
    let Some((launch, place, nodes)) = nodes_of(site, memory) else { return Vec::new() };
    let mut search = TermSearch { values, launch, terms: Vec::new() };
    search.add(place, nodes, calls(values, site), &|node| lane?.number(node));
    let mut terms = search.terms;
    let order = |term: &Term| match *term {
        Term::Loaded { ref place, word, .. } => (0, place.address().0, Some(word.into())),
        Term::Computed { ref place, .. } => (0, place.address().0, None),
        Term::Argument { index, member, .. } => (1, index as u64, member),
        Term::ThreadIndex => (2, 0, None),
        Term::BlockIndex => (3, 0, None),
        Term::LoopCounter => (4, 0, None),
    };
    terms.sort_by_key(order);
    terms.dedup_by_key(|term| order(term));
    terms
}

struct TermSearch<'v, 'a> {
    values: &'v Values<'a>,
    launch: usize,
    terms: Vec<Term>,
}

impl TermSearch<'_, '_> {
    /// `nodes.high` leads to the pointer, whose own halves are no terms.
    fn add(
        &mut self,
        place: &LoadedPc,
        nodes: AddressNodes,
        callers: &[LoadedPc],
        number: &dyn Fn(NodeId) -> Option<u32>,
    ) {
        let (section, graph) = (&place.code.section, place.code.section.values());
        let bases = self.values.bases(place, nodes.high, self.launch).bases;
        let pointer_half = |id| bases.iter().find(|&&base| graph.lower_half(base) == Some(id));
        let sm = Sm::from(place.code.function().arch());
        let [low, high] = [nodes.low, nodes.high].map(|half| slice(place, half, callers.first()));
        // The upper word of a 64-bit number reaches only the upper half, unlike the second of a pair.
        let upper_word = |source: Source| {
            let is_it = |&id: &NodeId| *graph.node(id) == Node::Source(source.clone());
            high.iter().copied().find(is_it).filter(|id| !low.contains(id))
        };
        let value = |id, upper: Option<NodeId>| match upper {
            Some(upper) => Some(i64::from(number(upper)?) << 32 | i64::from(number(id)?)),
            None => Some(i64::from(number(id)?.cast_signed())),
        };
        for &id in &low {
            let term = match *graph.node(id) {
                Node::Source(Source::Entry(register)) => {
                    let is_pointer = pointer_half(id).is_some();
                    self.add_passed(place, (register, is_pointer), callers, number(id));
                    continue;
                }
                _ if pointer_half(id).is_some() => continue,
                Node::Source(Source::Load { at, word }) => {
                    let upper = upper_word(Source::Load { at, word: word + 1 });
                    // A 0 takes no address out of bounds.
                    let value = value(id, upper).filter(|&value| value != 0);
                    Some(Term::Loaded { place: place.at(at), word, value })
                }
                Node::Opaque { at }
                    if section.at(at).is_some_and(|it| {
                        matches!(Operation::of(it), Operation::Math | Operation::Integer)
                    }) && id != NodeId::UNKNOWN =>
                {
                    Some(Term::Computed { place: place.at(at), value: value(id, None) })
                }
                Node::Source(Source::Argument { offset }) => {
                    let is_wide = upper_word(Source::Argument { offset: offset + 4 }).is_some();
                    self.argument(place, sm.first_argument() + offset, is_wide)
                }
                Node::Source(ref source) => match source.builtin(sm) {
                    Some(Builtin::ThreadIndex(_) | Builtin::Lane) => Some(Term::ThreadIndex),
                    Some(Builtin::BlockIndex(_)) => Some(Term::BlockIndex),
                    _ => None,
                },
                Node::Join { ref inputs, .. } if inputs.iter().any(|&input| input > id) => {
                    Some(Term::LoopCounter)
                }
                _ => None,
            };
            self.terms.extend(term);
        }
    }

    /// Follows a function's own argument into its caller.
    fn add_passed(
        &mut self,
        place: &LoadedPc,
        (register, is_pointer): (Register, bool),
        callers: &[LoadedPc],
        value: Option<u32>,
    ) {
        let Some(depth) = callers.iter().position(|call| call.base != place.base) else { return };
        let call = &callers[depth];
        let passed = |register| call.code.section.values().operand(call.offset, register);
        let high = register.plus(1).filter(|_| is_pointer).map_or(NodeId::UNKNOWN, passed);
        let nodes = AddressNodes { low: passed(register), high };
        self.add(call, nodes, &callers[depth + 1..], &|node| value.filter(|_| node == nodes.low));
    }

    fn argument(&self, place: &LoadedPc, offset: u32, is_wide: bool) -> Option<Term> {
        let kernel = self.values.scene.kernels[self.launch].as_ref()?.code.function();
        let (index, member) = kernel.argument_at(offset)?;
        let whole = &kernel.arguments.as_ref()?.each[index];
        let member = member.or(Some(offset - whole.start).filter(|&within| within > 0));
        let (values, launch) = (self.values, self.launch);
        let value = match is_wide {
            _ if whole.len() < size_of::<u32>() => None,
            true => values.argument_bytes(place, launch, offset).map(i64::from_le_bytes),
            false => {
                values.argument_bytes(place, launch, offset).map(|it| i32::from_le_bytes(it).into())
            }
        };
        Some(Term::Argument { index, member, value })
    }
}
