//! Threads that have ended, and blocks that have not started, in words.

use std::collections::BTreeMap;

use pcmap_core::internal::names::plain_name;

use crate::findings::{Diagnosis, Finding};
use crate::graph::{Absent, Limit, Residency, Room, WaitId};
use crate::phrases::{Sentences, agree, capitalized, listed, plural};
use crate::program::LoadedPc;
use crate::report::Wait;
use crate::values::Object;

/// Other launches that a finding names.
const MOST_LAUNCHES: usize = 4;

impl Diagnosis<'_, '_, '_> {
    pub(super) fn kernel(&self, launch: usize) -> String {
        self.graph
            .scene
            .kernel_name(launch)
            .map_or("a kernel".into(), |name| format!("`{}`", plain_name(name)))
    }

    fn is_cooperative(&self, wait: WaitId) -> bool {
        self.graph
            .waiter(wait)
            .is_some_and(|it| matches!(it.awaited.target.object, Object::Driver { .. }))
    }

    pub(super) fn exited(
        &self,
        finding: &Finding,
        absent: &[Absent],
        exits: &[LoadedPc],
        skips: bool,
    ) -> Sentences {
        let (graph, wait) = (self.graph, finding.waits[0]);
        let is_whole = absent.iter().any(|it| it.is_whole_block);
        let (who, count) = self.absentees(absent);
        let (have, they) = (agree(count, "has", "have"), agree(count, "It", "They"));
        let is_peer = is_whole && !graph.is_global(wait);
        let who = who + if is_peer { ", in the same cluster," } else { "" };
        let act = match graph.waits[wait].kind {
            Wait::Poll if !graph.is_arrived_at_by_waiters(wait) => {
                "writing what the others wait for"
            }
            _ => "arriving",
        };
        let exits = (!exits.is_empty()).then(|| match skips {
            true => format!("{they} can leave at {} without {act}.", self.places(exits)),
            false => format!(
                "{they} can leave at {}, perhaps some rounds before the others.",
                self.places(exits)
            ),
        });
        let residency = graph.residency[absent[0].launch].as_ref().filter(|_| is_whole && !is_peer);
        let reason = residency.map(|it| match it.room {
            _ if self.is_cooperative(wait) => {
                "all the blocks of a cooperative launch start together".into()
            }
            _ if it.may_not_have_started() == 0 => {
                "blocks start in order, and the grid's last one has".into()
            }
            Room::Idle(sms) => format!("{} {} idle", plural(sms, "SM"), agree(sms, "is", "are")),
            Room::Spare(sms) => {
                format!("{} {} room for another", plural(sms, "SM"), agree(sms, "has", "have"))
            }
            Room::Computed => "the SMs have room for more".into(),
            _ => "later blocks have started, or the arguments send these to their exit".to_owned(),
        });
        let fix = match (is_peer, graph.waits[wait].kind) {
            (true, _) => {
                "Keep each block of a cluster until its peers need nothing more of it, as by a cluster sync before it exits."
            }
            (_, Wait::Poll) => {
                "Guard the work and not the wait: have these threads do their part on every path and in every round."
            }
            _ => {
                "Have these threads arrive on every path and in every round, or leave them out of the count."
            }
        };
        Sentences::new(capitalized(format!("{who} {have} exited without {act}.")))
            .evidence(exits)
            .evidence(reason.map(|reason| {
                format!(
                    "{they} {have} ended, and {} not waiting to start: {reason}.",
                    agree(count, "is", "are")
                )
            }))
            .fix(fix)
    }

    pub(super) fn not_resident(&self, wait: WaitId, launch: usize) -> Sentences {
        let snapshot = self.graph.scene.snapshot;
        let Some(residency @ Residency { total, resident, room, .. }) =
            &self.graph.residency[launch]
        else {
            return Sentences::new("Blocks that are awaited have not started.");
        };
        let (waiting, own) = (residency.may_not_have_started(), self.kernel(launch));
        let mut holders: BTreeMap<usize, u64> = BTreeMap::new();
        let device = |launch: usize| snapshot.launches[launch].device;
        for block in snapshot.blocks.iter().filter(|it| device(it.launch) == device(launch)) {
            *holders.entry(block.launch).or_default() += 1;
        }
        let named = |(&launch, &blocks): (&usize, &u64)| {
            format!("{} of {}", plural(blocks, "block"), self.kernel(launch))
        };
        let others = Vec::from_iter(
            holders
                .keys()
                .filter(|&&it| it != launch)
                .take(MOST_LAUNCHES)
                .map(|&it| self.kernel(it)),
        );
        let limit = match room {
            Room::Full(Limit::Warps) => " No SM has warps for another.",
            Room::Full(Limit::Registers) => " No SM has registers for another.",
            Room::Full(Limit::SharedMemory) => " No SM has shared memory for another.",
            Room::Full(Limit::Blocks) => " No SM can take more blocks.",
            _ => "",
        };
        let fix = match (&others[..], self.graph.launch_of(wait) == launch) {
            ([], true) => format!(
                "Launch cooperatively, or with at most {}.",
                plural(resident.len(), "block")
            ),
            _ => format!(
                "Kernels that wait for each other must all fit on the GPU at once: leave room beside {} for all of {own}.",
                listed(others.iter().cloned(), "and")
            ),
        };
        let holder = if others.is_empty() {
            "the blocks that wait for them hold".into()
        } else {
            format!(
                "{} {}",
                listed(others.iter().cloned(), "and"),
                agree(others.len() as u64, "holds", "hold")
            )
        };
        Sentences::new(format!(
            "{} of {own} can't start, since {holder} the room.",
            plural(waiting, "block")
        ))
        .evidence([format!(
            "{} of {total} blocks are resident. The GPU runs {}.{limit}",
            resident.len(),
            listed(holders.iter().take(MOST_LAUNCHES + 1).map(named), "and")
        )])
        .fix(fix)
    }

    pub(super) fn blocks_absent(&self, launch: usize) -> Sentences {
        let absent = self.graph.residency[launch].as_ref().map_or(0, Residency::absent);
        let (blocks, are) = (plural(absent, "block"), agree(absent, "is", "are"));
        Sentences::new(format!("{blocks} of {} that could end the wait {are} not running. The snapshot does not show whether for lack of room, or after an early exit.", self.kernel(launch)))
            .fix("Take a core dump with shared memory, which shows the SMs' loads and the arguments.")
    }

    pub(super) fn waiting_on_peer(&self, wait: WaitId) -> Sentences {
        let (graph, launches) = (self.graph, &self.graph.scene.snapshot.launches);
        let own = graph.launch_of(wait);
        let others = (0..launches.len())
            .filter(|&it| it != own && launches[it].device == launches[own].device);
        let other = |launch: usize| {
            let state = match graph.stall.may_launch_move[launch] {
                _ if graph.scene.snapshot.blocks_of(launch).is_empty() => {
                    "has been launched on this GPU, and has no block running"
                }
                true => "is still running on this GPU, and is not seen to write it",
                false => "is waiting on this GPU too",
            };
            capitalized(format!("{} {state}.", self.kernel(launch)))
        };
        Sentences::new("Threads poll memory that nothing on this GPU is seen to write, so the host, a later kernel or another GPU must.")
            .evidence(others.take(MOST_LAUNCHES).map(other))
            .fix("Find out what the writer is doing. In a job with several ranks, give `pcmap hang` all their dumps: the one that differs is the place to look.")
    }

    /// That some warps of a wait's block are gone, where the finding does not rest on it.
    pub(super) fn exited_warps(&self, wait: WaitId) -> Option<String> {
        let (gone, _) = self.graph.exited_and_live_warps(wait);
        let (who, count) = (!gone.is_empty()).then(|| self.absentees(&gone))?;
        Some(capitalized(format!("{who} {} exited.", agree(count, "has", "have"))))
    }
}
