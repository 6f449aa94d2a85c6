//! Locks, and who may hold them.

use std::collections::HashMap;

use pcmap_core::VirtualPc;

use super::stall::{State, warps};
use super::{Grid, Inquiry};
use crate::report::{Certainty, Finding, Kind, Wait};
use crate::scene::Doing;

/// Remembers, for a site that spins on a lock and a position, whether a thread there may hold it.
#[derive(Default)]
pub(super) struct Holders(HashMap<(usize, Option<VirtualPc>, u32), Option<bool>>);

impl Inquiry<'_> {
    /// `Some(true)` if `other` can only be where it is by having taken the lock.
    pub(super) fn may_hold(
        &self,
        known: &mut Holders,
        spinner: usize,
        other: usize,
    ) -> Option<bool> {
        let (scene, bundle) = (self.scene, &self.scene.snapshot.bundles[other]);
        let (site, theirs) = (scene.stances[spinner].site, scene.doing(other)?);
        if site == scene.stances[other].site {
            return None;
        }
        *known
            .0
            .entry((site, bundle.pc, bundle.stack))
            .or_insert_with(|| holds(scene.doing(spinner)?, theirs))
    }

    pub(super) fn locks_in_warps(&mut self, grid: &Grid) {
        let scene = self.scene;
        let spins = |&bundle: &usize| scene.site_of(bundle).wait == Wait::Lock;
        let spinners: Vec<usize> = grid.bundles.clone().filter(spins).collect();
        if spinners.is_empty() {
            return;
        }
        let mut known = Holders::default();
        let (mut holders, mut sites, mut is_sure) = (Vec::new(), Vec::new(), true);
        for warp in warps(scene, grid.bundles.clone()) {
            for other in warp.clone() {
                let mut locks = warp.clone().filter(spins);
                let found =
                    locks.find_map(|lock| Some((lock, self.may_hold(&mut known, lock, other)?)));
                if let Some((lock, must_hold)) =
                    found.filter(|_| self.stall.states[other] != State::Faulted)
                {
                    holders.push(other);
                    sites.push(scene.stances[lock].site);
                    is_sure &= must_hold;
                }
            }
        }
        sites.sort_unstable();
        sites.dedup();
        let is_working = |bundle: usize| self.stall.states[bundle] == State::Working;
        // A holder that is itself spinning is where to look, and that has a finding of its own.
        holders.retain(|&holder| self.stall.states[holder] != State::Spinning);
        // Work inside the retry loop is the form that is safe: the other lanes wait for it.
        let is_inside = |holder: usize| {
            let Some(Doing { place, .. }) = scene.doing(holder) else { return false };
            let mut locks = sites.iter().filter_map(|&site| scene.sites[site].anchor.as_ref());
            locks.any(|lock| {
                lock.base == place.base && place.code.is_in_spin_of(lock.offset, place.offset)
            })
        };
        holders.retain(|&holder| !(is_working(holder) && is_inside(holder)));
        // If others get on with their work, the lock is being handed round.
        let is_busy =
            grid.bundles.clone().any(|b| is_working(b) && holders.binary_search(&b).is_err());
        // Lanes that may have gone round the lock, and can move, are no sign of anything.
        let is_held = holders.iter().any(|&holder| !is_working(holder));
        if holders.is_empty() || is_busy || !is_held && !is_sure {
            return;
        }
        let certainty = if is_held && is_sure { Certainty::Likely } else { Certainty::Possible };
        let text = if is_held {
            "Lanes spin on a lock while a lane of their own warp is past it, and waits for them."
        } else {
            "Lanes spin on a lock while a lane of their own warp is past it. That ends only if the warp switches to the holder."
        };
        let past = format!(
            "Past the lock, with no unlock on the way: {}, at {}.",
            self.who(&holders),
            self.place(holders[0])
        );
        let finding = Finding::new(Kind::LockInWarp, self.as_far_as_seen(grid, certainty), text)
            .with_evidence([past])
            .with_fix("Do the guarded work and the unlock inside the retry loop, with no sync in between, or let one lane take the lock for its warp.");
        let is_blamed = |bundle: &usize| sites.binary_search(&scene.stances[*bundle].site).is_ok();
        self.blame(&Vec::from_iter(spinners.into_iter().filter(is_blamed)), finding);
    }
}

/// Compares the two in the innermost function that both are in: the lock may be taken in a callee.
fn holds(spinner: &Doing, other: &Doing) -> Option<bool> {
    let attempts = std::iter::once(spinner.anchor()).chain(spinner.callers.iter().cloned());
    let positions = || std::iter::once(&other.place).chain(&other.callers);
    attempts.into_iter().find_map(|attempt| {
        let mut here = positions().filter(|position| position.base == attempt.base);
        here.find_map(|position| attempt.code.listing.may_hold(attempt.offset, position.offset))
    })
}
