//! What each lane of a faulted warp had when it came to the error PC.

use std::cell::RefCell;
use std::collections::BTreeSet;
use std::ops::Range;
use std::rc::Rc;

use pcmap_core::Offset;
use pcmap_core::internal::dump::LaneState;
use pcmap_sass::flow::BlockId;
use pcmap_sass::values::graph::{Evaluator, Inputs, Lanes, Node, NodeId};
use pcmap_sass::values::{Builtin, Operator, Value, WideValue};
use pcmap_sass::{AddressUse, Decoded, Flow, Guard, Memory, Register};

pub use super::trail::Round;
use super::trail::Trail;
use crate::program::LoadedPc;
use crate::scene::Site;
use crate::snapshot::{BundleId, BundleRange};
use crate::values::{Given, Values, Viewpoint, word_in};

/// Whether a lane ran an instruction, with its guard true.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Ran {
    No,
    Maybe,
    Yes,
}

/// The launch's inputs, less those that stand in for a number where only distances matter.
struct Exact<'a>(Given<'a>);

impl Inputs for Exact<'_> {
    fn builtin(&self, builtin: Builtin) -> Lanes {
        if builtin == Builtin::WindowStart { Lanes::Same(None) } else { self.0.builtin(builtin) }
    }

    fn constant(&self, bank: u8, offset: u32) -> Option<u32> {
        self.0.constant(bank, offset)
    }

    fn elected(&self) -> Option<u32> {
        None
    }
}

pub struct FaultedLane<'v, 'a> {
    pub number: u32,
    values: &'v Values<'a>,
    view: Viewpoint,
    fault: &'v LoadedPc,
    trail: Rc<Trail>,
    evaluator: Rc<RefCell<Evaluator<'v, Exact<'a>>>>,
    state: LaneState,
    /// Empty unless they can be trusted.
    uniform: Rc<[u8]>,
}

/// The lanes that may have faulted at the site, and whether no other can have. `None` without a dump.
pub fn of_warp<'v, 'a>(
    values: &'v Values<'a>,
    site: &'v Site,
    warp: BundleRange,
    round: Round,
) -> Option<(Vec<FaultedLane<'v, 'a>>, bool)> {
    let (scene, snapshot, fault) = (values.scene, values.scene.snapshot, site.anchor.as_ref()?);
    let dump = snapshot.dump.as_ref()?;
    let dumped = &dump.warps[snapshot.bundles[warp.start].dumped_warp?];
    let view = Viewpoint::of_bundle(snapshot, warp.start);
    let inputs = Exact(values.given(fault, view));
    let evaluator =
        Rc::new(RefCell::new(Evaluator::new(fault.code.section.values(), inputs, None)));
    let is_flagged = |bundle: BundleId| snapshot.bundles[bundle].fault == site.fault;
    let pc = |bundle: BundleId| snapshot.bundles[bundle].pc;
    // An exception of the whole warp is given to the lanes that were active when it stopped.
    let names_lanes = warp.iter().any(|own| {
        is_flagged(own) && warp.iter().any(|other| !is_flagged(other) && pc(other) == pc(own))
    });
    let mut states = dump.lane_states(dumped);
    // A driver writes zeros for what it can't read.
    let is_read = |file: &[u8]| file.iter().any(|&byte| byte != 0);
    if !states.values().any(|state| is_read(&state.registers)) {
        states.clear();
    }
    let (mut lanes, mut is_whole) = (Vec::new(), true);
    for bundle in warp.iter().filter(|&bundle| is_flagged(bundle) || !names_lanes) {
        let trail = scene.frame(bundle).map(|frame| Trail::new(scene, fault, frame, round));
        let trail = Rc::new(match trail {
            Some(Some(trail)) => trail,
            Some(None) if !is_flagged(bundle) => continue,
            _ => Trail { passes_an_exit: true, ..Trail::default() },
        });
        is_whole &= names_lanes || !trail.passes_an_exit || dumped.valid == u32::MAX;
        // The other side of a diverged warp may have used them since.
        let uniform = (trail.is_straight && dumped.active == snapshot.bundles[bundle].lanes)
            .then(|| dump.uniform_register_file(dumped));
        let uniform: Rc<[u8]> =
            uniform.flatten().filter(|it| is_read(it)).unwrap_or_default().into();
        let is_own = |&number: &u32| snapshot.bundles[bundle].lanes >> number & 1 == 1;
        lanes.extend((0..u32::BITS).filter(is_own).map(|number| FaultedLane {
            number,
            values,
            view,
            fault,
            trail: trail.clone(),
            evaluator: evaluator.clone(),
            state: states.remove(&number).unwrap_or_default(),
            uniform: uniform.clone(),
        }));
    }
    lanes.sort_by_key(|lane| lane.number);
    Some((lanes, is_whole))
}

