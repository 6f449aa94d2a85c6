//! What each thread that waits on memory is waiting for: where, what it saw, and what it needs.

mod mbarrier;
mod report;

use std::rc::Rc;

use foldhash::HashMap;
use pcmap_core::VirtualPc;
use pcmap_sass::values::Source;
use pcmap_sass::values::graph::{AddressNodes, Node, NodeId, Rank, Span};
use pcmap_sass::{Register, Space};

pub use self::mbarrier::{Init, Mbarriers, Word};
use crate::code::{ExitCondition, access_size};
use crate::report::{Needs, Wait};
use crate::snapshot::BundleId;
use crate::values::{LOWEST_POINTER, Object, SHARED_ADDRESS_MASK, Target, ThreadValues, Values};

/// The generic addresses that lead to shared memory, for all the blocks of a cluster.
const SHARED_WINDOW_SIZE: u64 = 16 << 24;

/// A word that threads wait on.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Awaited {
    /// Where the instruction can read, over all its rounds.
    pub target: Target,
    /// Where in the target it reads now.
    pub offset: Option<u32>,
    pub address: Option<u64>,
    /// For shared memory, the index of the block that has it.
    pub block: Option<[u32; 3]>,
    pub size: u32,
}

/// One bundle's wait.
#[derive(Clone, Debug)]
pub struct Waiter {
    pub awaited: Rc<Awaited>,
    /// What the dump's memory holds there.
    pub value: Option<u64>,
    pub last_read: Option<u64>,
    pub goal: Option<Rc<Goal>>,
    pub parity: Option<u32>,
}

/// What ends a poll, for one thread.
#[derive(Debug)]
pub struct Goal {
    pub condition: ExitCondition,
    pub needs: Option<Needs>,
}

impl Waiter {
    pub fn is_met_by(&self, word: u64) -> Option<bool> {
        self.goal.as_ref()?.condition.is_met_by(word)
    }

    pub fn needs(&self) -> Option<Needs> {
        self.goal.as_ref()?.needs
    }

    /// The newest that is known of the word.
    pub fn seen(&self) -> Option<u64> {
        self.value.or(self.last_read)
    }
}

/// The condition of one wait, and the node of each register in it.
type Formula = Option<Rc<(ExitCondition, Vec<(Register, NodeId)>)>>;

/// A launch, the block whose shared memory has the word, its address and its size.
type WordKey = (usize, Option<[u32; 3]>, u64, u32);

/// Reads the waits of many bundles, most of which are alike.
pub struct WaiterReader<'v, 'a> {
    values: &'v Values<'a>,
    /// All by launch and instruction. These are the words that every thread there reads.
    common: HashMap<(usize, VirtualPc), Rc<Awaited>>,
    formulas: HashMap<VirtualPc, Formula>,
    goals: HashMap<(VirtualPc, Vec<Option<u32>>), Rc<Goal>>,
    words: HashMap<WordKey, Option<u64>>,
}

impl<'v, 'a> WaiterReader<'v, 'a> {
    pub fn new(values: &'v Values<'a>) -> Self {
        let (common, formulas, goals, words) = Default::default();
        Self { values, common, formulas, goals, words }
    }

    /// `None` unless it polls, spins on a lock or waits on an mbarrier.
    pub fn read(&mut self, bundle: BundleId) -> Option<Waiter> {
        let wait = self.values.scene.site_of(bundle).wait;
        matches!(wait, Wait::Poll | Wait::Lock | Wait::Mbarrier).then_some(())?;
        let thread = self.values.thread(bundle)?;
        let awaited = self.awaited(&thread, wait);
        let value = self.word(thread.view.launch, &awaited);
        let mut waiter = Waiter { awaited, value, last_read: None, goal: None, parity: None };
        if wait == Wait::Mbarrier {
            let operand = thread.instruction.awaited_parity(|register| thread.operand(register));
            // Before sm_90 the code itself compares the word's top bit.
            waiter.parity = operand.or_else(|| {
                let goal = self.goal(&thread)?;
                let [even, odd] = [0, 1 << 31].map(|word| goal.condition.is_met_by(word));
                (even? != odd?).then_some(even?.into())
            });
        } else {
            (waiter.last_read, waiter.goal) = (last_read(&thread), self.goal(&thread));
        }
        Some(waiter)
    }

