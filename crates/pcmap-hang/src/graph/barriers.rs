//! What would end the waits that are not on memory: barriers, warp syncs and the GPU's resources.

use super::parties::{Party, Releaser};
use super::{Release, State, WaitGraph, WaitId};
use crate::code::SignalKind;
use crate::program::LoadedPc;
use crate::report::Wait;
use crate::snapshot::BundleId;

impl WaitGraph<'_, '_> {
    /// The instructions of one kind that a launch can run.
    pub fn signals(&self, launch: usize, kind: SignalKind) -> Vec<LoadedPc> {
        let of = |function: &LoadedPc| {
            let signals = function.code.signals().all.iter();
            Vec::from_iter(signals.filter(|it| it.kind == kind).map(|it| function.at(it.at)))
        };
        let places = Vec::from_iter(self.scene.calls.functions_of(launch).flat_map(of));
        self.values.spend(places.len());
        places
    }

    fn block_of(&self, wait: WaitId) -> usize {
        self.scene.snapshot.bundles[self.waits[wait].bundles[0]].block
    }

    /// Whether `bundle` has come to the barrier that a wait is at. Warps may meet from different
    /// instructions, but a warp's lanes arrive together.
    fn has_come(&self, wait: WaitId, bundle: BundleId) -> bool {
        let (node, bundles) = (&self.waits[wait], &self.scene.snapshot.bundles);
        let id = |bundle: &BundleId| self.stall.barriers.get(bundle).map(|barrier| barrier.id);
        let splits_a_warp =
            || node.bundles.iter().any(|&own| bundles[own].warp == bundles[bundle].warp);
        self.wait_of[bundle] == Some(wait)
            || self.stall.states[bundle] == State::Held
                && self.scene.site_of(bundle).wait == Wait::Barrier
                && (id(&bundle) == id(&node.bundles[0]) || id(&node.bundles[0]).is_none())
                && !splits_a_warp()
    }

    pub(super) fn release_of_barrier(&self, wait: WaitId) -> Release {
        let (node, block) = (&self.waits[wait], &self.scene.snapshot.blocks[self.block_of(wait)]);
        let barrier = self.stall.barriers.get(&node.bundles[0]);
        if barrier.is_some_and(|barrier| barrier.count.is_some()) {
            let mut release = Release::of(self.barrier_releasers(wait));
            // A warp arrives only when all its lanes do.
            let warp = |bundle: BundleId| self.scene.snapshot.bundles[bundle].warp;
            let is_beside = |&other: &BundleId| {
                !self.has_come(wait, other)
                    && node.bundles.iter().any(|&it| warp(it) == warp(other))
            };
            release.awaited.extend(block.bundles.iter().filter(is_beside));
            release.has_unresolved = self.has_unfollowed_code(block.launch);
            release.is_hopeful = release.has_unresolved
                && self.stall.clusters[self.stall.cluster_of(node.bundles[0])].may_move;
            return release;
        }
        // Each of the others must come to it or exit, so where it can go does not matter.
        let awaited = Vec::from_iter(block.bundles.iter().filter(|&it| !self.has_come(wait, it)));
        Release {
            is_hopeful: awaited.is_empty(),
            awaited,
            has_unresolved: barrier.is_none(),
            releasers: Vec::new(),
        }
    }

    fn has_unfollowed_code(&self, launch: usize) -> bool {
        !self.signals(launch, SignalKind::Unknown).is_empty()
            || self
                .signals(launch, SignalKind::Call)
                .iter()
                .any(|call| !self.scene.calls.is_followed(call))
    }

    /// The next barriers with the same number that the block's other threads can come to.
    pub fn barrier_releasers(&self, wait: WaitId) -> Vec<Releaser> {
        let Some(own) = self.stall.barriers.get(&self.waits[wait].bundles[0]) else {
            return Vec::new();
        };
        let mut parties = self.parties_of_block(self.block_of(wait));
        // Only a barrier with a count misses the warps that have exited.
        let is_live = |warp| {
            self.scene
                .block_of(self.waits[wait].bundles[0])
                .bundles
                .iter()
                .any(|it| self.scene.snapshot.bundles[it].warp == warp)
        };
        parties.retain(
            |party| !matches!(party, Party::Absent(it) if own.count.is_none() || is_live(it.warp)),
        );
        let id_for = |place: &LoadedPc, party: Option<&Party>| {
            let (barrier, graph) = (
                place.code.section.at(place.offset)?.effects().barrier()?,
                place.code.section.values(),
            );
            let read = |register| {
                let node = graph.operand(place.offset, register);
                let (view, lanes) = party.map(|party| self.view_of(party)).unzip();
                graph.known(node).or_else(|| {
                    self.values
                        .evaluate(place, view?.in_any_block(), |it| it.lanes(node))
                        .get(lanes?.trailing_zeros())
                })
            };
            barrier.id.value(read).map(|id| id & 0xf)
        };
        let mut places = self.signals(self.launch_of(wait), SignalKind::Barrier);
        places.retain(|place| id_for(place, None).is_none_or(|id| id == own.id));
        let stops = self.reach.stops(places.iter().filter(|place| id_for(place, None).is_some()));
        let releaser = |place: &LoadedPc| {
            let lanes = |party| {
                if id_for(place, Some(party)).is_none_or(|id| id == own.id) { u32::MAX } else { 0 }
            };
            let parties = parties.iter().map(|party| (party, lanes(party)));
            self.releaser(
                (place, SignalKind::Barrier),
                parties,
                Some(&stops),
                |it| self.has_come(wait, it),
                false,
            )
        };
        let mut releasers = Vec::from_iter(
            places.iter().take_while(|_| self.values.spend(parties.len())).map(releaser),
        );
        releasers.retain(Releaser::has_threads);
        if releasers.iter().any(|it| !it.direct.is_empty()) {
            releasers.iter_mut().for_each(|it| it.live = it.direct.clone());
        }
        releasers
    }

