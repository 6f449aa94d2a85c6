//! Where an instruction's address can lead: into which object, and how far.

use std::cell::RefCell;
use std::rc::Rc;

use foldhash::HashMap;
use pcmap_core::VirtualPc;
use pcmap_sass::values::graph::{
    AddressNodes, Base, BaseKind, Bases, Node, NodeId, Rank, Span, Variation,
};
use pcmap_sass::{Register, Space};
use smallvec::{SmallVec, smallvec};

use super::{Values, Viewpoint};
use crate::program::LoadedPc;

/// Above these bits, a shared address holds the block's rank in its cluster.
pub const SHARED_ADDRESS_MASK: u32 = (1 << 24) - 1;
/// No allocation starts in the first page.
pub const LOWEST_POINTER: u64 = 0x1000;
/// Calls through which a pointer is followed back to where it came from.
const DEEPEST_CALL: usize = 6;
const MOST_TARGETS: usize = 64;

/// By launch, function and the upper half of an address.
pub(super) type Pointers = RefCell<HashMap<(usize, VirtualPc, NodeId), Bases>>;

/// What a pointer points into. Two that differ are taken not to overlap, unless their addresses do.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Object {
    Shared,
    Local,
    /// By the pointer's place in constant bank 0.
    Argument {
        launch: usize,
        offset: u32,
    },
    /// Mangled.
    Variable(Rc<str>),
    /// The driver's own, as for the barrier of a cooperative launch.
    Driver {
        launch: usize,
    },
    /// Behind a pointer that every thread of a launch loads from the same place.
    Loaded {
        launch: usize,
        function: VirtualPc,
        from: NodeId,
        word: u8,
    },
    /// Behind an argument of a function whose callers are not at hand.
    Parameter {
        launch: usize,
        function: VirtualPc,
        register: Register,
    },
    Unknown,
}

