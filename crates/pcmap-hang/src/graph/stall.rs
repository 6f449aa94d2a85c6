//! Which threads can move, as far as the snapshot shows.

use std::collections::{BTreeMap, BTreeSet};

use foldhash::HashMap;
use index_vec::IndexVec;
use pcmap_core::{Offset, VirtualPc};
use pcmap_sass::{Decoded, INSTRUCTION_SIZE, Synchronization};

use crate::program::LoadedPc;
use crate::report::Wait;
use crate::scene::Scene;
use crate::snapshot::{BundleId, BundleRange, WARP_SIZE};
use crate::values::Values;

/// The operands of a `BAR`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct BarrierUse {
    pub id: u32,
    /// `None` for the whole block.
    pub count: Option<u32>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum State {
    /// In working code, or in a wait that has all that it waits for.
    Working,
    /// Going round a loop until something else happens.
    Spinning,
    /// Blocked until other threads arrive.
    Held,
    Faulted,
    /// Its code is not at hand, or not understood.
    Unknown,
    /// The snapshot does not give its PC.
    Hidden,
}

/// The blocks that share barriers and shared memory. Outside a cluster launch, that is one block.
#[derive(Debug, Default)]
pub struct Cluster {
    pub launch: usize,
    pub blocks: Vec<usize>,
    pub bundles: Vec<BundleId>,
    /// Some thread of it works, has faulted or may be doing anything.
    pub may_move: bool,
}

pub struct Stall<'a> {
    scene: &'a Scene<'a>,
    pub states: IndexVec<BundleId, State>,
    /// For each bundle at a barrier whose operands are known.
    pub barriers: HashMap<BundleId, BarrierUse>,
    pub clusters: Vec<Cluster>,
    cluster_of_block: Vec<usize>,
    pub may_launch_move: Vec<bool>,
    /// For each bundle at a warp sync, the others of its warp that have yet to come.
    pub awaited_lanes: HashMap<BundleId, Vec<BundleId>>,
    /// By the address of a `BSYNC`: where the lanes can be that it waits for.
    regions: HashMap<VirtualPc, BTreeSet<Offset>>,
}

impl<'a> Stall<'a> {
    /// `passing` have what their waits need.
    pub fn new(values: &Values<'a>, passing: &[BundleId]) -> Self {
        let scene = values.scene;
        let mut states: IndexVec<_, _> =
            scene.snapshot.bundles.indices().map(|bundle| state_by_wait(scene, bundle)).collect();
        passing.iter().for_each(|&bundle| states[bundle] = State::Working);
        let (barriers, clusters, cluster_of_block, awaited_lanes, regions) = Default::default();
        let mut stall = Self {
            scene,
            states,
            barriers,
            clusters,
            cluster_of_block,
            may_launch_move: vec![false; scene.snapshot.launches.len()],
            awaited_lanes,
            regions,
        };
        stall.read_barriers(values);
        stall.form_clusters();
        for block in &scene.snapshot.blocks {
            let warps = scene.snapshot.warps(block.bundles);
            warps.iter().for_each(|&warp| stall.release_warp_syncs(values, warp));
            stall.release_barriers(&warps);
            stall.release_passed_barriers(block.bundles);
        }
        for index in 0..stall.clusters.len() {
            stall.release_cluster_barrier(index);
            let may_move = stall.clusters[index].bundles.iter().any(|&it| stall.may_move(it));
            let cluster = &mut stall.clusters[index];
            cluster.may_move = may_move;
            stall.may_launch_move[cluster.launch] |= may_move;
        }
        stall
    }

    pub fn cluster_of(&self, bundle: BundleId) -> usize {
        self.cluster_of_block[self.scene.snapshot.bundles[bundle].block]
    }

    /// A fault stops the GPU at some moment, so the waits for a faulted thread were passing ones.
    pub fn may_move(&self, bundle: BundleId) -> bool {
        matches!(self.states[bundle], State::Working | State::Faulted | State::Unknown)
    }