    pub(super) fn release_of_warp_sync(&self, wait: WaitId) -> Release {
        let awaited =
            self.waits[wait].bundles.iter().filter_map(|it| self.stall.awaited_lanes.get(it));
        Release { awaited: awaited.flatten().copied().collect(), ..Release::default() }
    }

    /// Any instructions of one kind that `bundles` can come to.
    fn release_by(&self, wait: WaitId, kind: SignalKind, bundles: &[BundleId]) -> Release {
        let mut releasers = Vec::new();
        for bundles in bundles
            .chunk_by(|&a, &b| self.scene.block_of(a).launch == self.scene.block_of(b).launch)
        {
            let parties = Vec::from_iter(bundles.iter().copied().map(Party::Live));
            let is_waiting = |it: BundleId| self.scene.site_id(it) == self.waits[wait].site;
            for place in self.signals(self.scene.block_of(bundles[0]).launch, kind) {
                self.values.spend(parties.len());
                releasers.push(self.releaser(
                    (&place, kind),
                    parties.iter().map(|it| (it, u32::MAX)),
                    None,
                    is_waiting,
                    false,
                ));
            }
        }
        releasers.retain(Releaser::has_threads);
        Release {
            has_unresolved: self.has_unfollowed_code(self.launch_of(wait)),
            ..Release::of(releasers)
        }
    }

    pub(super) fn release_of_cluster_barrier(&self, wait: WaitId) -> Release {
        let first = self.waits[wait].bundles[0];
        let (Some(own), cluster) =
            (self.scene.frame(first), &self.stall.clusters[self.stall.cluster_of(first)])
        else {
            return Release::default();
        };
        let arrivals =
            self.reach.stops(self.signals(cluster.launch, SignalKind::ClusterArrive).iter());
        // One that can get here without arriving has arrived.
        let is_awaited = |&bundle: &BundleId| {
            self.scene.site_of(bundle).wait != Wait::ClusterBarrier
                && (self.scene.frame(bundle).is_none()
                    || self
                        .reach
                        .runs(self.reach.walker(bundle), &own.anchor(), Some(&arrivals))
                        .lanes
                        == 0)
        };
        let awaited = Vec::from_iter(cluster.bundles.iter().copied().filter(is_awaited));
        let release = self.release_by(wait, SignalKind::ClusterArrive, &awaited);
        Release { is_hopeful: awaited.is_empty(), awaited, ..release }
    }

    pub(super) fn release_of_registers(&self, wait: WaitId) -> Release {
        let bundles =
            Vec::from_iter(self.scene.snapshot.blocks[self.block_of(wait)].bundles.iter());
        // A warp that exits gives its registers back too.
        let is_hopeful = bundles.iter().any(|&bundle| self.stall.may_move(bundle));
        Release { is_hopeful, ..self.release_by(wait, SignalKind::LowerRegisters, &bundles) }
    }

    pub(super) fn release_of_tensor_memory(&self, wait: WaitId) -> Release {
        let snapshot = self.scene.snapshot;
        let own = &snapshot.blocks[self.block_of(wait)];
        let device = |launch: usize| snapshot.launches[launch].device;
        self.values.spend(snapshot.blocks.len() / 16);
        let beside = snapshot
            .blocks
            .iter()
            .filter(|it| it.sm == own.sm && device(it.launch) == device(own.launch));
        let mut bundles = Vec::from_iter(beside.flat_map(|block| block.bundles.iter()));
        let is_hopeful = bundles.iter().any(|&bundle| self.stall.may_move(bundle));
        // The lanes behind an allocation free only what it is yet to get.
        bundles.retain(|&it| own.sm.is_some() && !own.bundles.contains(it));
        Release { is_hopeful, ..self.release_by(wait, SignalKind::FreeTensorMemory, &bundles) }
    }

    /// It ends when the grid before has, which no one instruction does.
    pub(super) fn release_of_dependency(&self, wait: WaitId) -> Release {
        let (snapshot, own) = (self.scene.snapshot, self.launch_of(wait));
        let is_earlier = |launch: usize| {
            let [own, other] = [own, launch].map(|it| &snapshot.launches[it]);
            other.device == own.device
                && other.id.zip(own.id).is_none_or(|(other, own)| other < own)
        };
        let blocks = snapshot.blocks.iter().filter(|it| it.launch != own && is_earlier(it.launch));
        Release {
            awaited: blocks.flat_map(|it| it.bundles.iter()).collect(),
            has_unresolved: true,
            ..Release::default()
        }
    }
}
