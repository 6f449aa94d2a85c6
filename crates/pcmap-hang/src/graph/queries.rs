//! Questions about one wait, for the findings and the summary.

use pcmap_sass::{BarrierMode, Synchronization};

use super::parties::{Absent, Party};
use super::reach::{Start, Walker};
use super::{WaitGraph, WaitId};
use crate::awaits::Init;
use crate::code::SignalKind;
use crate::frames::StackFrame;
use crate::report::{Awaits, Wait};
use crate::snapshot::BundleId;

impl WaitGraph<'_, '_> {
    pub fn awaits(&self, wait: WaitId) -> Option<Awaits> {
        self.awaits_of(self.waits[wait].bundles[0])
    }

    /// What a bundle waits for, if only for a moment more.
    pub fn awaits_of(&self, bundle: BundleId) -> Option<Awaits> {
        let (launch, kind) = (self.scene.block_of(bundle).launch, self.scene.site_of(bundle).wait);
        if let Some(waiter) = &self.waiters[bundle] {
            let word = self.wait_of[bundle].map(|wait| self.waits[wait].word);
            let mbarrier = self.mbarriers.get(&launch).zip(word).filter(|_| kind == Wait::Mbarrier);
            return Some(waiter.report(self.scene.kernels[launch].as_ref(), mbarrier));
        }
        if let Some(barrier) = self.stall.barriers.get(&bundle) {
            return Some(Awaits {
                barrier: Some(barrier.id),
                count: barrier.count,
                ..Awaits::default()
            });
        }
        match self.scene.frame(bundle)?.instruction()?.synchronization()? {
            Synchronization::RaiseRegisters(count) if kind == Wait::RegisterPool => {
                Some(Awaits { registers: Some(count?.value(|_| None)?), ..Awaits::default() })
            }
            _ => None,
        }
    }

    pub fn init_of(&self, wait: WaitId) -> Option<&Init> {
        let address =
            self.waiter(wait).filter(|_| self.waits[wait].kind == Wait::Mbarrier)?.awaited.offset?;
        self.mbarriers.get(&self.launch_of(wait))?.init(address)
    }

    /// Whether the threads that poll a word also add to it, as at a barrier.
    pub fn is_arrived_at_by_waiters(&self, wait: WaitId) -> bool {
        let party = Party::Live(self.waits[wait].bundles[0]);
        let mut atomics = self.waits[wait]
            .release
            .releasers
            .iter()
            .filter(|it| matches!(it.kind, SignalKind::Atomic { .. }));
        atomics.any(|it| {
            (it.is_own || !it.passed.is_empty()) && self.could_run(&party, &it.place) != 0
        })
    }

    /// Of the block of a wait: the warps that have wholly exited, and how many have not.
    pub fn exited_and_live_warps(&self, wait: WaitId) -> (Vec<Absent>, u32) {
        let snapshot = self.scene.snapshot;
        let block = snapshot.bundles[self.waits[wait].bundles[0]].block;
        let live = snapshot.warps(snapshot.blocks[block].bundles);
        let gone = self.parties_of_block(block).into_iter().filter_map(|party| match party {
            Party::Absent(lanes)
                if live.iter().all(|it| snapshot.bundles[it.start].warp != lanes.warp) =>
            {
                Some(lanes)
            }
            _ => None,
        });
        (gone.collect(), live.len() as u32)
    }

    /// Whether the code arrives at a wait's barrier without waiting, which leaves no trace.
    pub fn has_unseen_arrivals(&self, wait: WaitId) -> bool {
        let own = self.stall.barriers.get(&self.waits[wait].bundles[0]).map(|barrier| barrier.id);
        self.signals(self.launch_of(wait), SignalKind::Barrier).iter().any(|place| {
            let barrier = place.code.section.at(place.offset).and_then(|it| it.effects().barrier());
            let id =
                barrier.filter(|it| it.mode == BarrierMode::Arrive).map(|it| it.id.value(|_| None));
            id.is_some_and(|id| id.zip(own).is_none_or(|(id, own)| id == own))
        })
    }

    pub fn is_guarded(&self, wait: WaitId) -> bool {
        let instruction =
            self.scene.frame(self.waits[wait].bundles[0]).and_then(StackFrame::instruction);
        instruction.is_some_and(|it| it.guard().is_some())
    }

    /// Whether the threads that a barrier waits for can have come from that very barrier, so that
    /// those which stand behind it are only the last to go on.
    pub fn may_all_have_passed(&self, wait: WaitId) -> bool {
        let Some(barrier) = self.scene.frame(self.waits[wait].bundles[0]).map(StackFrame::anchor)
        else {
            return true;
        };
        let may_have_passed = |&bundle: &BundleId| {
            let (party, Some(frame)) = (Party::Live(bundle), self.scene.frame(bundle)) else {
                return true;
            };
            let (view, lanes) = self.view_of(&party);
            let mut walker = Walker::from_entry(view.in_any_block(), lanes);
            // Warps with another role come to the same barrier by another instruction.
            let has_own = self.reach.runs(walker, &barrier, None).lanes == 0;
            walker.start = Start::After(barrier.base, barrier.offset);
            has_own || self.reach.runs(walker, &frame.anchor(), None).lanes != 0
        };
        self.is_guarded(wait) || self.waits[wait].release.awaited.iter().all(may_have_passed)
    }
}
