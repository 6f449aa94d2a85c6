//! What to say when no cause was found.

use super::cause::Cause;
use super::stall::State;
use super::{Diagnoser, Finding};
use crate::report::{Certainty, Wait};

impl Diagnoser<'_> {
    pub(super) fn verdict(&self) -> Finding {
        let (scene, states) = (self.scene, &self.stall.states);
        let with = |state| Vec::from_iter(states.indices().filter(|&it| states[it] == state));
        let (working, spinning, unknown) =
            (with(State::Working), with(State::Spinning), with(State::Unknown));
        let mut sites = Vec::new();
        let (cause, certainty) = match &scene.by_site(&working)[..] {
            _ if !scene.snapshot.is_complete || working.is_empty() && !unknown.is_empty() => {
                (Cause::NoVerdict { unknown }, Certainty::Possible)
            }
            _ if states.is_empty() => (Cause::Idle, Certainty::Likely),
            [] => (Cause::PassingWaits { spinning }, Certainty::Possible),
            [(site, _)] if scene.sites[*site].wait == Wait::Loop => {
                sites.push(*site);
                (Cause::OneLoop { working, spinning }, Certainty::Possible)
            }
            all => (Cause::Running { sites: all.len(), working, spinning }, Certainty::Likely),
        };
        Finding { cause, certainty, suspects: Vec::new(), sites }
    }
}
