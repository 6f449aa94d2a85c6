//! Waits that can each be ended only by threads which another of them holds.

use pcmap_sass::Synchronization;

use super::cause::{Cause, Doubt};
use super::doubts::{doubts_of_mbarrier, is_confirmed};
use super::{Claim, barriers};
use crate::frames::StackFrame;
use crate::graph::{WaitGraph, WaitId};
use crate::report::Wait;

pub fn of(graph: &WaitGraph<'_, '_>, cycle: &[WaitId]) -> Option<Claim> {
    let kind = |wait: &WaitId| graph.waits[*wait].kind;
    let with = |is_wanted: &dyn Fn(&WaitId) -> bool| {
        Vec::from_iter(cycle.iter().copied().filter(is_wanted))
    };
    // Lanes that only wait to reconverge are behind those in a wait that the user wrote.
    let written = with(&|&wait| {
        let anchor =
            graph.scene.frame(graph.waits[wait].bundles[0]).and_then(StackFrame::instruction);
        anchor
            .is_some_and(|it| !matches!(it.synchronization(), Some(Synchronization::Reconverge(_))))
    });
    let mut waits = with(&|wait| kind(wait) != Wait::WarpSync);
    let is_barrier = |wait: &WaitId| matches!(kind(wait), Wait::Barrier | Wait::ClusterBarrier);
    if waits.iter().all(is_barrier) {
        let has_count = |wait: &WaitId| {
            graph
                .stall
                .barriers
                .get(&graph.waits[*wait].bundles[0])
                .is_some_and(|it| it.count.is_some())
        };
        let cause = match waits.len() > 1 && written.iter().all(has_count) {
            true => Cause::WaitCycle { waits: written.len() },
            false => Cause::DivergentBarrier,
        };
        let doubts = Vec::from_iter(cycle.iter().flat_map(|&wait| barriers::doubts(graph, wait)));
        let mut written = written;
        written.sort_by_key(|&wait| {
            std::cmp::Reverse(graph.scene.snapshot.threads(&graph.waits[wait].bundles))
        });
        return (!written.is_empty()).then(|| Claim::new(cause, written).doubting(doubts));
    }
    let doubts = Vec::from_iter(waits.iter().flat_map(|&wait| doubts(graph, wait)));
    let claim = match waits[..] {
        [only] if kind(&only) == Wait::Lock => Claim::new(Cause::LockInWarp, waits)
            .doubting((written.len() == 1).then_some(Doubt::Reconvergence)),
        [_] if written.len() == 1 => {
            waits.extend(with(&|wait| kind(wait) == Wait::WarpSync));
            Claim::new(Cause::WaitCycle { waits: 2 }, waits).doubting([Doubt::Reconvergence])
        }
        [_] => Claim::new(Cause::WaitCycle { waits: written.len() }, written),
        [first, ..] if waits.iter().all(|&it| is_same_counter(graph, first, it)) => {
            waits.sort_by_key(|&wait| graph.waits[wait].bundles.len());
            Claim::new(Cause::DifferentCalls, waits)
        }
        _ => Claim::new(Cause::WaitCycle { waits: waits.len() }, waits),
    };
    Some(claim.doubting(doubts))
}

fn doubts(graph: &WaitGraph<'_, '_>, wait: WaitId) -> Vec<Doubt> {
    let node = &graph.waits[wait];
    let mut doubts = match node.kind {
        Wait::Mbarrier => doubts_of_mbarrier(graph, wait),
        Wait::Barrier => barriers::doubts(graph, wait),
        // A thread that has yet to notice its word looks like one that waits.
        Wait::Poll => {
            let in_memory = graph.waiter(wait).is_some_and(|it| it.value.is_some());
            Vec::from_iter(
                (!(in_memory && is_confirmed(graph, wait))).then_some(Doubt::Unconfirmed),
            )
        }
        _ => Vec::new(),
    };
    let is_likened = node.release.releasers.is_empty() && graph.waiter(wait).is_some();
    doubts.extend(is_likened.then_some(Doubt::Unresolved));
    doubts.retain(|&doubt| doubt != Doubt::MayHavePassed || graph.may_all_have_passed(wait));
    let is_exact = node.release.releasers.iter().all(|it| it.is_exact || it.live.is_empty());
    doubts.extend((!is_exact && node.kind != Wait::Mbarrier).then_some(Doubt::SameArray));
    doubts
}

/// Whether both poll one word that their own threads add to, as at a barrier.
fn is_same_counter(graph: &WaitGraph<'_, '_>, a: WaitId, b: WaitId) -> bool {
    let word = |wait: WaitId| {
        let (node, awaited) = (&graph.waits[wait], &graph.waiter(wait)?.awaited);
        let is_barrier = node.kind == Wait::Poll && graph.is_arrived_at_by_waiters(wait);
        is_barrier.then_some((
            &awaited.target.object,
            awaited.block,
            awaited.address.or(awaited.offset.map(u64::from))?,
        ))
    };
    word(a).is_some() && word(a) == word(b)
}

/// Blocks that have gone on to the next call of a barrier wait for those still in this one, and
/// their own arrivals have moved its counter past what these need.
pub fn different_calls(graph: &WaitGraph<'_, '_>, wait: WaitId) -> Option<Claim> {
    if !graph.is_arrived_at_by_waiters(wait) || !graph.values.spend(graph.waits.len() / 16) {
        return None;
    }
    let is_later = |&other: &WaitId| {
        other != wait
            && is_same_counter(graph, wait, other)
            && graph.awaited_waits(other).any(|it| it == wait)
    };
    let waits = Vec::from_iter([wait].into_iter().chain(graph.waits.indices().filter(is_later)));
    let doubts = doubts(graph, wait);
    (waits.len() > 1).then(|| Claim::new(Cause::DifferentCalls, waits).doubting(doubts))
}
