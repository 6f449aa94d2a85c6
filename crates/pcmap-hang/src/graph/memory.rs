//! What would end a poll, a spin on a lock or a wait on an mbarrier.

use std::rc::Rc;

use foldhash::HashMap;
use pcmap_core::VirtualPc;
use pcmap_sass::values::graph::{AddressNodes, NodeId, Rank};
use pcmap_sass::{Scalar, Space};

use super::aliases::{Alias, alias};
use super::parties::{Fate, Party, Releaser};
use super::reach::{Stops, Walker};
use super::writers::Writers;
use super::{Release, WaitGraph, WaitId};
use crate::awaits::{Waiter, Word};
use crate::code::{Operation, Signal, SignalKind, stored_operand};
use crate::program::LoadedPc;
use crate::report::Wait;
use crate::snapshot::BundleId;
use crate::values::{Object, Target, Viewpoint};

/// Threads that one wait keeps for a releaser whose index is not known.
const MOST_INEXACT: usize = 64;

/// A signal that writes memory, with what is known of it for any thread of its launch.
struct Candidate {
    place: LoadedPc,
    signal: Signal,
    /// `None` if no thread would show more of it than `targets` do.
    address: Option<(AddressNodes, Space)>,
    targets: Vec<Target>,
    /// What it stores, if that is a constant.
    stored: Option<u64>,
}

#[derive(Default)]
pub(super) struct MemorySearch {
    candidates: HashMap<usize, Rc<[Candidate]>>,
    writers: HashMap<(usize, VirtualPc), Rc<Writers>>,
}

impl WaitGraph<'_, '_> {
    fn candidates(&self, launch: usize) -> Rc<[Candidate]> {
        let (mut all, view) = (Vec::new(), Viewpoint::of_launch(launch));
        for function in self.scene.calls.functions_of(launch) {
            let (section, graph) = (&function.code.section, function.code.section.values());
            for &signal in &function.code.signals().all {
                let place = function.at(signal.at);
                let matters = match signal.kind {
                    SignalKind::Call => !self.scene.calls.is_followed(&place),
                    kind => {
                        kind.is_write() || kind.advances_mbarrier() || kind == SignalKind::Unknown
                    }
                };
                if !matters {
                    continue;
                }
                let address =
                    signal.address.map(|memory| (graph.address(signal.at, memory), signal.space));
                let targets = address.map(|it| self.values.targets(&place, it, view, 1).to_vec());
                let word = |word: u8| match stored_operand(section.at(signal.at)?)? {
                    Scalar::Immediate(number) => Some(u64::from(number)),
                    Scalar::Register(low) => {
                        graph.known(graph.operand(signal.at, low.plus(word)?)).map(u64::from)
                    }
                };
                let stored = match signal.size {
                    _ if !signal.kind.is_write() => None,
                    ..=4 => word(0),
                    8 => word(0).zip(word(1)).map(|(low, high)| high << 32 | low),
                    _ => None,
                };
                let address = address.filter(|it| self.values.may_resolve(&place, *it, launch));
                all.push(Candidate {
                    place,
                    signal,
                    address,
                    targets: targets.unwrap_or(vec![Target::unknown(1)]),
                    stored,
                });
            }
        }
        all.into()
    }

