//! Which threads can move, as far as the snapshot shows.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::ops::Range;

use pcmap_core::{Offset, VirtualPc};

use crate::awaits::{BarrierUse, Witness};
use crate::code::{Operation, STEP};
use crate::program::LoadedPc;
use crate::report::Wait;
use crate::scene::Scene;
use crate::snapshot::WARP_SIZE;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum State {
    /// In working code, or at a barrier that has all that it waits for.
    Working,
    /// Going round a loop until something else happens.
    Spinning,
    /// Blocked until other threads arrive.
    Held,
    Faulted,
    /// Its PC or its code is not at hand.
    Unknown,
}

/// The blocks that share barriers and shared memory: a cluster, or else one block.
#[derive(Debug, Default)]
pub struct Team {
    pub launch: usize,
    pub blocks: Vec<usize>,
    pub bundles: Vec<usize>,
    pub is_working: bool,
}

pub struct Stall<'a> {
    scene: &'a Scene<'a>,
    /// For each bundle.
    pub states: Vec<State>,
    /// For each bundle at a barrier whose operands are known.
    pub barriers: HashMap<usize, BarrierUse>,
    pub teams: Vec<Team>,
    team_of_block: Vec<usize>,
    pub is_launch_working: Vec<bool>,
    /// By the address of a `BSYNC`: where the lanes can be that it waits for.
    regions: HashMap<VirtualPc, BTreeSet<Offset>>,
}

impl<'a> Stall<'a> {
    pub fn new(scene: &'a Scene<'a>) -> Self {
        let states =
            (0..scene.stances.len()).map(|bundle| first_impression(scene, bundle)).collect();
        let is_launch_working = vec![false; scene.snapshot.launches.len()];
        let (barriers, teams, team_of_block, regions) = Default::default();
        let mut stall =
            Self { scene, states, barriers, teams, team_of_block, is_launch_working, regions };
        stall.read_barriers();
        stall.form_teams();
        for block in &scene.snapshot.blocks {
            let warps = warps(scene, block.bundles.clone());
            warps.iter().for_each(|warp| stall.release_warp_syncs(warp.clone()));
            stall.release_barriers(&warps);
            stall.release_passed_barriers(block.bundles.clone());
        }
        for index in 0..stall.teams.len() {
            stall.release_cluster_barrier(index);
            let team = &mut stall.teams[index];
            team.is_working =
                team.bundles.iter().any(|&bundle| stall.states[bundle] == State::Working);
            stall.is_launch_working[team.launch] |= team.is_working;
        }
        stall
    }

    pub fn team_of(&self, bundle: usize) -> usize {
        self.team_of_block[self.scene.snapshot.bundles[bundle].block]
    }

    /// The teams of a launch in which no thread can move.
    pub fn stalled_teams(&self, launch: usize) -> impl Iterator<Item = &Team> {
        self.teams_of(launch).iter().filter(|team| !team.is_working)
    }

    pub fn teams_of(&self, launch: usize) -> &[Team] {
        let start = self.teams.partition_point(|team| team.launch < launch);
        &self.teams[start..self.teams.partition_point(|team| team.launch <= launch)]
    }

    /// Whether `stuck` teams are too many to have been caught in a passing wait.
    pub fn is_widespread(&self, launch: usize, stuck: usize) -> bool {
        !self.is_launch_working[launch] || 2 * stuck >= self.teams_of(launch).len()
    }

    fn read_barriers(&mut self) {
        let scene = self.scene;
        for site in scene.sites.iter().filter(|site| site.wait == Wait::Barrier) {
            let barrier = |&bundle: &usize| Some((bundle, Witness::new(scene, bundle)?.barrier()?));
            self.barriers.extend(site.bundles.iter().filter_map(barrier));
            // Without its number and count, nobody can say whether it will open.
            for bundle in site.bundles.iter().filter(|bundle| !self.barriers.contains_key(bundle)) {
                self.states[*bundle] = State::Unknown;
            }
        }
    }

    fn form_teams(&mut self) {
        let scene = self.scene;
        // A transcript doesn't tell which blocks form a cluster, so any of them may.
        let uses_clusters = |launch: usize| {
            let code =
                scene.kernels[launch].iter().flat_map(|kernel| kernel.code.listing.instructions());
            scene.snapshot.dump.is_none()
                && code.map(Operation::of).any(|operation| operation == Operation::ClusterWait)
        };
        let sizes: Vec<[u32; 3]> = (scene.snapshot.launches.iter().enumerate())
            .map(|(index, launch)| {
                launch.cluster_dim.unwrap_or([if uses_clusters(index) { u32::MAX } else { 1 }; 3])
            })
            .collect();
        let mut numbers = HashMap::new();
        for (index, block) in scene.snapshot.blocks.iter().enumerate() {
            let cluster = [0, 1, 2].map(|axis| block.index[axis] / sizes[block.launch][axis]);
            let team = *numbers.entry((block.launch, cluster)).or_insert_with(|| {
                self.teams.push(Team { launch: block.launch, ..Team::default() });
                self.teams.len() - 1
            });
            self.teams[team].blocks.push(index);
            self.teams[team].bundles.extend(block.bundles.clone());
            self.team_of_block.push(team);
        }
    }

    fn release_warp_syncs(&mut self, warp: Range<usize>) {
        for bundle in
            warp.clone().filter(|&bundle| self.scene.site_of(bundle).wait == Wait::WarpSync)
        {
            if !warp.clone().any(|other| other != bundle && self.is_awaited(other, bundle)) {
                self.states[bundle] = State::Working;
            }
        }
    }