impl FaultedLane<'_, '_> {
    fn raw(&self, register: Register) -> Option<u32> {
        let file = match register {
            Register::General(_) => &self.state.registers[..],
            Register::Uniform(_) => &self.uniform,
            Register::Predicate(_) => &self.state.predicates,
            _ => return None,
        };
        word_in(file, register)
    }

    /// The number that a node had at the fault.
    pub fn number(&self, node: NodeId) -> Option<u32> {
        let held = |node| self.raw(*self.trail.holdings.get(&node)?);
        self.evaluator.borrow_mut().in_snapshot(node, self.number, &held)
    }

    /// What the instruction that faulted read in a register.
    fn operand(&self, register: Register) -> Option<u32> {
        let intact = self.trail.intact.contains(&register).then(|| self.raw(register)).flatten();
        let node = self.fault.code.section.values().operand(self.fault.offset, register);
        match register {
            Register::General(_) => intact.or_else(|| self.number(node)),
            _ => self.number(node).or(intact),
        }
    }

    pub fn address(&self, memory: Memory) -> Option<u64> {
        let read = |register| self.operand(register).map_or(Value::Unknown, Value::Known);
        let address = WideValue::of_address(&memory, read).known();
        // The loader may have patched the offset.
        address.filter(|_| !self.fault.code.section.is_relocated(self.fault.offset))
    }

    pub fn local_memory(&self) -> Option<&Range<u64>> {
        self.state.local_memory.as_ref()
    }

    pub fn ran(&self, used: AddressUse) -> Ran {
        let (fault, section) = (self.fault, &self.fault.code.section);
        let guard = section.at(fault.offset).map(|it| decide(it, |it| self.operand(it)));
        let came = match (self.trail.place, &self.trail.call) {
            (None, None) => Ran::Maybe,
            (place, _) => came_through(fault, place, &|node| self.number(node)),
        };
        let called = self.trail.call.as_ref().map_or(Ran::Yes, |(call, here)| {
            let number =
                |node| self.values.evaluate(call, self.view, |it| it.lanes(node)).get(self.number);
            let graph = call.code.section.values();
            let operand = |register| number(graph.operand(call.offset, register));
            let guard = call.code.section.at(call.offset).map(|it| decide(it, operand));
            came_through(call, Some(*here), &number).min(guard.unwrap_or(Ran::Maybe))
        });
        let reads = match used.condition {
            _ if used.lanes >> self.number & 1 == 0 => Ran::No,
            Some(condition) => holds(condition, |it| self.operand(it)),
            None => Ran::Yes,
        };
        guard.unwrap_or(Ran::Maybe).min(came).min(called).min(reads)
    }

