//! What leaves it open whether a wait on memory is stuck.

use super::cause::Doubt;
use crate::awaits::Word;
use crate::code::SignalKind;
use crate::graph::{WaitGraph, WaitId};

/// Whether the word, as memory has it or as some thread last read it, is seen to fall short.
pub fn is_confirmed(graph: &WaitGraph<'_, '_>, wait: WaitId) -> bool {
    let mut waiters = graph.waits[wait].bundles.iter().filter_map(|&it| graph.waiters[it].as_ref());
    waiters.any(|waiter| waiter.seen().and_then(|word| waiter.is_met_by(word)) == Some(false))
}

pub fn doubts_of_mbarrier(graph: &WaitGraph<'_, '_>, wait: WaitId) -> Vec<Doubt> {
    let node = &graph.waits[wait];
    let has = |kind| node.release.releasers.iter().any(|it| it.kind == kind);
    let may_be_in_flight = match node.word.state() {
        Some(state) => {
            state.pending == 0 && node.release.awaited.is_empty() || has(SignalKind::ArriveLater)
        }
        None => has(SignalKind::ArriveLater) || has(SignalKind::CompleteBytes),
    };
    let doubts = [
        may_be_in_flight.then_some(Doubt::InFlight),
        (node.word == Word::Unknown).then_some(Doubt::Unconfirmed),
        (node.word == Word::PhaseIsOver).then_some(Doubt::PhaseIsOver),
        graph.hides_peers(wait, &node.release).then_some(Doubt::Incomplete),
    ];
    doubts.into_iter().flatten().collect()
}