    /// Whether the sync that holds `bundle` has yet to get `other`, of the same warp.
    fn is_awaited(&mut self, other: usize, bundle: usize) -> bool {
        let scene = self.scene;
        let (Some(own), Some(theirs)) = (scene.doing(bundle), scene.doing(other)) else {
            return true;
        };
        let sync = own.anchor();
        let past = theirs.place.address().0.wrapping_sub(sync.address().0);
        if past <= STEP {
            return false;
        }
        if sync.code.listing.at(sync.offset).map(Operation::of) == Some(Operation::WarpSync) {
            let mask = Witness::new(scene, bundle).and_then(|witness| witness.lane_mask());
            let lanes = |bundle: usize| scene.snapshot.bundles[bundle].lanes;
            // A mask that leaves its own lanes out was misread.
            return mask.is_none_or(|mask| mask & lanes(other) != 0 || mask & lanes(bundle) == 0);
        }
        let region = self
            .regions
            .entry(sync.address())
            .or_insert_with(|| sync.code.listing.region_of(sync.offset));
        let mut frames = std::iter::once(&theirs.place).chain(&theirs.callers);
        let is_elsewhere = |place: &LoadedPc| {
            let symbol = |offset| sync.code.function().symbol_at(offset);
            place.base != sync.base || symbol(place.offset) != symbol(sync.offset)
        };
        // With no frame in this function, they are in a callee whose stack is not known.
        frames.find(|frame| !is_elsewhere(frame)).is_none_or(|frame| region.contains(&frame.offset))
    }

    /// For each barrier of a block, the warps that are all there and the bundles that are.
    pub fn arrivals(&self, warps: &[Range<usize>]) -> BTreeMap<u32, (u32, Vec<usize>)> {
        let mut arrivals: BTreeMap<u32, (u32, Vec<usize>)> = BTreeMap::new();
        let id_of = |bundle: usize| self.barriers.get(&bundle).map(|barrier| barrier.id);
        let anchor = |bundle: usize| Some(self.scene.doing(bundle)?.anchor().address());
        for warp in warps {
            for bundle in warp.clone() {
                let Some(id) = id_of(bundle) else { continue };
                // Warps may meet from different instructions, but a warp's lanes arrive together.
                let is_beside = |other| id_of(other) == Some(id) && anchor(other) == anchor(bundle);
                let is_whole = bundle == warp.start && warp.clone().all(is_beside);
                let (whole_warps, bundles) = arrivals.entry(id).or_default();
                *whole_warps += u32::from(is_whole);
                bundles.push(bundle);
            }
        }
        arrivals
    }

    /// Threads that have exited are not waited for, unless the barrier has a count.
    fn release_barriers(&mut self, warps: &[Range<usize>]) {
        for (whole_warps, bundles) in self.arrivals(warps).into_values() {
            let is_met = |bundle: &usize| match self.barriers[bundle].count {
                Some(count) => whole_warps * WARP_SIZE >= count,
                None => whole_warps as usize == warps.len(),
            };
            if bundles.iter().any(is_met) {
                bundles.into_iter().for_each(|bundle| self.states[bundle] = State::Working);
            }
        }
    }

    /// Blocked warps all report their barrier, or all the next instruction. So in a block that has
    /// both, some are on the move.
    fn release_passed_barriers(&mut self, bundles: Range<usize>) {
        let scene = self.scene;
        let is_past = |bundle: usize| {
            let doing = scene.doing(bundle).filter(|_| scene.site_of(bundle).wait == Wait::Barrier);
            doing.map(|doing| doing.place.offset != doing.activity.anchor)
        };
        if bundles.clone().any(|bundle| is_past(bundle) == Some(false)) {
            for bundle in bundles.filter(|&bundle| is_past(bundle) == Some(true)) {
                self.states[bundle] = State::Working;
            }
        }
    }

    fn release_cluster_barrier(&mut self, team: usize) {
        let bundles = &self.teams[team].bundles;
        if bundles.iter().all(|&bundle| self.scene.site_of(bundle).wait == Wait::ClusterBarrier) {
            bundles.iter().for_each(|&bundle| self.states[bundle] = State::Working);
        }
    }
}

fn first_impression(scene: &Scene<'_>, bundle: usize) -> State {
    let doing =
        scene.doing(bundle).filter(|doing| !doing.place.code.listing.instructions().is_empty());
    match (scene.site_of(bundle).wait, doing) {
        (Wait::Fault, _) => State::Faulted,
        (_, None) => State::Unknown,
        (Wait::Loop, Some(doing)) if doing.activity.endless.is_some() => State::Spinning,
        (Wait::Loop | Wait::None, _) => State::Working,
        (Wait::Barrier | Wait::WarpSync | Wait::ClusterBarrier | Wait::DependentLaunch, _) => {
            State::Held
        }
        (Wait::Poll | Wait::Lock | Wait::Mbarrier | Wait::RegisterPool | Wait::TensorMemory, _) => {
            State::Spinning
        }
    }
}

/// Splits a run of bundles by warp.
pub fn warps(scene: &Scene<'_>, bundles: Range<usize>) -> Vec<Range<usize>> {
    let mut start = bundles.start;
    let warps =
        scene.snapshot.bundles[bundles].chunk_by(|a, b| (a.block, a.warp) == (b.block, b.warp));
    warps
        .map(|warp| {
            start += warp.len();
            start - warp.len()..start
        })
        .collect()
}
