//! Where some lanes can go. A branch that their place in the block decides is taken one way only,
//! so a producer's code is not credited to a consumer.

use std::cell::RefCell;
use std::ops::Range;
use std::rc::Rc;

use foldhash::HashMap;
use pcmap_core::{Offset, VirtualPc};
use pcmap_sass::flow::BlockId;
use pcmap_sass::{Decoded, Flow, INSTRUCTION_SIZE};
use smallvec::SmallVec;

use crate::program::LoadedPc;
use crate::report::Wait;
use crate::snapshot::BundleId;
use crate::values::{Values, Viewpoint};

/// Lanes that can come to an instruction.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Reached {
    pub lanes: u32,
    /// Those that need pass no barrier of the whole block on the way.
    pub directly: u32,
}

impl Reached {
    pub fn among(self, lanes: u32) -> Self {
        Self { lanes: self.lanes & lanes, directly: self.directly & lanes }
    }

    fn or(self, other: Self) -> Self {
        Self { lanes: self.lanes | other.lanes, directly: self.directly | other.directly }
    }
}

type Runs = SmallVec<[(Range<Offset>, Reached); 1]>;

#[derive(Debug, Default)]
pub struct Reach {
    runs: HashMap<(VirtualPc, BlockId), Runs>,
    /// The `EXIT`s on the way, with the lanes that can take each.
    pub exits: Vec<(LoadedPc, u32)>,
    /// Some branch might go one way only if the block were known.
    varies_by_block: bool,
    /// The analysis ran out of steps, so they may get anywhere.
    is_cut_short: bool,
}

/// Where a walk begins.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Start {
    Entry,
    /// A PC and a stack.
    Thread(Option<VirtualPc>, u32),
    After(VirtualPc, Offset),
}

/// Instructions at which a walk ends, by function and offset, in order.
pub type Stops = Rc<[(VirtualPc, Offset)]>;

type WalkKey = (Start, Viewpoint, u32, Option<Stops>);

pub struct Reachability<'v, 'a> {
    values: &'v Values<'a>,
    walks: RefCell<HashMap<WalkKey, Rc<Reach>>>,
}

/// Some lanes of one warp, and where they are.
#[derive(Clone, Copy, Debug)]
pub struct Walker {
    pub view: Viewpoint,
    pub lanes: u32,
    pub start: Start,
    bundle: Option<BundleId>,
}

impl Walker {
    pub fn from_entry(view: Viewpoint, lanes: u32) -> Self {
        Self { view, lanes, start: Start::Entry, bundle: None }
    }

    #[must_use]
    pub fn seen_as(self, view: Viewpoint) -> Self {
        Self { view, ..self }
    }
}

impl<'v, 'a> Reachability<'v, 'a> {
    pub fn new(values: &'v Values<'a>) -> Self {
        Self { values, walks: RefCell::default() }
    }

    /// It takes the bundle for the same warp of any block.
    pub fn walker(&self, id: BundleId) -> Walker {
        let snapshot = self.values.scene.snapshot;
        let (bundle, view) = (&snapshot.bundles[id], Viewpoint::of_bundle(snapshot, id));
        let start = Start::Thread(bundle.pc, bundle.stack);
        Walker { view: view.in_any_block(), lanes: bundle.lanes, start, bundle: Some(id) }
    }