    fn awaited(&mut self, thread: &ThreadValues<'_, '_>, wait: Wait) -> Rc<Awaited> {
        let (anchor, read) = (thread.frame.anchor(), thread.instruction);
        let key = (thread.view.launch, anchor.address());
        if let Some(common) = self.common.get(&key) {
            return common.clone();
        }
        let address =
            read.effects().memory().map(|it| anchor.code.section.values().address(read.offset, it));
        let mut awaited = locate(thread, address);
        if wait == Wait::Mbarrier {
            // Before sm_90 the wait reads only the upper half of the barrier's word.
            let excess = Span::only((awaited.target.span.first & 7).wrapping_neg());
            awaited.target.span = awaited.target.span.plus(excess);
            awaited.offset = awaited.offset.map(|offset| offset & !7);
            (awaited.address, awaited.size) = (awaited.address.map(|address| address & !7), 8);
        }
        let awaited = Rc::new(awaited);
        let is_fixed =
            address.is_some_and(|it| self.values.variation(&anchor, it) == Default::default());
        if is_fixed && awaited.block.is_none() && awaited.address.is_some() {
            self.common.insert(key, awaited.clone());
        }
        awaited
    }

    fn word(&mut self, launch: usize, awaited: &Awaited) -> Option<u64> {
        let (snapshot, address) = (self.values.scene.snapshot, awaited.address?);
        let key = (launch, awaited.block, address, awaited.size);
        *self
            .words
            .entry(key)
            .or_insert_with(|| snapshot.read(launch, awaited.block, address, awaited.size))
    }

    fn goal(&mut self, thread: &ThreadValues<'_, '_>) -> Option<Rc<Goal>> {
        let anchor = thread.frame.anchor();
        let formula = self.formulas.entry(anchor.address()).or_insert_with(|| {
            let (section, condition) =
                (&anchor.code.section, anchor.code.exit_condition(anchor.offset)?);
            let graph = section.values();
            let mut registers = graph.registers_at(section, anchor.offset);
            // A count of the rounds says nothing of what is awaited.
            let changed = anchor.code.written_in_round(anchor.offset);
            registers.retain(|(register, node)| {
                !(changed.contains(register) && matches!(graph.node(*node), Node::Join { .. }))
            });
            Some(Rc::new((condition, registers)))
        });
        let (condition, registers) = &**formula.as_ref()?;
        let number_of = |source: &Source| match source {
            Source::Entry(register) => {
                thread.number(registers.iter().find(|it| it.0 == *register)?.1)
            }
            _ => {
                self.values.evaluate(&anchor, thread.view, |it| it.source(source)).get(thread.lane)
            }
        };
        let inputs = condition.inputs().map(number_of).collect();
        let goal = self.goals.entry((anchor.address(), inputs)).or_insert_with(|| {
            let condition = condition.with(number_of);
            let needs = self.values.spend(1000).then(|| condition.needs()).flatten();
            Rc::new(Goal { condition, needs })
        });
        Some(goal.clone())
    }
}

