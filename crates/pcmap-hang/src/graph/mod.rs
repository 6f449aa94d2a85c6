//! Who waits for whom: each wait, the instructions that would end it, and who can still reach them.
//!
//! A wait is live if a thread that can move is among those, or one whose own wait is live. That is
//! generous on purpose, so a wait that is not live has nobody at all working towards its end.

mod aliases;
mod arrivals;
mod barriers;
mod builder;
mod memory;
mod parties;
mod queries;
mod reach;
mod residency;
mod stall;
mod writers;

use std::collections::BTreeMap;

use index_vec::{IndexVec, define_index_type, index_vec};
use petgraph::algo::kosaraju_scc;
use petgraph::graphmap::DiGraphMap;

pub use self::parties::{Absent, Fate, Releaser};
use self::reach::Reachability;
pub use self::residency::{Limit, Residency, Room};
pub use self::stall::{Stall, State};
use crate::awaits::{Mbarriers, Waiter, Word};
use crate::report::Wait;
use crate::scene::{Scene, SiteId};
use crate::snapshot::BundleId;
use crate::values::Values;

define_index_type! {
    /// An index into [`WaitGraph::waits`].
    pub struct WaitId = u32;
}

/// The threads of one site that wait for the same thing.
#[derive(Debug)]
pub struct WaitNode {
    pub site: SiteId,
    pub kind: Wait,
    pub bundles: Vec<BundleId>,
    pub word: Word,
    pub release: Release,
}

/// What would end a wait.
#[derive(Debug, Default)]
pub struct Release {
    pub releasers: Vec<Releaser>,
    /// The live threads that it waits for.
    pub awaited: Vec<BundleId>,
    /// Some instruction whose address can't be followed might end it too.
    pub has_unresolved: bool,
    /// It needs no other wait to end first: a thread that can move might end it.
    pub is_hopeful: bool,
}

pub struct WaitGraph<'v, 'a> {
    pub scene: &'a Scene<'a>,
    pub values: &'v Values<'a>,
    pub stall: Stall<'a>,
    pub waits: IndexVec<WaitId, WaitNode>,
    pub wait_of: IndexVec<BundleId, Option<WaitId>>,
    /// For each bundle that waits on memory.
    pub waiters: IndexVec<BundleId, Option<Waiter>>,
    /// By launch.
    pub residency: Vec<Option<Residency>>,
    pub mbarriers: BTreeMap<usize, Mbarriers>,
    reach: Reachability<'v, 'a>,
}

impl WaitGraph<'_, '_> {
    pub fn launch_of(&self, wait: WaitId) -> usize {
        self.scene.block_of(self.waits[wait].bundles[0]).launch
    }

    /// That of its first bundle.
    pub fn waiter(&self, wait: WaitId) -> Option<&Waiter> {
        self.waiters[self.waits[wait].bundles[0]].as_ref()
    }

    /// Whether it is on global memory, which any block can write.
    pub fn is_global(&self, wait: WaitId) -> bool {
        self.waiter(wait).is_some_and(|waiter| waiter.awaited.block.is_none())
    }

    /// The other waits that hold the threads which this one waits for.
    pub fn awaited_waits(&self, wait: WaitId) -> impl Iterator<Item = WaitId> {
        let awaited = self.waits[wait].release.awaited.iter();
        awaited.filter_map(|&bundle| self.wait_of[bundle]).filter(move |&other| other != wait)
    }

    /// Which waits can still end, if the threads that `can_move` go on.
    pub fn live_waits(&self, can_move: impl Fn(BundleId) -> bool) -> IndexVec<WaitId, bool> {
        let (snapshot, mut is_live) = (self.scene.snapshot, index_vec![false; self.waits.len()]);
        let mut may_free_room = vec![false; snapshot.devices.len()];
        for bundle in snapshot.bundles.indices().filter(|&bundle| can_move(bundle)) {
            may_free_room[self.scene.launch_of(bundle).device] = true;
        }
        let mut dependents: IndexVec<WaitId, Vec<WaitId>> =
            index_vec![Vec::new(); self.waits.len()];
        let mut pending = Vec::new();
        for (id, wait) in self.waits.iter_enumerated() {
            self.awaited_waits(id).for_each(|other| dependents[other].push(id));
            let may_start = may_free_room[snapshot.launches[self.launch_of(id)].device]
                && wait.release.absent().any(|absent| absent.fate != Fate::Ended);
            if wait.release.is_hopeful
                || may_start
                || wait.release.awaited.iter().any(|&it| can_move(it))
            {
                pending.push(id);
            }
        }
        while let Some(id) = pending.pop() {
            if !std::mem::replace(&mut is_live[id], true) {
                pending.append(&mut dependents[id]);
            }
        }
        is_live
    }

    /// Of some waits, the groups that wait for none of the others: single ones, and cycles.
    ///
    /// One that `is_explained` needs nothing from those it waits for, and is in no group.
    pub fn roots(
        &self,
        stuck: &[WaitId],
        is_explained: impl Fn(WaitId) -> bool,
    ) -> Vec<Vec<WaitId>> {
        let mut graph: DiGraphMap<WaitId, ()> = DiGraphMap::new();
        for &wait in stuck {
            graph.add_node(wait);
            for other in self.awaited_waits(wait).filter(|_| !is_explained(wait)) {
                graph.add_edge(wait, other, ());
            }
        }
        let mut groups = kosaraju_scc(&graph);
        groups.iter_mut().for_each(|group| group.sort_unstable());
        groups.retain(|group| {
            let stays_inside =
                |&wait| graph.neighbors(wait).all(|it| group.binary_search(&it).is_ok());
            !is_explained(group[0])
                && stuck.binary_search(&group[0]).is_ok()
                && group.iter().all(stays_inside)
        });
        groups.sort_unstable();
        groups
    }
}

impl Release {
    pub fn absent(&self) -> impl Iterator<Item = &Absent> {
        self.releasers.iter().flat_map(|releaser| &releaser.absent)
    }

    /// Takes the threads that can reach a releaser as those awaited.
    fn of(releasers: Vec<Releaser>) -> Self {
        let mut awaited = Vec::from_iter(releasers.iter().flat_map(|it| &it.live).copied());
        awaited.sort_unstable();
        awaited.dedup();
        Self { releasers, awaited, ..Self::default() }
    }
}
