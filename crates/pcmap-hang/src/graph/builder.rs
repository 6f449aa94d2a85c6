//! Groups the blocked threads into waits, and finds what would end each.

use std::collections::BTreeMap;

use foldhash::HashMap;
use index_vec::{IndexVec, index_vec};
use pcmap_sass::Sm;

use super::memory::MemorySearch;
use super::reach::Reachability;
use super::{Release, Residency, Stall, State, WaitGraph, WaitId, WaitNode};
use crate::awaits::{Mbarriers, Waiter, WaiterReader, Word};
use crate::report::{Comparison, Wait};
use crate::snapshot::BundleId;
use crate::values::Values;

/// Within a site, what tells two waits apart.
#[derive(PartialEq, Eq, Hash)]
enum Subject {
    Site,
    Cluster(usize),
    /// With the number of a barrier or a warp.
    Block(usize, Option<u32>),
    /// A block's shared memory, an address or else an offset, and the parity awaited.
    Word(Option<[u32; 3]>, Option<u64>, Option<u32>),
}

impl<'v, 'a> WaitGraph<'v, 'a> {
    pub fn new(values: &'v Values<'a>) -> Self {
        let (scene, snapshot) = (values.scene, values.scene.snapshot);
        let mut reader = WaiterReader::new(values);
        let waiters: IndexVec<BundleId, _> =
            snapshot.bundles.indices().map(|it| reader.read(it)).collect();
        let mut mbarriers = BTreeMap::new();
        for launch in
            scene.sites.iter().filter(|it| it.wait == Wait::Mbarrier).filter_map(|it| it.launch)
        {
            mbarriers.entry(launch).or_insert_with(|| Mbarriers::of(values, launch));
        }
        let has_global_wait = waiters.iter().flatten().any(|it| it.awaited.block.is_none());
        let residency = |launch| has_global_wait.then(|| Residency::of(scene, launch)).flatten();
        let mut graph = Self {
            scene,
            values,
            stall: Stall::new(values, &about_to_pass(values, &waiters)),
            waits: IndexVec::new(),
            wait_of: index_vec![None; snapshot.bundles.len()],
            waiters,
            residency: (0..snapshot.launches.len()).map(residency).collect(),
            mbarriers,
            reach: Reachability::new(values),
        };
        graph.group_waits();
        let mut search = MemorySearch::default();
        for id in graph.waits.indices() {
            graph.waits[id].release = graph.release(id, &mut search);
        }
        graph.liken_lost_waits();
        graph
    }

    /// Threads whose address is lost are taken to wait for those that others at their site do.
    fn liken_lost_waits(&mut self) {
        let is_placed = |wait| self.waiter(wait).is_some_and(|it| it.awaited.address.is_some());
        let is_lost = |&wait: &WaitId| {
            let release = &self.waits[wait].release;
            self.is_global(wait)
                && !is_placed(wait)
                && release.has_unresolved
                && release.releasers.is_empty()
        };
        let lost = Vec::from_iter(self.waits.indices().filter(is_lost));
        let placed = self.waits.indices().rev().filter(|&it| !lost.is_empty() && is_placed(it));
        let examples = HashMap::from_iter(placed.map(|wait| (self.waits[wait].site, wait)));
        for wait in lost {
            if let Some(&example) = examples.get(&self.waits[wait].site) {
                self.waits[wait].release.awaited = self.waits[example].release.awaited.clone();
            }
        }
    }