    /// These instructions, and the calls that lead to them.
    pub fn stops<'p>(&self, places: impl Iterator<Item = &'p LoadedPc>) -> Stops {
        let (mut stops, mut pending) =
            (std::collections::BTreeSet::new(), Vec::from_iter(places.cloned()));
        while let Some(place) = pending.pop() {
            if stops.insert((place.base, place.offset)) {
                pending.extend(self.values.scene.calls.callers(&place));
            }
        }
        stops.into_iter().collect()
    }

    /// The lanes that can run the instruction at `place`, with its guard true.
    pub fn runs(&self, walker: Walker, place: &LoadedPc, stops: Option<&Stops>) -> Reached {
        let (reach, section) = (self.walk(walker, stops), &place.code.section);
        if reach.is_cut_short {
            return Reached { lanes: walker.lanes, directly: walker.lanes };
        }
        let runs =
            section.flow.block_at(place.offset).and_then(|it| reach.runs.get(&(place.base, it)));
        let runs = runs.into_iter().flatten().filter(|(range, _)| range.contains(&place.offset));
        let reached = runs.fold(Reached::default(), |all, run| all.or(run.1));
        match section.at(place.offset).filter(|_| reached.lanes != 0) {
            Some(instruction) => reached.among(self.outcomes(place, instruction, walker.view).0),
            None => reached,
        }
    }

    fn outcomes(&self, place: &LoadedPc, instruction: &Decoded, view: Viewpoint) -> (u32, u32) {
        match instruction.effects().is_conditional() {
            true => self.values.evaluate(place, view, |it| it.outcomes(instruction)),
            false => (u32::MAX, 0),
        }
    }

    pub fn walk(&self, walker: Walker, stops: Option<&Stops>) -> Rc<Reach> {
        if walker.view.block.is_some() {
            let general = self.walk(walker.seen_as(walker.view.in_any_block()), stops);
            if !general.varies_by_block {
                return general;
            }
        }
        let key = (walker.start, walker.view, walker.lanes, stops.cloned());
        if let Some(known) = self.walks.borrow().get(&key) {
            return known.clone();
        }
        let mut walk = Walk {
            owner: self,
            view: walker.view,
            stops: stops.map_or(&[], |it| it),
            reach: Reach::default(),
            seen: HashMap::default(),
            pending: Vec::new(),
        };
        let all = Reached { lanes: walker.lanes, directly: walker.lanes };
        walk.pending.extend(self.starts(walker).into_iter().map(|place| (place, all)));
        walk.reach.is_cut_short = walk.pending.is_empty();
        while let Some((place, lanes)) = walk.pending.pop() {
            if !self.values.spend(4) {
                walk.reach.is_cut_short = true;
                break;
            }
            walk.step(&place, lanes);
        }
        let reach = Rc::new(walk.reach);
        self.walks.borrow_mut().insert(key, reach.clone());
        reach
    }

    fn starts(&self, walker: Walker) -> Vec<LoadedPc> {
        let (scene, launch) = (self.values.scene, walker.view.launch);
        let after = |place: &LoadedPc| place.at(Offset(place.offset.0 + INSTRUCTION_SIZE));
        let (own, mut callers) = match (walker.start, walker.bundle.and_then(|it| scene.frame(it)))
        {
            (Start::Entry, _) => {
                let functions = || scene.calls.functions_of(launch).cloned().collect();
                return scene.kernels[launch].clone().map_or_else(functions, |kernel| vec![kernel]);
            }
            (Start::After(base, offset), _) => {
                (after(&scene.calls.function(base).at(offset)), Vec::new())
            }
            // Its own barrier is not one that it has yet to come to.
            (_, Some(frame)) if frame.activity.wait == Wait::Barrier => {
                (after(&frame.anchor()), frame.callers.clone())
            }
            // Threads whose wait has timed out count as still in it.
            (_, Some(frame)) if frame.has_timed_out => (frame.anchor(), frame.callers.clone()),
            (_, Some(frame)) => (frame.pc.clone(), frame.callers.clone()),
            (_, None) => return Vec::new(),
        };
        // With no stack, it may return to any caller.
        if callers.is_empty() {
            let stops = self.stops([&own].into_iter());
            let calls = stops.iter().filter(|&&stop| stop != (own.base, own.offset));
            callers.extend(calls.map(|&(base, offset)| scene.calls.function(base).at(offset)));
        }
        callers.iter().map(after).chain([own]).collect()
    }
}

