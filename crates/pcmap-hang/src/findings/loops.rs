//! Loops that nothing can end.

use super::stall::State;
use super::{Grid, Inquiry};
use crate::report::{Certainty, Finding, Kind};

impl Inquiry<'_> {
    pub(super) fn self_loops(&mut self, grid: &Grid) {
        let scene = self.scene;
        let endless = |bundle: usize| scene.doing(bundle)?.activity.endless;
        let is_looping = |&bundle: &usize| {
            self.stall.states[bundle] == State::Spinning && endless(bundle).is_some()
        };
        let looping: Vec<usize> = grid.bundles.clone().filter(is_looping).collect();
        for (_, bundles) in self.by_site(&looping) {
            let Some(certainty) = endless(bundles[0]) else { continue };
            // With a test that is merely fixed, a thread may be on its first and only round.
            if certainty != Certainty::Proved && self.stall.is_launch_working[grid.launch] {
                continue;
            }
            let reason = match certainty {
                Certainty::Proved => "has no way out",
                _ => "tests a value that nothing in the loop changes",
            };
            let text = format!("The loop at {} {reason}.", self.place(bundles[0]));
            let finding = Finding::new(Kind::SelfLoop, certainty, text).with_fix(
                "If it waits for a flag, the optimizer has moved the load out of the loop, which `-G` would hide: read the flag through `cuda::atomic_ref` or a `volatile` pointer.",
            );
            self.blame(&bundles, finding);
        }
    }
}
