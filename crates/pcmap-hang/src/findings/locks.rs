//! Locks, and who may hold them.

use std::collections::HashMap;

use pcmap_core::VirtualPc;

use super::cause::Cause;
use super::stall::State;
use super::{Diagnoser, ResidentGrid};
use crate::frames::StackFrame;
use crate::report::{Certainty, Wait};
use crate::scene::SiteId;
use crate::snapshot::BundleId;

/// Remembers, for a site that spins on a lock and a position, whether a thread there may hold it.
#[derive(Default)]
pub(super) struct Holders(HashMap<(SiteId, Option<VirtualPc>, u32), Option<bool>>);

impl Diagnoser<'_> {
    /// `Some(true)` if `other` can only be where it is by having taken the lock.
    pub(super) fn may_hold(
        &self,
        known: &mut Holders,
        spinner: BundleId,
        other: BundleId,
    ) -> Option<bool> {
        let (scene, bundle) = (self.scene, &self.scene.snapshot.bundles[other]);
        let (site, theirs) = (scene.site_id(spinner), scene.frame(other)?);
        if site == scene.site_id(other) {
            return None;
        }
        *known
            .0
            .entry((site, bundle.pc, bundle.stack))
            .or_insert_with(|| holds(scene.frame(spinner)?, theirs))
    }

    pub(super) fn locks_in_warps(&mut self, grid: &ResidentGrid) {
        let scene = self.scene;
        let spins = |&bundle: &BundleId| scene.site_of(bundle).wait == Wait::Lock;
        let spinners: Vec<BundleId> = grid.bundles.iter().filter(spins).collect();
        if spinners.is_empty() {
            return;
        }
        let mut known = Holders::default();
        let (mut holders, mut sites, mut is_sure) = (Vec::new(), Vec::new(), true);
        for warp in scene.snapshot.warps(grid.bundles) {
            for other in warp.iter() {
                let mut locks = warp.iter().filter(spins);
                let found =
                    locks.find_map(|lock| Some((lock, self.may_hold(&mut known, lock, other)?)));
                if let Some((lock, must_hold)) =
                    found.filter(|_| self.stall.states[other] != State::Faulted)
                {
                    holders.push(other);
                    sites.push(scene.site_id(lock));
                    is_sure &= must_hold;
                }
            }
        }
        sites.sort_unstable();
        sites.dedup();
        let is_working = |bundle: BundleId| self.stall.states[bundle] == State::Working;
        // A holder that is itself spinning is where to look, and that has a finding of its own.
        holders.retain(|&holder| self.stall.states[holder] != State::Spinning);
        // Work inside the retry loop is the form that is safe: the other lanes wait for it.
        let is_inside = |holder: BundleId| {
            let Some(StackFrame { pc: place, .. }) = scene.frame(holder) else { return false };
            let mut locks = sites.iter().filter_map(|&site| scene.sites[site].anchor.as_ref());
            locks.any(|lock| {
                lock.base == place.base && place.code.is_in_spin_of(lock.offset, place.offset)
            })
        };
        holders.retain(|&holder| !(is_working(holder) && is_inside(holder)));
        // If others get on with their work, the lock is being handed round.
        let is_busy =
            grid.bundles.iter().any(|b| is_working(b) && holders.binary_search(&b).is_err());
        // Lanes that can move, and may have skipped the lock, show nothing.
        let is_held = holders.iter().any(|&holder| !is_working(holder));
        if holders.is_empty() || is_busy || !is_held && !is_sure {
            return;
        }
        let certainty = if is_held && is_sure { Certainty::Likely } else { Certainty::Possible };
        let is_blamed = |bundle: &BundleId| sites.binary_search(&scene.site_id(*bundle)).is_ok();
        let blamed = Vec::from_iter(spinners.into_iter().filter(is_blamed));
        let cause = Cause::LockInWarp { holders, is_holder_held: is_held };
        self.blame(&blamed, cause, self.as_far_as_seen(grid, certainty));
    }
}

/// Compares the two in the innermost function that both are in: the lock may be taken in a callee.
fn holds(spinner: &StackFrame, other: &StackFrame) -> Option<bool> {
    let attempts = std::iter::once(spinner.anchor()).chain(spinner.callers.iter().cloned());
    let positions = || std::iter::once(&other.pc).chain(&other.callers);
    attempts.into_iter().find_map(|attempt| {
        let mut here = positions().filter(|position| position.base == attempt.base);
        here.find_map(|position| attempt.code.section.may_hold(attempt.offset, position.offset))
    })
}
