//! Blocks whose threads are all at barriers and warp syncs that don't release each other.

use std::collections::BTreeSet;

use pcmap_sass::{BarrierMode, Decoded, Synchronization};

use super::cause::{BarrierDoubt, Cause, Shortage};
use super::stall::{Cluster, State};
use super::{Diagnoser, ResidentGrid};
use crate::frames::StackFrame;
use crate::report::{Certainty, Kind, Wait};
use crate::snapshot::{BundleId, WARP_SIZE};

/// Why one cluster is stuck.
struct Deadlock {
    cause: Cause,
    certainty: Certainty,
    /// The snapshot can't be of threads that were about to move.
    is_unambiguous: bool,
    suspects: Vec<BundleId>,
}

impl Diagnoser<'_> {
    pub(super) fn barriers(&mut self, grid: &ResidentGrid) {
        let scene = self.scene;
        let is_held = |&bundle: &BundleId| {
            self.stall.states[bundle] == State::Held
                && scene.site_of(bundle).wait != Wait::DependentLaunch
        };
        let stuck = self
            .stall
            .stalled_clusters(grid.launch)
            .filter(|cluster| cluster.bundles.iter().all(is_held));
        let mut arrivals = None;
        let mut deadlocks: Vec<Deadlock> = stuck
            .filter_map(|cluster| {
                self.deadlock(cluster, arrivals.get_or_insert_with(|| self.arrive_ids(cluster)))
            })
            .collect();
        let is_widespread = self.stall.is_widespread(grid.launch, deadlocks.len());
        deadlocks.retain(|deadlock| {
            deadlock.certainty == Certainty::Proved
                || scene.snapshot.is_complete && (deadlock.is_unambiguous || is_widespread)
        });
        for kind in [Kind::BarrierCount, Kind::DivergentBarrier] {
            let of_kind = || deadlocks.iter().filter(|deadlock| deadlock.cause.kind() == kind);
            let Some(first) = of_kind().min_by_key(|deadlock| deadlock.certainty) else { continue };
            let is_doubtful = !first.is_unambiguous && self.stall.is_launch_working[grid.launch];
            let certainty = if is_doubtful { Certainty::Possible } else { first.certainty };
            let suspects = Vec::from_iter(of_kind().flat_map(|it| &it.suspects).copied());
            self.blame(&suspects, first.cause.clone(), certainty);
        }
    }

    /// The barriers that the code arrives at without waiting, which leaves no trace in a snapshot.
    /// `None` stands for a number in a register.
    fn arrive_ids(&self, cluster: &Cluster) -> BTreeSet<Option<u32>> {
        let frames = cluster.bundles.iter().filter_map(|&bundle| self.scene.frame(bundle));
        let mut places: Vec<_> =
            frames.flat_map(|frame| frame.callers.iter().chain([&frame.pc])).collect();
        places.sort_by_key(|place| place.base);
        places.dedup_by_key(|place| place.base);
        let code = places.iter().flat_map(|place| &place.code.section.instructions);
        let id = |synchronization| match synchronization {
            Synchronization::Barrier(barrier) if barrier.mode == BarrierMode::Arrive => {
                Some(barrier.id.value(|_| None))
            }
            _ => None,
        };
        code.filter_map(Decoded::synchronization).filter_map(id).collect()
    }

    fn deadlock(&self, cluster: &Cluster, arrive_ids: &BTreeSet<Option<u32>>) -> Option<Deadlock> {
        let scene = self.scene;
        let wait = |bundle: BundleId| scene.site_of(bundle).wait;
        // The others are at the cluster's barrier, and wait for this one.
        let block =
            cluster.blocks.iter().map(|&block| &scene.snapshot.blocks[block]).find(|block| {
                block.bundles.iter().any(|bundle| wait(bundle) != Wait::ClusterBarrier)
            })?;
        let warps = scene.snapshot.warps(block.bundles);
        let arrivals = self.stall.arrivals(&warps);
        let may_have_arrived =
            |id: &u32| arrive_ids.contains(&Some(*id)) || arrive_ids.contains(&None);
        let has_unseen_arrivals = arrivals.keys().any(may_have_arrived)
            || block.bundles.iter().any(|bundle| wait(bundle) == Wait::ClusterBarrier);
        let may_move =
            |bundle: BundleId| scene.frame(bundle).is_some_and(StackFrame::may_not_be_held);
        let may_be_moving = block.bundles.iter().any(may_move);
        let is_unambiguous = !has_unseen_arrivals && !may_be_moving;
        let certainty = if is_unambiguous { Certainty::Likely } else { Certainty::Possible };
        let mut doubts = Vec::new();
        doubts
            .extend(arrivals.keys().any(may_have_arrived).then_some(BarrierDoubt::UnseenArrivals));
        let may_have_passed = may_be_moving.then_some(BarrierDoubt::MayHavePassed);

        let live = warps.len() as u64 * u64::from(WARP_SIZE);
        let launched = scene.snapshot.launches[cluster.launch].warps_per_block();
        let launched = launched.map(|warps| warps.saturating_mul(WARP_SIZE.into()));
        let counts = arrivals.iter().filter_map(|(id, (_, bundles))| {
            let count =
                bundles.iter().filter_map(|bundle| self.stall.barriers[bundle].count).max()?;
            Some((id, u64::from(count), bundles))
        });
        if let Some((&id, count, bundles)) =
            counts.filter(|&(_, count, _)| count > live).max_by_key(|found| found.1)
        {
            let (certainty, shortage) = match launched.filter(|&launched| count > launched) {
                // A warp could arrive twice.
                Some(size) if may_have_arrived(&id) => {
                    (Certainty::Likely, Shortage::BlockSize(size))
                }
                Some(size) => (Certainty::Proved, Shortage::BlockSize(size)),
                None => {
                    doubts.extend(launched.map(|_| BarrierDoubt::ExitedWarps));
                    (certainty, Shortage::Exits { block: block.index, live })
                }
            };
            doubts.extend(may_have_passed.filter(|_| certainty == Certainty::Possible));
            return Some(Deadlock {
                cause: Cause::BarrierCount { id, count, shortage, doubts },
                certainty,
                is_unambiguous: is_unambiguous || certainty == Certainty::Proved,
                suspects: bundles.clone(),
            });
        }
        // Lanes that only wait to reconverge are behind those at a barrier that the user wrote.
        let is_written = |&bundle: &BundleId| {
            let anchor = scene.frame(bundle).and_then(StackFrame::instruction);
            anchor.is_some_and(|it| {
                !matches!(it.synchronization(), Some(Synchronization::Reconverge(_)))
            })
        };
        let suspects: Vec<BundleId> = block.bundles.iter().filter(is_written).collect();
        doubts.extend(may_have_passed);
        let cause = Cause::DivergentBarrier { block: block.index, doubts };
        // The hardware ends a wait for reconvergence by itself.
        (!suspects.is_empty()).then_some(Deadlock { cause, certainty, is_unambiguous, suspects })
    }
}