    fn group_waits(&mut self) {
        let (scene, mut ids) = (self.scene, HashMap::default());
        for (id, bundle) in scene.snapshot.bundles.iter_enumerated() {
            if !matches!(self.stall.states[id], State::Held | State::Spinning) {
                continue;
            }
            let (site, kind, waiter) =
                (scene.site_id(id), scene.site_of(id).wait, &self.waiters[id]);
            let subject = match (kind, waiter) {
                (_, Some(Waiter { awaited, parity, .. })) => Subject::Word(
                    awaited.block,
                    awaited.address.or(awaited.offset.map(u64::from)),
                    *parity,
                ),
                (Wait::Barrier, _) => {
                    Subject::Block(bundle.block, self.stall.barriers.get(&id).map(|it| it.id))
                }
                (Wait::WarpSync, _) => Subject::Block(bundle.block, Some(bundle.warp)),
                (Wait::ClusterBarrier, _) => Subject::Cluster(self.stall.cluster_of(id)),
                (Wait::RegisterPool | Wait::TensorMemory, _) => Subject::Block(bundle.block, None),
                _ => Subject::Site,
            };
            let wait = *ids.entry((site, subject)).or_insert_with(|| {
                let on_mbarrier = waiter.as_ref().filter(|_| kind == Wait::Mbarrier);
                let sm = scene.frame(id).and_then(|frame| Some(frame.instruction()?.sm));
                let word = on_mbarrier
                    .zip(sm)
                    .map_or(Word::Unknown, |(it, sm)| Word::read(sm, it.value, it.parity));
                self.waits.push(WaitNode {
                    site,
                    kind,
                    bundles: Vec::new(),
                    word,
                    release: Release::default(),
                })
            });
            self.waits[wait].bundles.push(id);
            self.wait_of[id] = Some(wait);
        }
    }

    fn release(&self, wait: WaitId, search: &mut MemorySearch) -> Release {
        match self.waits[wait].kind {
            Wait::Poll | Wait::Lock | Wait::Mbarrier => self.release_of_word(wait, search),
            Wait::Barrier => self.release_of_barrier(wait),
            Wait::WarpSync => self.release_of_warp_sync(wait),
            Wait::ClusterBarrier => self.release_of_cluster_barrier(wait),
            Wait::RegisterPool => self.release_of_registers(wait),
            Wait::TensorMemory => self.release_of_tensor_memory(wait),
            Wait::DependentLaunch => self.release_of_dependency(wait),
            Wait::Loop | Wait::Fault | Wait::None | Wait::Unknown => Release::default(),
        }
    }
}

/// The bundles whose word already has what they need.
fn about_to_pass(
    values: &Values<'_>,
    waiters: &IndexVec<BundleId, Option<Waiter>>,
) -> Vec<BundleId> {
    let waiting = || waiters.iter_enumerated().filter_map(|(id, it)| Some((id, it.as_ref()?)));
    let mut highest = HashMap::default();
    for (_, Waiter { awaited, last_read, .. }) in
        waiting().filter(|(_, it)| it.awaited.address.is_some())
    {
        let most = highest.entry((awaited.block, awaited.address)).or_insert(None);
        *most = (*last_read).max(*most);
    }
    let passes = |&(id, waiter): &(BundleId, &Waiter)| {
        let is_met = |word: Option<u64>| word.and_then(|word| waiter.is_met_by(word)) == Some(true);
        // A plain load of global memory may go on reading what its cache has.
        let read = values.scene.frame(id).and_then(|frame| frame.instruction());
        let is_cached = waiter.awaited.block.is_none() && read.is_some_and(|it| it.is_plain_load());
        // Before sm_90 an mbarrier's word is plain shared memory, and is never stale.
        if let Some(sm) = read.map(|it| it.sm).filter(|&sm| sm < Sm(90) && waiter.parity.is_some())
        {
            return Word::read(sm, waiter.value, waiter.parity) == Word::PhaseIsOver;
        }
        // A counter that another thread has seen higher will not be lower for this one.
        let counts_up =
            waiter.needs().is_some_and(|it| matches!(it.test, Comparison::Ge | Comparison::Gt));
        let by_others =
            highest.get(&(waiter.awaited.block, waiter.awaited.address)).copied().flatten();
        let read = if counts_up && waiter.value.is_none() {
            by_others.or(waiter.last_read)
        } else {
            waiter.last_read
        };
        // A driver writes zeros for what it can't read, so a register of 0 proves nothing.
        is_met(waiter.value.filter(|_| !is_cached)) || is_met(read.filter(|&word| word != 0))
    };
    waiting().filter(passes).map(|(id, _)| id).collect()
}