    pub fn clusters_of(&self, launch: usize) -> &[Cluster] {
        let start = self.clusters.partition_point(|cluster| cluster.launch < launch);
        &self.clusters[start..self.clusters.partition_point(|cluster| cluster.launch <= launch)]
    }

    fn read_barriers(&mut self, values: &Values<'_>) {
        let barrier = |&bundle: &BundleId| {
            let thread = values.thread(bundle)?;
            let barrier = thread.instruction.effects().barrier()?;
            let (id, count) = barrier.id_and_count(|register| thread.operand(register))?;
            Some((bundle, BarrierUse { id, count }))
        };
        for site in self.scene.sites.iter().filter(|site| site.wait == Wait::Barrier) {
            let is_guarded = |it: &LoadedPc| it.code.section.at(it.offset).and_then(Decoded::guard);
            let may_skip = site.anchor.as_ref().and_then(is_guarded).is_some();
            for &bundle in &site.bundles {
                let passes = || values.thread(bundle)?.passes_guard();
                if may_skip && passes() == Some(false) {
                    self.states[bundle] = State::Working;
                } else {
                    self.barriers.extend(barrier(&bundle));
                }
            }
        }
    }

    fn form_clusters(&mut self) {
        let scene = self.scene;
        // A transcript doesn't tell which blocks form a cluster, so any of them may.
        let uses_clusters = |launch: usize| {
            let code =
                scene.kernels[launch].iter().flat_map(|kernel| &kernel.code.section.instructions);
            scene.snapshot.dump.is_none()
                && code
                    .filter_map(Decoded::synchronization)
                    .any(|it| it == Synchronization::ClusterWait)
        };
        let sizes: Vec<[u32; 3]> = (scene.snapshot.launches.iter().enumerate())
            .map(|(index, launch)| {
                launch.cluster_dim.unwrap_or([if uses_clusters(index) { u32::MAX } else { 1 }; 3])
            })
            .collect();
        let mut numbers = HashMap::default();
        for (index, block) in scene.snapshot.blocks.iter().enumerate() {
            let position = [0, 1, 2].map(|axis| block.index[axis] / sizes[block.launch][axis]);
            let cluster = *numbers.entry((block.launch, position)).or_insert_with(|| {
                self.clusters.push(Cluster { launch: block.launch, ..Cluster::default() });
                self.clusters.len() - 1
            });
            self.clusters[cluster].blocks.push(index);
            self.clusters[cluster].bundles.extend(block.bundles.iter());
            self.cluster_of_block.push(cluster);
        }
    }

    fn release_warp_syncs(&mut self, values: &Values<'_>, warp: BundleRange) {
        let scene = self.scene;
        for bundle in warp.iter().filter(|&bundle| scene.site_of(bundle).wait == Wait::WarpSync) {
            let others = warp.iter().filter(|&other| other != bundle);
            let awaited = Vec::from_iter(others.filter(|&it| self.is_awaited(values, it, bundle)));
            if awaited.is_empty() {
                self.states[bundle] = State::Working;
            }
            self.awaited_lanes.insert(bundle, awaited);
        }
    }

    /// Whether the sync that holds `bundle` has yet to get `other`, of the same warp.
    fn is_awaited(&mut self, values: &Values<'_>, other: BundleId, bundle: BundleId) -> bool {
        let scene = self.scene;
        let (Some(own), Some(theirs)) = (scene.frame(bundle), scene.frame(other)) else {
            return true;
        };
        let sync = own.anchor();
        let past = theirs.pc.address().0.wrapping_sub(sync.address().0);
        if past <= INSTRUCTION_SIZE {
            return false;
        }
        let synchronization = own.instruction().and_then(Decoded::synchronization);
        if let Some(Synchronization::WarpSync { lanes }) = synchronization {
            let mask = lanes.and_then(|it| it.value(|it| values.thread(bundle)?.operand(it)));
            let lanes = |bundle: BundleId| scene.snapshot.bundles[bundle].lanes;
            // A mask that leaves its own lanes out was misread.
            return mask.is_none_or(|mask| mask & lanes(other) != 0 || mask & lanes(bundle) == 0);
        }
        let region = self
            .regions
            .entry(sync.address())
            .or_insert_with(|| sync.code.section.region_of(sync.offset));
        let mut frames = std::iter::once(&theirs.pc).chain(&theirs.callers);
        let is_elsewhere = |place: &LoadedPc| {
            let symbol = |offset| sync.code.function().symbol_at(offset);
            place.base != sync.base || symbol(place.offset) != symbol(sync.offset)
        };
        // With no frame in this function, they are in a callee whose stack is not known.
        frames.find(|frame| !is_elsewhere(frame)).is_none_or(|frame| region.contains(&frame.offset))
    }