impl Object {
    /// Whether the code shows which it is, so that it is no other such object.
    pub fn is_named(&self) -> bool {
        !matches!(self, Self::Loaded { .. } | Self::Parameter { .. } | Self::Unknown)
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Target {
    pub object: Object,
    /// Where the pointer points.
    pub start: Option<u64>,
    /// The distances from it.
    pub span: Span,
    /// The lanes for which this holds.
    pub lanes: u32,
}

impl Target {
    pub fn unknown(lanes: u32) -> Self {
        Self { object: Object::Unknown, start: None, span: Span::ANY, lanes }
    }

    pub fn address(&self) -> Option<u64> {
        Some(self.start?.wrapping_add_signed(self.span.single()?.cast_signed().into()))
    }
}

type Targets = SmallVec<[Target; 1]>;

impl Values<'_> {
    /// Where `address` can lead for some `lanes` of a warp, whenever they are at `place`.
    pub fn targets(
        &self,
        place: &LoadedPc,
        (address, space): (AddressNodes, Space),
        view: Viewpoint,
        lanes: u32,
    ) -> Targets {
        match space {
            Space::Shared => {
                self.within(place, address, (Object::Shared, Some(0)), None, view, lanes)
            }
            _ => self.behind_pointer(place, address, view, lanes, 0),
        }
    }

    /// Whether a thread's place in the launch could show more of an address than the launch does.
    pub fn may_resolve(
        &self,
        place: &LoadedPc,
        (address, space): (AddressNodes, Space),
        launch: usize,
    ) -> bool {
        let graph = place.code.section.values();
        let is_lost = |base: &Base| {
            matches!(base.kind, BaseKind::Load { .. }) && graph.variation(base.high).by_thread
        };
        space == Space::Shared || !self.bases(place, address.high, launch).bases.iter().all(is_lost)
    }

    pub fn variation(&self, place: &LoadedPc, address: AddressNodes) -> Variation {
        let graph = place.code.section.values();
        graph.variation(address.low).or(graph.variation(address.high))
    }

    pub fn bases(&self, place: &LoadedPc, high: NodeId, launch: usize) -> Bases {
        let graph = place.code.section.values();
        let key = (launch, place.base, high);
        if let Some(known) = self.pointers.borrow().get(&key) {
            return known.clone();
        }
        let mut bases = graph.bases(high, &|_| true);
        if bases.bases.len() > 1 {
            // A distance in bytes has 0 or -1 as its upper half.
            bases = self.evaluate(place, Viewpoint::of_launch(launch), |evaluator| {
                let is_small =
                    |base: &&Base| matches!(evaluator.lanes(base.high).get(0), Some(0 | u32::MAX));
                let distances = Vec::from_iter(bases.bases.iter().filter(is_small));
                graph.bases(high, &|base| !distances.contains(&&base))
            });
        }
        self.spend(16);
        self.pointers.borrow_mut().insert(key, bases.clone());
        bases
    }

    fn behind_pointer(
        &self,
        place: &LoadedPc,
        address: AddressNodes,
        view: Viewpoint,
        lanes: u32,
        depth: usize,
    ) -> Targets {
        let bases = self.bases(place, address.high, view.launch);
        let mut targets = Targets::from_iter(bases.has_others.then(|| Target::unknown(lanes)));
        for &base in &bases.bases {
            for pointer in self.pointer(place, base, view, lanes, depth) {
                if bases.only().is_none() || pointer.object == Object::Unknown {
                    targets.push(Target { span: Span::ANY, ..pointer });
                    continue;
                }
                let object = (pointer.object, pointer.start);
                let found = self.within(place, address, object, Some(base), view, pointer.lanes);
                targets.extend(
                    found.into_iter().map(|it| Target { span: it.span.plus(pointer.span), ..it }),
                );
            }
        }
        if targets.len() > MOST_TARGETS { smallvec![Target::unknown(lanes)] } else { targets }
    }

    fn within(
        &self,
        place: &LoadedPc,
        address: AddressNodes,
        (object, start): (Object, Option<u64>),
        base: Option<Base>,
        view: Viewpoint,
        lanes: u32,
    ) -> Targets {
        let spans = self.evaluate_from(place, view, base, |it| it.spans(address.low, lanes));
        let target = |(mut span, lanes): (Span, u32)| {
            if object == Object::Shared && span.first.cast_signed() >= 0 {
                span = span.plus(Span::only((span.first & !SHARED_ADDRESS_MASK).wrapping_neg()));
            }
            Target { object: object.clone(), start, span, lanes }
        };
        spans.into_iter().map(target).collect()
    }

    /// What a pointer itself points at.
    pub fn pointer(
        &self,
        place: &LoadedPc,
        base: Base,
        view: Viewpoint,
        lanes: u32,
        depth: usize,
    ) -> Targets {
        let (launch, section) = (view.launch, &place.code.section);
        let at = |object, start, lanes| Target { object, start, span: Span::only(0), lanes };
        let variable = |(name, addend): (&str, i64), lanes| Target {
            span: Span::only(addend as u32),
            ..at(Object::Variable(name.into()), place.image.variables.address_of(name), lanes)
        };
        let constant = |bank: u8, offset: u32, lanes| match bank {
            0 => at(
                Object::Argument { launch, offset },
                self.argument_pointer(place, launch, offset),
                lanes,
            ),
            4 => place
                .image
                .variables
                .in_slot(offset.into())
                .map_or(Target::unknown(lanes), |it| variable(it, lanes)),
            _ => Target::unknown(lanes),
        };
        smallvec![match base.kind {
            BaseKind::SharedWindow => at(Object::Shared, Some(0), lanes),
            BaseKind::LocalWindow => at(Object::Local, None, lanes),
            BaseKind::Driver => at(Object::Driver { launch }, None, lanes),
            BaseKind::Constant { bank, offset } => constant(bank, offset, lanes),
            BaseKind::Indexed { bank, offset, index } => {
                let indexes = self.evaluate(place, view, |it| it.spans(index, lanes));
                let one = |(index, lanes): (Span, u32)| match index.single() {
                    Some(index) => constant(bank, index.wrapping_add_signed(offset), lanes),
                    None => Target::unknown(lanes),
                };
                return indexes.into_iter().map(one).collect();
            }
            BaseKind::Relocation { at } => {
                let patch = section.patch_at(at);
                patch.map_or(Target::unknown(lanes), |it| variable((&it.symbol, it.addend), lanes))
            }
            BaseKind::Load { at: load, word } => {
                let (graph, function) = (section.values(), place.base);
                let Variation { by_thread, by_block, .. } = graph.variation(base.high);
                match section.at(load).and_then(|load| load.effects().memory()) {
                    Some(memory) if !by_thread && !by_block => {
                        let from = graph.address(load, memory).low;
                        at(Object::Loaded { launch, function, from, word }, None, lanes)
                    }
                    _ => Target::unknown(lanes),
                }
            }
            BaseKind::Entry(register) => {
                let calls = self.scene.calls.callers(&place.at(Default::default()));
                if !calls.is_empty() && depth < DEEPEST_CALL && self.spend(calls.len() * 16) {
                    let passed = |call: &LoadedPc| {
                        let half = |it| call.code.section.values().operand(call.offset, it);
                        let (low, high) =
                            (half(register), register.plus(1).map_or(NodeId::UNKNOWN, half));
                        self.behind_pointer(
                            call,
                            AddressNodes { low, high },
                            view,
                            lanes,
                            depth + 1,
                        )
                    };
                    return calls.iter().flat_map(passed).collect();
                }
                at(Object::Parameter { launch, function: place.base, register }, None, lanes)
            }
        }]
    }

    /// What a launch's arguments have at `offset` in constant bank 0.
    pub fn argument_bytes<const N: usize>(
        &self,
        place: &LoadedPc,
        launch: usize,
        offset: u32,
    ) -> Option<[u8; N]> {
        let within = offset.checked_sub(self.scene.first_argument(launch, place))?;
        self.scene.snapshot.launches[launch]
            .arguments
            .get(within as usize..)?
            .first_chunk()
            .copied()
    }

    fn argument_pointer(&self, place: &LoadedPc, launch: usize, offset: u32) -> Option<u64> {
        let pointer = u64::from_le_bytes(self.argument_bytes(place, launch, offset)?);
        (pointer >= LOWEST_POINTER).then_some(pointer)
    }

    /// The lanes for which a shared `address` may lead to the block of one `rank` in the cluster.
    pub fn lanes_to_rank(
        &self,
        place: &LoadedPc,
        address: NodeId,
        view: Viewpoint,
        rank: Option<u32>,
    ) -> u32 {
        let graph = place.code.section.values();
        match graph.rank_in(address) {
            _ if rank.is_none() => u32::MAX,
            Rank::Unknown => u32::MAX,
            Rank::Own if matches!(graph.node(address), Node::Opaque { .. }) => u32::MAX,
            Rank::Own => 0u32.wrapping_sub((view.rank == rank).into()),
            Rank::Byte { node, shift } => {
                let others = self.evaluate(place, view, |it| it.lanes(node));
                others.mask(|other| other.is_none_or(|other| Some(other >> shift & 0xff) == rank))
            }
        }
    }
}
