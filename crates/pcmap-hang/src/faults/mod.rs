//! The access that faulted: where each lane's address led, what is wrong with it, and where it came
//! from.

mod assertion;
mod bounds;
mod lanes;
mod origin;
mod report;
mod trail;

use std::ops::Range;

use pcmap_sass::{Access, AccessKind, Memory, Space};

pub use self::assertion::Assertion;
use self::bounds::Bounds;
pub use self::bounds::{Fit, Flaw};
use self::lanes::{FaultedLane, Ran, Round};
pub use self::origin::{Pointer, Term};
use crate::scene::Site;
use crate::snapshot::{BundleId, BundleRange, FaultKind};
use crate::values::Values;

/// Each warp at a fault has a lane to blame, so a few are enough to find one that shows it.
const MOST_WARPS: usize = 8;
/// An address lies far from the others at this distance, and this many times their own spread.
const FAR: u64 = 64 << 10;
const FAR_RATIO: u64 = 16;

#[derive(Debug)]
pub struct FaultedAccess {
    pub access: Access,
    pub pointer: Pointer,
    /// `None` without registers.
    pub warp: Option<WarpAccess>,
}

/// One warp's run of the access.
#[derive(Debug)]
pub struct WarpAccess {
    /// One of its bundles.
    pub bundle: BundleId,
    /// Those that may have run it, in order.
    pub lanes: Vec<LaneAccess>,
    /// The warp may have come by again since it faulted, and these are its latest addresses.
    pub is_latest_round: bool,
    /// Indexes into `lanes`: one that is at fault, and else one that lies far from the rest.
    pub culprit: Option<usize>,
    pub outlier: Option<usize>,
    /// The memory that the pointer leads into.
    pub buffer: Option<Range<u64>>,
    /// What the address was computed from, besides the pointer.
    pub terms: Vec<Term>,
}

#[derive(Clone, Debug)]
pub struct LaneAccess {
    pub number: u32,
    /// False if a guard or a branch may have spared it.
    pub has_run: bool,
    pub address: Option<u64>,
    /// Where a generic address leads.
    pub space: Space,
    pub fit: Fit,
}

impl FaultedAccess {
    /// `None` unless the instruction at the site's error PC accesses memory. Without `reads_lanes`,
    /// it tells only what the code does.
    pub fn at(values: &Values<'_>, site: &Site, reads_lanes: bool) -> Option<Self> {
        let (snapshot, place) = (values.scene.snapshot, site.anchor.as_ref()?);
        let kind = snapshot.faults[site.fault?].kind;
        (!matches!(kind, FaultKind::Stop | FaultKind::Assertion | FaultKind::BadInstruction))
            .then_some(())?;
        let accesses = place.code.section.at(place.offset)?.effects().accesses.iter();
        let examine = |access: &Access| {
            let pointer = origin::pointer(values, site, access);
            let mut found = Self { access: *access, pointer, warp: None };
            if let Some(memory) = access.address.filter(|_| access.space != Space::Constant)
                && reads_lanes
            {
                let warps = warps_of(values, site).into_iter();
                let all = warps.filter_map(|warp| found.in_warp(values, site, memory, warp));
                found.warp = all.min_by_key(WarpAccess::vagueness);
            }
            found
        };
        // A copy has two. The global one is the likelier to be at fault.
        let all = accesses.filter(|it| it.kind != AccessKind::CacheControl).map(examine);
        all.min_by_key(|it| {
            let is_blamed = it.warp.as_ref().is_some_and(|warp| warp.shows_a_flaw());
            (!is_blamed, it.access.space != Space::Global)
        })
    }

    /// A generic access is in the space that its address leads to, where that is known.
    pub fn space(&self) -> Space {
        let of_lane = self.warp.as_ref().and_then(|it| it.lanes.get(it.culprit.unwrap_or(0)));
        match (of_lane.map_or(self.access.space, |lane| lane.space), &self.pointer) {
            (Space::Generic, Pointer::Argument { .. } | Pointer::Variable { .. }) => Space::Global,
            (space, _) => space,
        }
    }

    fn in_warp(
        &self,
        values: &Values<'_>,
        site: &Site,
        memory: Memory,
        warp: BundleRange,
    ) -> Option<WarpAccess> {
        let in_round = |round| self.in_round(values, site, memory, warp, round);
        let faulted = in_round(Round::Faulted)?;
        if faulted.has_an_address() {
            return Some(faulted);
        }
        in_round(Round::Latest).filter(WarpAccess::has_an_address).or(Some(faulted))
    }