    /// For each barrier of a block, the warps that are all there and the bundles that are.
    pub fn arrivals(&self, warps: &[BundleRange]) -> BTreeMap<u32, (u32, Vec<BundleId>)> {
        let mut arrivals: BTreeMap<u32, (u32, Vec<BundleId>)> = BTreeMap::new();
        let id_of = |bundle: BundleId| self.barriers.get(&bundle).map(|barrier| barrier.id);
        let anchor = |bundle: BundleId| Some(self.scene.frame(bundle)?.anchor().address());
        for warp in warps {
            for bundle in warp.iter() {
                let Some(id) = id_of(bundle) else { continue };
                // Warps may meet from different instructions, but a warp's lanes arrive together.
                let is_beside = |other| id_of(other) == Some(id) && anchor(other) == anchor(bundle);
                let is_whole = bundle == warp.start && warp.iter().all(is_beside);
                let (whole_warps, bundles) = arrivals.entry(id).or_default();
                *whole_warps += u32::from(is_whole);
                bundles.push(bundle);
            }
        }
        arrivals
    }

    /// Threads that have exited are not waited for, unless the barrier has a count.
    fn release_barriers(&mut self, warps: &[BundleRange]) {
        for (whole_warps, bundles) in self.arrivals(warps).into_values() {
            let is_met = |bundle: &BundleId| match self.barriers[bundle].count {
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
    fn release_passed_barriers(&mut self, bundles: BundleRange) {
        let scene = self.scene;
        let is_past = |bundle: BundleId| {
            let frame = scene.frame(bundle).filter(|_| scene.site_of(bundle).wait == Wait::Barrier);
            frame.map(|frame| frame.pc.offset != frame.activity.anchor)
        };
        if bundles.iter().any(|bundle| is_past(bundle) == Some(false)) {
            for bundle in bundles.iter().filter(|&bundle| is_past(bundle) == Some(true)) {
                self.states[bundle] = State::Working;
            }
        }
    }

    fn release_cluster_barrier(&mut self, cluster: usize) {
        let bundles = &self.clusters[cluster].bundles;
        if bundles.iter().all(|&bundle| self.scene.site_of(bundle).wait == Wait::ClusterBarrier) {
            bundles.iter().for_each(|&bundle| self.states[bundle] = State::Working);
        }
    }
}

fn state_by_wait(scene: &Scene<'_>, bundle: BundleId) -> State {
    let frame = scene.frame(bundle).filter(|frame| !frame.pc.code.section.instructions.is_empty());
    match (scene.site_of(bundle).wait, frame) {
        (Wait::Fault, _) => State::Faulted,
        _ if scene.snapshot.bundles[bundle].pc.is_none() => State::Hidden,
        (Wait::Unknown, _) | (_, None) => State::Unknown,
        (Wait::Loop, Some(frame)) if frame.activity.endless.is_some() => State::Spinning,
        (Wait::Loop | Wait::None, _) => State::Working,
        (Wait::Barrier | Wait::WarpSync | Wait::ClusterBarrier | Wait::DependentLaunch, _) => {
            State::Held
        }
        (Wait::Poll | Wait::Lock | Wait::Mbarrier | Wait::RegisterPool | Wait::TensorMemory, _) => {
            State::Spinning
        }
    }
}
