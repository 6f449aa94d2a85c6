//! Waits that only a store, an arrival or a release by someone else can end.

use super::cause::Cause;
use super::locks::Holders;
use super::{Diagnoser, ResidentGrid};
use crate::report::{Certainty, MemorySpace, Wait};
use crate::snapshot::BundleId;

/// Who could end a wait.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Scope {
    /// A thread of the same block or cluster.
    Cluster,
    /// Any thread, another GPU or the host.
    System,
    /// Another kernel on the same GPU.
    Device,
}

impl Diagnoser<'_> {
    fn scope(&self, bundle: BundleId) -> Option<Scope> {
        let site = self.scene.site_of(bundle);
        let is_shared =
            site.awaits.as_ref().and_then(|awaits| awaits.space) == Some(MemorySpace::Shared);
        match site.wait {
            Wait::Poll | Wait::Lock if !is_shared => Some(Scope::System),
            Wait::Poll | Wait::Lock | Wait::Mbarrier | Wait::RegisterPool => Some(Scope::Cluster),
            Wait::TensorMemory | Wait::DependentLaunch => Some(Scope::Device),
            _ => None,
        }
    }

    pub(super) fn waits_on_memory(&mut self, grid: &ResidentGrid) {
        let is_working = self.stall.is_launch_working[grid.launch];
        let has_cause = grid.bundles.iter().any(|bundle| self.is_suspect[bundle]);
        // Clusters that are stuck by themselves, and those that also wait for the world outside.
        let (mut alone, mut alone_clusters, mut behind) = (Vec::new(), 0, Vec::new());
        for cluster in self.stall.stalled_clusters(grid.launch) {
            let this = &*self;
            let with = |scope| {
                cluster.bundles.iter().copied().filter(move |&b| this.scope(b) == Some(scope))
            };
            if cluster.bundles.iter().any(|&bundle| self.is_suspect[bundle]) {
                continue;
            } else if with(Scope::System).chain(with(Scope::Device)).next().is_some() {
                behind.extend(with(Scope::Cluster));
            } else {
                alone_clusters += usize::from(with(Scope::Cluster).next().is_some());
                alone.extend(with(Scope::Cluster));
            }
        }
        if !self.stall.is_widespread(grid.launch, alone_clusters) {
            alone.clear();
        }
        let certainty = if is_working { Certainty::Possible } else { Certainty::Likely };
        self.cluster_waits(grid, &alone, self.as_far_as_seen(grid, certainty));
        if is_working {
            return;
        }
        // The rest of a grid soon waits for its one stuck block.
        if !has_cause && alone.is_empty() {
            let with = |scope| {
                Vec::from_iter(grid.bundles.iter().filter(|&b| self.scope(b) == Some(scope)))
            };
            let (on_system, on_device) = (with(Scope::System), with(Scope::Device));
            self.global_waits(grid, &on_system);
            self.device_waits(grid, &on_device);
            if grid.bundles.iter().any(|bundle| self.is_suspect[bundle]) {
                self.cluster_waits(grid, &behind, Certainty::Possible);
            }
        }
    }

    fn at(&self, bundles: &[BundleId], wait: Wait) -> Vec<BundleId> {
        bundles.iter().copied().filter(|&bundle| self.scene.site_of(bundle).wait == wait).collect()
    }

    fn cluster_waits(&mut self, grid: &ResidentGrid, bundles: &[BundleId], certainty: Certainty) {
        self.blame(&self.at(bundles, Wait::Mbarrier), Cause::MbarrierWait, certainty);
        self.blame(&self.at(bundles, Wait::Poll), Cause::SharedPoll, certainty);
        // A sum that is known and has no finding fits, so its warps are about to get their registers.
        if self.scene.snapshot.launches[grid.launch].block_dim.is_none() {
            let waiting = self.at(bundles, Wait::RegisterPool);
            self.blame(&waiting, Cause::RegisterWait, Certainty::Possible);
        }
        self.locks(grid, &self.at(bundles, Wait::Lock), certainty);
    }

    fn locks(&mut self, grid: &ResidentGrid, spinners: &[BundleId], certainty: Certainty) {
        let sites = self.scene.by_site(spinners);
        if sites.is_empty() {
            return;
        }
        let mut known = Holders::default();
        let holds = |&other: &BundleId| {
            sites.iter().any(|(_, lock)| self.may_hold(&mut known, lock[0], other) == Some(true))
        };
        let holders: Vec<BundleId> = grid.bundles.iter().filter(holds).collect();
        if holders.is_empty() {
            // The holder may have let go a moment ago.
            self.blame(spinners, Cause::LockWithoutHolder, Certainty::Possible);
        } else {
            self.blame(spinners, Cause::LockHolderWaits { holders }, certainty);
        }
    }

    fn global_waits(&mut self, grid: &ResidentGrid, bundles: &[BundleId]) {
        self.polls(grid, &self.at(bundles, Wait::Poll));
        let certainty = self.as_far_as_seen(grid, Certainty::Likely);
        // The holder of a lock may be among those that poll.
        let is_alone = self.at(bundles, Wait::Poll).is_empty();
        self.locks(
            grid,
            &self.at(bundles, Wait::Lock),
            if is_alone { certainty } else { Certainty::Possible },
        );
    }

    fn device_waits(&mut self, grid: &ResidentGrid, bundles: &[BundleId]) {
        if bundles.is_empty() {
            return;
        }
        let snapshot = self.scene.snapshot;
        let device = snapshot.launches[grid.launch].device;
        let is_other =
            |launch: usize| launch != grid.launch && snapshot.launches[launch].device == device;
        let others = Vec::from_iter(snapshot.blocks.iter().filter(|block| is_other(block.launch)));
        let is_dependent =
            |bundle: BundleId| self.scene.site_of(bundle).wait == Wait::DependentLaunch;
        let has_earlier_grid = others.iter().any(|block| !block.bundles.iter().any(is_dependent));
        let is_other_working =
            others.iter().any(|block| self.stall.is_launch_working[block.launch]);
        if !is_other_working {
            let certainty = self.as_far_as_seen(grid, Certainty::Likely);
            self.blame(&self.at(bundles, Wait::TensorMemory), Cause::TensorMemory, certainty);
        }
        if !has_earlier_grid {
            let waiting = self.at(bundles, Wait::DependentLaunch);
            self.blame(&waiting, Cause::NoEarlierGrid, Certainty::Possible);
        }
    }
}