    fn in_round(
        &self,
        values: &Values<'_>,
        site: &Site,
        memory: Memory,
        warp: BundleRange,
        round: Round,
    ) -> Option<WarpAccess> {
        let (scene, place) = (values.scene, site.anchor.as_ref()?);
        let (threads, is_whole) = lanes::of_warp(values, site, warp, round)?;
        let used = place.code.section.at(place.offset)?.address_use(&self.access);
        let threads = threads.into_iter().map(|lane| (lane.ran(used), lane));
        let threads = Vec::from_iter(threads.filter(|(ran, _)| *ran != Ran::No));
        let kind = scene.snapshot.faults[site.fault?].kind;
        let addresses =
            Vec::from_iter(threads.iter().map(|(_, lane)| Some(lane.address(memory)? & used.bits)));
        let is_latest_round =
            round == Round::Latest && !threads.iter().all(|(_, lane)| lane.is_in_first_round());
        let bounds = Bounds::new(values, place, self, kind, warp.start, &addresses)?;
        let lane = |((ran, lane), address): (&(Ran, FaultedLane<'_, '_>), Option<u64>)| {
            let address = address.map(|address| bounds.without_rank(address));
            let fit = address.map_or(Fit::Unknown, |it| bounds.fit(it, lane.local_memory()));
            let space = address.map_or(self.access.space, |it| bounds.resolve(it).0);
            LaneAccess { space, number: lane.number, has_run: *ran == Ran::Yes, address, fit }
        };
        let lanes = Vec::from_iter(threads.iter().zip(addresses).map(lane));
        let mut found = WarpAccess {
            bundle: warp.start,
            outlier: outlier(&lanes),
            lanes,
            is_latest_round,
            culprit: None,
            buffer: bounds.buffer,
            terms: Vec::new(),
        };
        // Some lane's address raised the exception, so the others can point to it.
        let is_among_them = is_whole && !is_latest_round && kind.is_of_an_address();
        let deduced = || found.by_elimination(self.pointer.value(), kind);
        found.culprit = found.flawed().or_else(|| is_among_them.then(deduced)?);
        let example = found.culprit.or(found.outlier).map(|index| &threads[index].1);
        found.terms = origin::terms(values, site, memory, example);
        Some(found)
    }
}

impl WarpAccess {
    /// The lane that is most plainly at fault. One that is just outside may have raised no exception.
    fn flawed(&self) -> Option<usize> {
        let distance = |lane: &LaneAccess| match (&lane.fit, &self.buffer) {
            _ if !lane.has_run => None,
            (Fit::Bad(Flaw::OutsideBuffers { .. }), buffer) => {
                Some(lane.address?.abs_diff(buffer.as_ref()?.start))
            }
            (&Fit::Bad(Flaw::OutsideShared { offset, .. }), _) => Some(offset),
            (Fit::Bad(_), _) => Some(u64::MAX),
            _ => None,
        };
        let flawed = self.lanes.iter().enumerate().rev();
        let flawed = flawed.filter_map(|(index, lane)| Some((distance(lane)?, index)));
        flawed.max_by_key(|&(distance, _)| distance).map(|(_, index)| index)
    }

    fn by_elimination(&self, pointer: Option<u64>, kind: FaultKind) -> Option<usize> {
        let is_open = |&index: &usize| matches!(self.lanes[index].fit, Fit::Unknown | Fit::Bad(_));
        let open = Vec::from_iter((0..self.lanes.len()).filter(is_open));
        let address = |index: usize| self.lanes[index].address;
        let sure = open.iter().copied().find(|&index| self.lanes[index].has_run);
        match open[..] {
            [only] => Some(only),
            _ if open
                .iter()
                .all(|&it| address(it).is_some() && address(it) == address(open[0])) =>
            {
                sure
            }
            // A buffer has no holes: if any address past the pointer is outside it, the highest is.
            _ => self.outlier.filter(|&far| {
                let within = pointer.zip(address(far)).map(|(low, high)| low..=high);
                let is_within = |&it: &usize| {
                    within.as_ref().zip(address(it)).is_some_and(|(all, it)| all.contains(&it))
                };
                kind == FaultKind::BadAddress
                    && self.lanes[far].has_run
                    && open.contains(&far)
                    && open.iter().all(is_within)
            }),
        }
    }

    pub fn has_an_address(&self) -> bool {
        self.lanes.iter().any(|lane| lane.address.is_some())
    }

    fn shows_a_flaw(&self) -> bool {
        self.flawed().is_some()
    }

    /// Orders warps by how little they show.
    fn vagueness(&self) -> impl Ord + use<> {
        let known = self.has_an_address();
        (!known, self.is_latest_round, self.culprit.is_none(), self.outlier.is_none())
    }
}

/// The first of the warps that have threads at a site.
fn warps_of(values: &Values<'_>, site: &Site) -> Vec<BundleRange> {
    let (scene, bundles) = (values.scene, &values.scene.snapshot.bundles);
    let is_same = |&a: &BundleId, &b: &BundleId| {
        (bundles[a].block, bundles[a].warp) == (bundles[b].block, bundles[b].warp)
    };
    let warp = |own: &[BundleId]| {
        let mut all = scene.snapshot.warps(scene.block_of(own[0]).bundles).into_iter();
        all.find(|warp| warp.contains(own[0]))
    };
    site.bundles.chunk_by(is_same).take(MOST_WARPS).filter_map(warp).collect()
}

/// The one lane whose address lies far from those of two or more others.
fn outlier(lanes: &[LaneAccess]) -> Option<usize> {
    let known = lanes.iter().enumerate().filter(|(_, lane)| lane.has_run);
    let mut known = Vec::from_iter(known.filter_map(|(index, it)| Some((it.address?, index))));
    known.sort_unstable();
    let is_far = |gap: u64, spread: u64| gap >= FAR.max(spread.saturating_mul(FAR_RATIO));
    let (&[lowest, second, _, ..], &[.., before, highest]) = (&known[..], &known[..]) else {
        return None;
    };
    match () {
        () if is_far(highest.0 - before.0, before.0 - lowest.0) => Some(highest.1),
        () if is_far(second.0 - lowest.0, highest.0 - second.0) => Some(lowest.1),
        () => None,
    }
}