    pub(super) fn release_of_word(&self, wait: WaitId, search: &mut MemorySearch) -> Release {
        let (snapshot, own_launch) = (self.scene.snapshot, self.launch_of(wait));
        let Some(waiter) = self.waiter(wait) else {
            return Release { has_unresolved: true, ..Release::default() };
        };
        let device = snapshot.launches[own_launch].device;
        let launches = (0..snapshot.launches.len()).filter(|&launch| match waiter.awaited.block {
            Some(_) => launch == own_launch,
            None => snapshot.launches[launch].device == device,
        });
        let (mut releasers, mut has_unresolved, mut is_hopeful) = (Vec::new(), false, false);
        for launch in launches {
            let candidates =
                search.candidates.entry(launch).or_insert_with(|| self.candidates(launch)).clone();
            let is_working = match waiter.awaited.block {
                Some(_) => {
                    self.stall.clusters[self.stall.cluster_of(self.waits[wait].bundles[0])].may_move
                }
                None => self.stall.may_launch_move[launch],
            };
            if !self.values.spend(1 + candidates.len() / 8)
                || candidates.is_empty() && self.scene.calls.functions_of(launch).next().is_none()
            {
                (has_unresolved, is_hopeful) = (true, is_hopeful || is_working);
                continue;
            }
            let aliases = candidates.iter().map(|it| (it, self.coarse_alias(wait, waiter, it)));
            let aliases = Vec::from_iter(aliases.filter(|it| it.1 != Alias::No));
            let acquires = self.acquires(wait, aliases.iter().map(|it| it.0));
            let parties = waiter
                .awaited
                .block
                .filter(|_| !aliases.is_empty())
                .map(|block| self.parties_of_cluster(launch, block));
            for (candidate, coarse) in aliases {
                let (releaser, is_unresolved) = match (
                    self.can_satisfy(wait, waiter, candidate),
                    candidate.address,
                    &parties,
                ) {
                    (Some(false), ..) => continue,
                    (None, ..) | (_, None, _) => (None, true),
                    (_, Some(_), None)
                        if coarse == Alias::Unresolved
                            && candidate.signal.kind == SignalKind::Store =>
                    {
                        (None, true)
                    }
                    (_, Some(address), Some(parties)) => self.in_cluster(
                        wait,
                        waiter,
                        candidate,
                        address,
                        parties,
                        acquires.as_ref(),
                    ),
                    (_, Some(address), None) => {
                        let writers = search.writers.entry((launch, candidate.place.address()));
                        let writers = writers.or_insert_with(|| {
                            self.writers(launch, &candidate.place, address).into()
                        });
                        self.on_device(wait, waiter, candidate, writers, acquires.as_ref())
                    }
                };
                releasers.extend(releaser.filter(Releaser::has_threads));
                is_hopeful |= is_unresolved && is_working;
                // Most plain stores whose address is lost are of data.
                has_unresolved |= is_unresolved
                    && (candidate.signal.kind != SignalKind::Store
                        || candidate.targets[0].object == Object::Shared);
            }
        }
        // All the blocks of a cooperative launch start together.
        if matches!(waiter.awaited.target.object, Object::Driver { .. }) {
            releasers.iter_mut().flat_map(|it| &mut it.absent).for_each(|it| it.fate = Fate::Ended);
        }
        self.decide_fates(&mut releasers);
        self.drop_those_behind(wait, waiter, &mut releasers);
        let mut release = Release { has_unresolved, is_hopeful, ..Release::of(releasers) };
        if let Word::Believed(state) = self.waits[wait].word
            && state.pending == 0
        {
            release
                .awaited
                .retain(|&bundle| self.has_yet_to_copy(wait, bundle, &release.releasers));
        }
        release.is_hopeful |= self.may_be_released_from_afar(wait, &release);
        release
    }

    fn coarse_alias(&self, wait: WaitId, waiter: &Waiter, candidate: &Candidate) -> Alias {
        let (kind, is_mbarrier) = (candidate.signal.kind, self.waits[wait].kind == Wait::Mbarrier);
        let is_own_round = || {
            let own = self.scene.frame(self.waits[wait].bundles[0]).map(|frame| frame.anchor());
            own.is_some_and(|own| {
                own.base == candidate.place.base
                    && own.code.is_round_of(own.offset, candidate.place.offset)
            })
        };
        match kind {
            SignalKind::Call | SignalKind::Unknown => Alias::Unresolved,
            _ if kind.advances_mbarrier() != is_mbarrier => Alias::No,
            _ if self.waits[wait].kind == Wait::Poll
                && matches!(kind, SignalKind::Atomic { .. })
                && is_own_round() =>
            {
                Alias::No
            }
            _ => {
                let alias = |target: &Target| match self.alias(wait, waiter, candidate, target) {
                    // Each thread's own index may yet lead from one pointer to behind another.
                    Alias::No
                        if kind != SignalKind::Store
                            && target.object != Object::Shared
                            && target.span.last.is_none()
                            && target.start.is_some()
                            && target.start <= waiter.awaited.address =>
                    {
                        Alias::SameArray
                    }
                    found => found,
                };
                candidate.targets.iter().map(alias).max().unwrap_or(Alias::No)
            }
        }
    }

    fn alias(
        &self,
        wait: WaitId,
        waiter: &Waiter,
        candidate: &Candidate,
        target: &Target,
    ) -> Alias {
        let mbarriers = self
            .mbarriers
            .get(&self.launch_of(wait))
            .filter(|_| self.waits[wait].kind == Wait::Mbarrier);
        alias(&waiter.awaited, &candidate.signal, target, mbarriers)
    }

    /// False for a read by an atomic, an attempt at a lock, and a constant that is not the one needed.
    fn can_satisfy(&self, wait: WaitId, waiter: &Waiter, candidate: &Candidate) -> Option<bool> {
        let (section, at) = (&candidate.place.code.section, candidate.place.offset);
        let is_whole_word = candidate.signal.size == waiter.awaited.size;
        match candidate.stored.filter(|_| is_whole_word) {
            _ if section.only_reads(at) || self.is_acquire(wait, candidate) == Some(true) => {
                Some(false)
            }
            // Zero is what a flag is reset to.
            Some(stored) => waiter
                .is_met_by(stored)
                .or((stored != 0 || self.waits[wait].kind == Wait::Lock).then_some(true)),
            None => Some(true),
        }
    }