fn locate(thread: &ThreadValues<'_, '_>, nodes: Option<AddressNodes>) -> Awaited {
    let (values, view, anchor) = (thread.values, thread.view, thread.frame.anchor());
    let (snapshot, graph) = (values.scene.snapshot, anchor.code.section.values());
    let space = if thread.frame.activity.is_shared { Space::Shared } else { Space::Global };
    let shared = |span| Target { object: Object::Shared, start: Some(0), span, lanes: 1 };
    let unknown = if space == Space::Shared { shared(Span::ANY) } else { Target::unknown(1) };
    let targets = nodes.map(|nodes| {
        let view =
            if values.variation(&anchor, nodes).by_block { view } else { view.in_any_block() };
        let is_generic = thread.instruction.effects().accesses[0].space == Space::Generic;
        values.targets(
            &anchor,
            (nodes, if is_generic { Space::Generic } else { space }),
            view,
            1 << thread.lane,
        )
    });
    let targets = targets.unwrap_or_default();
    let mut address = match &targets[..] {
        [only] if only.address().is_some() => only.address(),
        // A pointer that is null, or nearly, would have faulted: the register is not to be trusted.
        _ => nodes
            .and_then(|it| thread.address(it))
            .filter(|&it| space == Space::Shared || it >= LOWEST_POINTER),
    };
    let holds = |target: &&Target| {
        let distance = address.zip(target.start).and_then(|(at, start)| at.checked_sub(start));
        distance.and_then(|it| it.try_into().ok()).is_some_and(|it| target.span.touches(1, it))
    };
    let is_alike = |first: &&Target| targets.iter().all(|it| it.object == first.object);
    let mut target = match (&targets[..], targets.iter().filter(holds).max_by_key(|it| it.start)) {
        ([only], _) | (_, Some(only)) => Target { lanes: 1, ..only.clone() },
        _ => targets.first().filter(is_alike).map_or(unknown, |it| Target {
            span: Span::ANY,
            lanes: 1,
            ..it.clone()
        }),
    };

    let mut rank = nodes.filter(|_| target.object == Object::Shared).and_then(|nodes| match graph
        .rank_in(nodes.low)
    {
        Rank::Byte { node, shift } => Some(thread.number(node)? >> shift & 0xff),
        Rank::Own | Rank::Unknown => None,
    });
    let windows = snapshot
        .dump
        .iter()
        .flat_map(|it| &it.devices[snapshot.launches[view.launch].device].shared_windows);
    let in_window = windows
        .filter_map(|&start| address?.checked_sub(start))
        .find(|&at| at < SHARED_WINDOW_SIZE);
    if let Some(within) = in_window.filter(|_| target.object != Object::Shared) {
        (target, address, rank) = (shared(Span::ANY), Some(within), Some((within >> 24) as u32));
    }
    if let Some((name, within)) = address.and_then(|it| anchor.image.variables.at(it))
        && !target.object.is_named()
    {
        let start = address.map(|address| address - within);
        target = Target { object: Object::Variable(name.into()), start, ..target };
    }
    let mut block = None;
    if target.object == Object::Shared {
        address = address.map(|address| address & u64::from(SHARED_ADDRESS_MASK));
        let own = view.block.unwrap_or_default();
        block = Some(rank.and_then(|rank| snapshot.peer(view.launch, own, rank)).unwrap_or(own));
    }
    let distance =
        address.zip(target.start).map(|(at, start)| at.wrapping_sub(start).cast_signed());
    let offset = distance.and_then(|it| i32::try_from(it).ok()).map(i32::cast_unsigned);
    let size = access_size(thread.instruction) as u32;
    Awaited { offset: offset.or(target.span.single()), target, address, block, size }
}

/// All that is known of the value in a dump without global memory, which is the usual kind.
fn last_read(thread: &ThreadValues<'_, '_>) -> Option<u64> {
    let (section, read) = (&thread.frame.pc.code.section, thread.instruction);
    let graph = section.values();
    thread.values.scene.snapshot.dump.as_ref()?;
    let address_of = |at| Some(graph.address(at, section.at(at)?.effects().memory()?));
    let results = read.writes().iter().filter(|it| matches!(it, Register::General(_)));
    let word = |(word, register): (u8, Register)| {
        let loaded = graph.loaded(read.offset, word)?;
        if let Some(number) = thread.held(loaded) {
            return Some(number);
        }
        // At the top of its loop, the register has the last round's word or what came before.
        let (&node, _) = thread.holdings().iter().find(|(_, holder)| **holder == register)?;
        let number = thread.raw(register)?;
        let is_read = |&input: &NodeId| match *graph.node(input) {
            Node::Source(Source::Load { at, word: part }) if part == word => {
                at == read.offset || address_of(at) == address_of(read.offset)
            }
            _ => input != node && thread.number(input).is_some_and(|earlier| earlier != number),
        };
        match graph.node(node) {
            Node::Join { inputs, .. } => {
                (inputs.contains(&loaded) && inputs.iter().all(is_read)).then_some(number)
            }
            _ => None,
        }
    };
    let words: Option<Vec<u32>> = (0..2).zip(results).map(word).collect();
    let words = words.filter(|words| !words.is_empty())?;
    Some(words.iter().rev().fold(0, |value, &word| value << 32 | u64::from(word)))
}
