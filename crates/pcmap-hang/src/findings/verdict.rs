//! What to say when no cause was found.

use super::Finding;
use super::cause::Cause;
use crate::graph::{State, WaitGraph};
use crate::report::{Certainty, Wait};

pub fn of(graph: &WaitGraph<'_, '_>) -> Finding {
    let (scene, states) = (graph.scene, &graph.stall.states);
    let with = |state| Vec::from_iter(states.indices().filter(|&it| states[it] == state));
    let (working, spinning, unknown) = (
        with(State::Working),
        with(State::Spinning),
        [with(State::Unknown), with(State::Hidden)].concat(),
    );
    // The loop that is not understood may be the one that everything waits for.
    let has_unknown_wait = scene.sites.iter().any(|site| site.wait == Wait::Unknown);
    let mut sites = Vec::new();
    let (cause, certainty) = match &scene.by_site(&working)[..] {
        _ if !scene.snapshot.is_complete
            || has_unknown_wait
            || working.is_empty() && !unknown.is_empty() =>
        {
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
    Finding::of(cause, certainty, Vec::new(), sites)
}