    /// Whether it is a try like the wait's own. An unlock throws its result away.
    fn is_acquire(&self, wait: WaitId, candidate: &Candidate) -> Option<bool> {
        let own =
            self.scene.frame(self.waits[wait].bundles[0]).and_then(|frame| frame.instruction());
        let other = candidate.place.code.section.at(candidate.place.offset);
        let section = &self.scene.frame(self.waits[wait].bundles[0])?.pc.code.section;
        let is_try =
            matches!(Operation::of(own?), Operation::Atomic(_)) && !section.only_reads(own?.offset);
        Some(is_try && Operation::of(own?) == Operation::of(other?) && !other?.writes().is_empty())
    }

    /// A thread holds a lock if it can come to an unlock without taking the lock first.
    fn acquires<'c>(
        &self,
        wait: WaitId,
        candidates: impl Iterator<Item = &'c Candidate>,
    ) -> Option<Stops> {
        let own = self
            .scene
            .frame(self.waits[wait].bundles[0])
            .filter(|_| self.waits[wait].kind == Wait::Lock)?
            .anchor();
        let others = Vec::from_iter(
            candidates
                .filter(|it| self.is_acquire(wait, it) == Some(true))
                .map(|it| it.place.clone()),
        );
        Some(self.reach.stops(others.iter().chain([&own])))
    }

    /// The releaser, and whether its address is unresolved for some threads.
    fn in_cluster(
        &self,
        wait: WaitId,
        waiter: &Waiter,
        candidate: &Candidate,
        address: (AddressNodes, Space),
        parties: &[Party],
        stops: Option<&Stops>,
    ) -> (Option<Releaser>, bool) {
        let (place, snapshot) = (&candidate.place, self.scene.snapshot);
        let rank = waiter
            .awaited
            .block
            .and_then(|block| snapshot.rank_in_cluster(self.launch_of(wait), block));
        let goes_to_all = place.code.section.at(place.offset).is_some_and(|it| it.is_multicast());
        let (mut is_unresolved, mut is_exact) = (!self.values.spend(parties.len()), true);
        let touching = parties.iter().map(|party| {
            let (view, lanes) =
                (self.view_of(party).0.in_any_block(), self.could_run(party, place));
            let mut lanes = match goes_to_all || lanes == 0 {
                true => lanes,
                false => lanes & self.values.lanes_to_rank(place, address.0.low, view, rank),
            };
            let targets =
                match (&candidate.targets[..], self.values.variation(place, address.0).by_thread) {
                    _ if lanes == 0 => Vec::new(),
                    ([same], false) => vec![Target { lanes, ..same.clone() }],
                    _ => self.values.targets(place, address, view, lanes).to_vec(),
                };
            lanes = 0;
            for target in targets {
                match self.alias(wait, waiter, candidate, &target) {
                    Alias::No => {}
                    Alias::Unresolved => is_unresolved = true,
                    found => {
                        (lanes, is_exact) = (lanes | target.lanes, is_exact && found == Alias::Yes)
                    }
                }
            }
            (party, lanes)
        });
        let is_waiting = |bundle| self.waits_for_the_same(wait, bundle);
        let releaser =
            self.releaser((place, candidate.signal.kind), touching, stops, is_waiting, false);
        (Some(Releaser { is_exact, ..releaser }), is_unresolved)
    }

    fn on_device(
        &self,
        wait: WaitId,
        waiter: &Waiter,
        candidate: &Candidate,
        writers: &Writers,
        stops: Option<&Stops>,
    ) -> (Option<Releaser>, bool) {
        let (mut parties, mut is_unresolved, mut is_exact) = (Vec::new(), false, true);
        let groups = writers.near(&waiter.awaited);
        if !self.values.spend(groups.len()) {
            return (None, true);
        }
        for (target, group) in groups {
            let all = group.iter().map(|(party, lanes)| (party, *lanes));
            match self.alias(wait, waiter, candidate, target) {
                Alias::No => {}
                Alias::Unresolved => is_unresolved = true,
                Alias::Yes if target.span.single().is_some() => parties.extend(all),
                _ => {
                    // Any of them will do, so the first, the last and those that work are enough.
                    let is_few = self.scene.sites[self.waits[wait].site].bundles.len()
                        <= self.waits[wait].bundles.len() * MOST_INEXACT;
                    let ends =
                        all.clone().take(MOST_INEXACT).chain(all.clone().rev().take(MOST_INEXACT));
                    if is_few {
                        parties.extend(all)
                    } else {
                        parties.extend(ends)
                    }
                    is_exact = false;
                }
            }
        }
        if !self.values.spend(parties.len()) {
            return (None, true);
        }
        let is_waiting = |bundle| self.wait_of[bundle] == Some(wait);
        let releaser = self.releaser(
            (&candidate.place, candidate.signal.kind),
            parties.into_iter(),
            stops,
            is_waiting,
            true,
        );
        let is_missed = writers.is_partial && !releaser.has_threads();
        (Some(Releaser { is_exact, ..releaser }), is_unresolved || is_missed)
    }

    /// Threads at two sites may wait for one phase of one mbarrier.
    fn waits_for_the_same(&self, wait: WaitId, bundle: BundleId) -> bool {
        let subject = |it: &Waiter| Some((it.awaited.block, it.awaited.address?, it.parity?));
        let own = self.waiter(wait).and_then(subject);
        self.wait_of[bundle] == Some(wait)
            || own.is_some() && self.waiters[bundle].as_ref().and_then(subject) == own
    }

    /// Leaves out the threads that could come to a releaser only after this wait had ended.
    fn drop_those_behind(&self, wait: WaitId, waiter: &Waiter, releasers: &mut [Releaser]) {
        let Some(own) = self.scene.frame(self.waits[wait].bundles[0]) else { return };
        // A barrier of the whole block needs the waiting threads too.
        if waiter.awaited.block.is_some() && releasers.iter().any(|it| !it.direct.is_empty()) {
            releasers.iter_mut().for_each(|it| it.live = it.direct.clone());
        }
        let (anchor, graph) = (own.anchor(), own.pc.code.section.values());
        let address = own
            .instruction()
            .and_then(|it| it.effects().memory())
            .map(|it| graph.address(anchor.offset, it));
        let is_lock = self.waits[wait].kind == Wait::Lock;
        if !is_lock
            && address
                .is_none_or(|it| it.low == NodeId::UNKNOWN || graph.variation(it.low).by_block)
        {
            return;
        }
        // A block that has yet to start would first come to this wait itself.
        let stops = self.reach.stops([&anchor].into_iter());
        for Releaser { absent, place, .. } in releasers {
            absent.retain(|absent| {
                let (view, lanes) = self.view_of(&Party::Absent(absent.clone()));
                let walker = Walker::from_entry(view.by_role(), lanes);
                absent.fate == Fate::Ended
                    || !is_lock && self.reach.runs(walker, place, Some(&stops)).lanes != 0
            });
        }
    }

    /// An mbarrier that has all its arrivals lacks only bytes. A block announces its own bytes
    /// before it copies, so only a peer that has not come to this phase has a copy left to make.
    fn has_yet_to_copy(&self, wait: WaitId, bundle: BundleId, releasers: &[Releaser]) -> bool {
        let (Some(waiter), Word::Believed(own)) = (self.waiter(wait), self.waits[wait].word) else {
            return true;
        };
        let block = self.scene.block_of(bundle);
        let runners =
            |kind| releasers.iter().filter(move |it| it.kind == kind).flat_map(|it| &it.live);
        let peers_word = || {
            let word = self.scene.snapshot.read(
                block.launch,
                Some(block.index),
                waiter.awaited.address?,
                8,
            )?;
            Word::decode(self.scene.frame(bundle)?.instruction()?.sm, word)
        };
        runners(SignalKind::CompleteBytes).any(|&it| it == bundle)
            && match waiter.awaited.block == Some(block.index) {
                true => {
                    self.wait_of[bundle].is_none()
                        || !runners(SignalKind::Arrive).any(|&it| block.bundles.contains(it))
                }
                false => {
                    peers_word().is_none_or(|peer| (peer.phase == own.phase) == (peer.pending > 0))
                }
            }
    }

    /// A table of threads does not show clusters, so any block that works may be a peer.
    fn may_be_released_from_afar(&self, wait: WaitId, release: &Release) -> bool {
        self.hides_peers(wait, release) && self.stall.may_launch_move[self.launch_of(wait)]
    }

    /// Whether blocks that can't be named may end a wait on shared memory.
    pub fn hides_peers(&self, wait: WaitId, release: &Release) -> bool {
        let is_remote = |releaser: &Releaser| {
            let (section, at) = (&releaser.place.code.section, releaser.place.offset);
            let signals = &releaser.place.code.signals().all;
            let memory = signals[signals.partition_point(|it| it.at < at)].address;
            memory.is_some_and(|it| {
                section.values().rank_in(section.values().address(at, it).low) != Rank::Own
            }) || section.at(at).is_some_and(|it| it.is_multicast())
        };
        self.scene.snapshot.dump.is_none()
            && !self.is_global(wait)
            && release.releasers.iter().any(is_remote)
    }
}
