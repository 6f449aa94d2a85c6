//! Loops that nothing can end.

use super::cause::Cause;
use super::stall::State;
use super::{Diagnoser, ResidentGrid};
use crate::report::Certainty;
use crate::snapshot::BundleId;

impl Diagnoser<'_> {
    pub(super) fn self_loops(&mut self, grid: &ResidentGrid) {
        let scene = self.scene;
        let endless = |bundle: BundleId| scene.frame(bundle)?.activity.endless;
        let is_looping = |&bundle: &BundleId| {
            self.stall.states[bundle] == State::Spinning && endless(bundle).is_some()
        };
        let looping: Vec<BundleId> = grid.bundles.iter().filter(is_looping).collect();
        for (_, bundles) in scene.by_site(&looping) {
            let Some(certainty) = endless(bundles[0]) else { continue };
            let has_exit = certainty != Certainty::Proved;
            // A test that never changes may still pass, in the first round.
            if has_exit && self.stall.is_launch_working[grid.launch] {
                continue;
            }
            self.blame(&bundles, Cause::SelfLoop { has_exit }, certainty);
        }
    }
}