    /// Whether a counter of each loop around the fault shows that this is its first round.
    pub fn is_in_first_round(&self) -> bool {
        let (section, graph) = (&self.fault.code.section, self.fault.code.section.values());
        let is_at_start = |header: Offset, &(_, counter): &(Register, NodeId)| {
            let Node::Join { at, ref inputs, .. } = *graph.node(counter) else { return None };
            let (&[first, next], true) = (&inputs[..], at == header) else { return None };
            matches!(graph.node(next), Node::Apply(Operator::Add, terms) if terms.contains(&counter)).then_some(())?;
            let start = self.number(first)?;
            let at_start = |node| (node == counter).then_some(start);
            let second = self.evaluator.borrow_mut().in_snapshot(next, self.number, &at_start)?;
            Some(second != start && self.number(next) == Some(second))
        };
        let mut loops = section.flow.loops_at(self.fault.offset);
        self.trail.is_in_first_call
            && loops.all(|index| {
                let header = section.flow.blocks[section.flow.loops[index].header].range.start;
                let mut held = graph.registers_at(section, header).into_iter();
                held.any(|it| is_at_start(header, &it) == Some(true))
            })
    }
}

/// Whether an instruction takes effect, by its guard and a branch's own condition.
fn decide(instruction: &Decoded, operand: impl Fn(Register) -> Option<u32>) -> Ran {
    let effects = instruction.effects();
    let most = if effects.depends_on_warp { Ran::Maybe } else { Ran::Yes };
    effects.conditions.iter().map(|&it| holds(it, &operand)).fold(most, Ran::min)
}

fn holds(condition: Guard, operand: impl Fn(Register) -> Option<u32>) -> Ran {
    match condition.register().map(operand) {
        Some(None) => Ran::Maybe,
        Some(Some(number)) if (number != 0) != condition.is_negated => Ran::Yes,
        _ => Ran::No,
    }
}

/// Whether a thread that is at `here` in the routine of `through`, or else has returned from it,
/// came by that instruction.
fn came_through(
    through: &LoadedPc,
    here: Option<Offset>,
    number: &dyn Fn(NodeId) -> Option<u32>,
) -> Ran {
    let (section, flow) = (&through.code.section, &through.code.section.flow);
    let (Some(entry), Some(wanted)) =
        (flow.block_at(through.routine_start()), flow.block_at(through.offset))
    else {
        return Ran::Maybe;
    };
    let last = |block: BlockId| section.instructions_of(block).last();
    let is_taken = |branch: &Decoded| {
        let (graph, in_loop) = (section.values(), flow.loops_at(branch.offset).next().is_some());
        let fixed = |&node: &NodeId| !(in_loop && graph.variation(node).by_time);
        decide(branch, |it| number(Some(graph.operand(branch.offset, it)).filter(fixed)?))
    };
    // The blocks that it can come to without running the wanted one.
    let reached = |uses_values: bool| {
        let (mut seen, mut pending) = (BTreeSet::from([entry]), vec![entry]);
        while let Some(block) = pending.pop() {
            let branch = last(block).filter(|it| matches!(it.flow(), Flow::Branch | Flow::Exit));
            let taken = branch.filter(|_| uses_values).map_or(Ran::Maybe, is_taken);
            let is_open = |next: &BlockId| {
                let start = flow.blocks[*next].range.start;
                let is_target = branch.and_then(Decoded::target) == Some(start);
                is_target && taken != Ran::No
                    || (!is_target || start == flow.blocks[block].range.end) && taken != Ran::Yes
            };
            let next = flow.blocks[block].successors.iter().copied().filter(is_open);
            pending.extend(next.filter(|&it| block != wanted && seen.insert(it)));
        }
        seen
    };
    let is_goal = |&block: &BlockId| match here {
        Some(here) => {
            flow.blocks[block].range.contains(&here) && (block != wanted || here < through.offset)
        }
        None => block != wanted && last(block).is_some_and(|it| it.flow() == Flow::Return),
    };
    if !reached(false).iter().any(is_goal) {
        return Ran::Yes;
    }
    match reached(true) {
        blocks if !blocks.contains(&wanted) => Ran::No,
        blocks if blocks.iter().any(is_goal) => Ran::Maybe,
        _ => Ran::Yes,
    }
}