struct Walk<'w, 'v, 'a> {
    owner: &'w Reachability<'v, 'a>,
    view: Viewpoint,
    stops: &'w [(VirtualPc, Offset)],
    reach: Reach,
    /// The lanes that have been to the start of each block.
    seen: HashMap<(VirtualPc, BlockId), Reached>,
    pending: Vec<(LoadedPc, Reached)>,
}

impl Walk<'_, '_, '_> {
    fn enter(&mut self, function: &LoadedPc, block: BlockId, lanes: Reached) {
        let seen = self.seen.entry((function.base, block)).or_default();
        if seen.or(lanes) != *seen {
            *seen = seen.or(lanes);
            self.pending
                .push((function.at(function.code.section.flow.blocks[block].range.start), lanes));
        }
    }

    /// From `place` to the end of its block.
    fn step(&mut self, place: &LoadedPc, mut lanes: Reached) {
        let section = &place.code.section;
        let Some(id) = section.flow.block_at(place.offset) else { return };
        let (block, base) = (&section.flow.blocks[id], place.base);
        let Some(last) = section.at(block.last()) else { return };
        let barriers = &place.code.signals().block_barriers;
        let barrier = barriers.get(barriers.partition_point(|&at| at < place.offset));
        let barrier = barrier.filter(|&&at| at < block.range.end).map(|&at| (at, false));
        let stops = &self.stops[self.stops.partition_point(|&stop| stop < (base, place.offset))..];
        let stops = stops.iter().take_while(|&&stop| stop < (base, block.range.end));
        let mut events: SmallVec<[_; 2]> =
            stops.map(|stop| (stop.1, true)).chain(barrier).collect();
        events.sort_unstable();

        let (mut from, mut at_last) = (place.offset, lanes);
        let runs = self.reach.runs.entry((base, id)).or_default();
        for (at, is_stop) in events {
            runs.push((from..Offset(at.0 + INSTRUCTION_SIZE), lanes));
            from = Offset(at.0 + INSTRUCTION_SIZE);
            lanes = match section.at(at).filter(|_| is_stop) {
                Some(stop) => lanes.among(!self.owner.outcomes(place, stop, self.view).0),
                None => Reached { directly: 0, ..lanes },
            };
            at_last = if at < last.offset { lanes } else { at_last };
        }
        runs.push((from..block.range.end, lanes));

        if last.flow() == Flow::Next {
            return block.successors.iter().for_each(|&next| self.enter(place, next, lanes));
        }
        let (taken, skipped) = self.owner.outcomes(place, last, self.view);
        if taken & skipped & lanes.lanes != 0 {
            let variation =
                |it| section.values().variation(section.values().operand(last.offset, it));
            self.reach.varies_by_block |=
                last.effects().tested().map(variation).any(|it| it.by_block && !it.by_time);
        }
        let is_call = last.flow() == Flow::Call && (block.callee.is_some() || section.leaves(last));
        for &next in &block.successors {
            let start = section.flow.blocks[next].range.start;
            let passing = match start == block.range.end {
                true if is_call || last.flow() == Flow::Unknown || last.target() == Some(start) => {
                    u32::MAX
                }
                true if last.flow() == Flow::IndirectBranch => taken | skipped,
                true => skipped,
                false => taken,
            };
            self.enter(place, next, lanes.among(passing));
        }
        if is_call {
            block.callee.into_iter().for_each(|it| self.enter(place, it, at_last.among(taken)));
            for callee in self.owner.values.scene.calls.callees(&place.at(last.offset)) {
                if !callee.code.section.instructions.is_empty() {
                    self.enter(callee, BlockId::new(0), at_last.among(taken));
                }
            }
        } else if last.flow() == Flow::Exit && !last.is_trap() && lanes.lanes & taken != 0 {
            self.reach.exits.push((place.at(last.offset), lanes.lanes & taken));
        }
    }
}
