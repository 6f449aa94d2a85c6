//! Blocks whose threads are all at barriers and warp syncs that don't release each other.

use std::collections::BTreeSet;

use pcmap_sass::{BarrierMode, Scalar};

use super::stall::{State, Team, warps};
use super::words::triple;
use super::{Grid, Inquiry};
use crate::report::{Certainty, Finding, Kind, Wait};
use crate::scene::Doing;
use crate::snapshot::WARP_SIZE;

/// Why one team is stuck.
struct Deadlock {
    kind: Kind,
    certainty: Certainty,
    /// No thread need have been about to move for the snapshot to look like this.
    is_unambiguous: bool,
    text: String,
    evidence: Vec<String>,
    suspects: Vec<usize>,
}

impl Inquiry<'_> {
    pub(super) fn barriers(&mut self, grid: &Grid) {
        let scene = self.scene;
        let is_held = |&bundle: &usize| {
            self.stall.states[bundle] == State::Held
                && scene.site_of(bundle).wait != Wait::DependentLaunch
        };
        let stuck =
            self.stall.stalled_teams(grid.launch).filter(|team| team.bundles.iter().all(is_held));
        let mut arrivals = None;
        let mut deadlocks: Vec<Deadlock> = stuck
            .filter_map(|team| {
                self.deadlock(team, arrivals.get_or_insert_with(|| self.arrive_ids(team)))
            })
            .collect();
        let is_widespread = self.stall.is_widespread(grid.launch, deadlocks.len());
        deadlocks.retain(|deadlock| {
            deadlock.certainty == Certainty::Proved
                || scene.snapshot.is_complete && (deadlock.is_unambiguous || is_widespread)
        });
        for kind in [Kind::BarrierCount, Kind::DivergentBarrier] {
            let of_kind = || deadlocks.iter().filter(|deadlock| deadlock.kind == kind);
            let Some(first) = of_kind().min_by_key(|deadlock| deadlock.certainty) else { continue };
            let is_doubtful = !first.is_unambiguous && self.stall.is_launch_working[grid.launch];
            let certainty = if is_doubtful { Certainty::Possible } else { first.certainty };
            let fix = match kind {
                Kind::BarrierCount => {
                    "Make the barrier's count the number of threads that reach it, in whole warps."
                }
                _ => {
                    "Have all the threads that a barrier or warp sync names reach the same one: move it out of the branch that parts them."
                }
            };
            let finding = Finding::new(kind, certainty, &first.text)
                .with_evidence(first.evidence.clone())
                .with_fix(fix);
            self.blame(
                &Vec::from_iter(of_kind().flat_map(|deadlock| deadlock.suspects.clone())),
                finding,
            );
        }
    }

    /// The barriers that the code arrives at without waiting, which leaves no trace in a snapshot.
    /// `None` stands for a number in a register.
    fn arrive_ids(&self, team: &Team) -> BTreeSet<Option<u32>> {
        let doings = team.bundles.iter().filter_map(|&bundle| self.scene.doing(bundle));
        let mut places: Vec<_> =
            doings.flat_map(|doing| doing.callers.iter().chain([&doing.place])).collect();
        places.sort_by_key(|place| place.base);
        places.dedup_by_key(|place| place.base);
        let barriers = places
            .iter()
            .flat_map(|place| place.code.listing.instructions())
            .filter_map(|i| i.effects().barrier());
        let id = |id| match id {
            Scalar::Immediate(id) => Some(id),
            Scalar::Register(_) => None,
        };
        barriers
            .filter(|barrier| barrier.mode == BarrierMode::Arrive)
            .map(|barrier| id(barrier.id))
            .collect()
    }

    fn deadlock(&self, team: &Team, arrive_ids: &BTreeSet<Option<u32>>) -> Option<Deadlock> {
        let scene = self.scene;
        let wait = |bundle: usize| scene.site_of(bundle).wait;
        // The others are at the cluster's barrier, and wait for this one.
        let block =
            team.blocks.iter().map(|&block| &scene.snapshot.blocks[block]).find(|block| {
                block.bundles.clone().any(|bundle| wait(bundle) != Wait::ClusterBarrier)
            })?;
        let warps = warps(scene, block.bundles.clone());
        let arrivals = self.stall.arrivals(&warps);
        let may_have_arrived =
            |id: &u32| arrive_ids.contains(&Some(*id)) || arrive_ids.contains(&None);
        let has_unseen_arrivals = arrivals.keys().any(may_have_arrived)
            || block.bundles.clone().any(|bundle| wait(bundle) == Wait::ClusterBarrier);
        let may_move = |bundle: usize| scene.doing(bundle).is_some_and(Doing::may_not_be_held);
        let may_be_moving = block.bundles.clone().any(may_move);
        let is_unambiguous = !has_unseen_arrivals && !may_be_moving;
        let certainty = if is_unambiguous { Certainty::Likely } else { Certainty::Possible };
        let mut evidence = Vec::new();
        if arrivals.keys().any(may_have_arrived) {
            evidence.push(
                "The kernel also uses `bar.arrive`, whose arrivals a snapshot does not show."
                    .to_owned(),
            );
        }

        let doubt = may_be_moving.then(|| {
            "Some may have just passed their barrier, or be predicated to skip it. A second snapshot and `--since` would tell.".to_owned()
        });

        let live = warps.len() as u64 * u64::from(WARP_SIZE);
        let launched = scene.snapshot.launches[team.launch].warps_per_block();
        let launched = launched.map(|warps| warps.saturating_mul(WARP_SIZE.into()));
        let counts = arrivals.iter().filter_map(|(id, (_, bundles))| {
            let count =
                bundles.iter().filter_map(|bundle| self.stall.barriers[bundle].count).max()?;
            Some((id, u64::from(count), bundles))
        });
        let name = triple(block.index);
        if let Some((id, count, bundles)) =
            counts.filter(|&(_, count, _)| count > live).max_by_key(|found| found.1)
        {
            let (certainty, reason) = match launched.filter(|&launched| count > launched) {
                // A warp could arrive twice.
                Some(launched) if may_have_arrived(id) => {
                    (Certainty::Likely, format!("a block has only {launched}"))
                }
                Some(launched) => (Certainty::Proved, format!("a block has only {launched}")),
                None => (certainty, format!("only {live} of block {name} have not exited")),
            };
            let is_proved = certainty == Certainty::Proved;
            if !is_proved && launched.is_some_and(|launched| count <= launched) {
                evidence
                    .push("Warps that have exited are not counted as having arrived.".to_owned());
            }
            evidence.extend(doubt.filter(|_| certainty == Certainty::Possible));
            return Some(Deadlock {
                kind: Kind::BarrierCount,
                certainty,
                is_unambiguous: is_unambiguous || is_proved,
                text: format!("Barrier {id} expects {count} threads, and {reason}."),
                evidence,
                suspects: bundles.clone(),
            });
        }
        // Lanes that only wait to reconverge are behind those at a barrier that the user wrote.
        let is_written = |&bundle: &usize| {
            let anchor = scene
                .doing(bundle)
                .and_then(|doing| doing.place.code.listing.at(doing.activity.anchor));
            anchor.is_some_and(|anchor| anchor.opcode() != Some("BSYNC"))
        };
        let suspects: Vec<usize> = block.bundles.clone().filter(is_written).collect();
        evidence.extend(doubt);
        // Reconvergence alone gives way in the end.
        (!suspects.is_empty()).then(|| Deadlock {
            kind: Kind::DivergentBarrier,
            certainty,
            is_unambiguous,
            text: format!("All the threads of block {name} wait at barriers or warp syncs that can't release each other."),
            evidence,
            suspects,
        })
    }
}
