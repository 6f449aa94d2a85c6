//! Barriers whose count can't be met.

use std::collections::BTreeSet;

use super::Claim;
use super::cause::{Cause, Doubt, Shortage};
use crate::frames::StackFrame;
use crate::graph::{WaitGraph, WaitId};
use crate::report::Wait;
use crate::snapshot::WARP_SIZE;

pub fn doubts(graph: &WaitGraph<'_, '_>, wait: WaitId) -> Vec<Doubt> {
    let node = &graph.waits[wait];
    let may_move = node
        .bundles
        .iter()
        .any(|&it| graph.scene.frame(it).is_some_and(StackFrame::may_not_be_held));
    let is_barrier = node.kind == Wait::Barrier;
    let doubts = [
        may_move.then_some(Doubt::MayHavePassed),
        (is_barrier && graph.has_unseen_arrivals(wait)).then_some(Doubt::UnseenArrivals),
        (is_barrier && node.release.has_unresolved).then_some(Doubt::Incomplete),
    ];
    doubts.into_iter().flatten().collect()
}

pub fn short_count(graph: &WaitGraph<'_, '_>, wait: WaitId) -> Option<Claim> {
    let (node, snapshot) = (&graph.waits[wait], graph.scene.snapshot);
    let barrier = graph.stall.barriers.get(&node.bundles[0])?;
    let (id, count) = (barrier.id, u64::from(barrier.count?));
    let threads = |warps: u64| warps.saturating_mul(WARP_SIZE.into());
    let launched = graph.scene.launch_of(node.bundles[0]).warps_per_block().map(threads);
    let has_unseen = graph.has_unseen_arrivals(wait);
    if let Some(size) = launched.filter(|&size| count > size) {
        let cause = Cause::BarrierCount { id, count, shortage: Shortage::BlockSize(size) };
        // A warp could arrive twice.
        let runs = graph.values.thread(node.bundles[0])?.passes_guard() == Some(true);
        let claim = Claim::new(cause, [wait]).doubting((!runs).then_some(Doubt::MayHavePassed));
        return Some(Claim { is_proved: runs && !has_unseen, ..claim });
    }
    let block = graph.scene.block_of(node.bundles[0]);
    let there = block
        .bundles
        .iter()
        .filter(|it| graph.stall.barriers.get(it).is_some_and(|it| it.id == id));
    let coming =
        there.chain(node.release.awaited.iter().copied()).map(|it| snapshot.bundles[it].warp);
    let coming = threads(BTreeSet::from_iter(coming).len() as u64);
    let (mut gone, live) = graph.exited_and_live_warps(wait);
    if threads(live.into()) >= count {
        gone.retain(|warp| node.release.absent().any(|it| it.warp == warp.warp));
    }
    if coming >= count || has_unseen && gone.is_empty() && !node.release.awaited.is_empty() {
        return None;
    }
    // Threads that could have come to it have gone another way, and wait there.
    let strays = Vec::from_iter(node.release.releasers.iter().flat_map(|it| &it.passed).copied());
    let warps = BTreeSet::from_iter(
        strays.iter().filter(|it| !node.bundles.contains(it)).map(|&it| snapshot.bundles[it].warp),
    );
    if gone.is_empty() && coming + threads(warps.len() as u64) >= count {
        let held = strays.iter().filter_map(|&it| graph.wait_of[it]).filter(|&it| it != wait);
        let held = BTreeSet::from_iter(held.filter(|&it| graph.waits[it].kind == Wait::Barrier));
        let claim =
            Claim::new(Cause::DivergentBarrier, Vec::from_iter([wait].into_iter().chain(held)));
        return node.release.awaited.is_empty().then(|| claim.doubting(doubts(graph, wait)));
    }
    let skip = graph.skip(&node.release.releasers, gone.iter());
    let cause = match gone.first() {
        Some(first) if skip.exits.is_empty() => {
            Cause::Exited { exits: graph.exits_of(first), absent: gone, skips: false }
        }
        Some(_) => Cause::Exited { absent: gone, exits: skip.exits, skips: true },
        None => Cause::BarrierCount { id, count, shortage: Shortage::Reach(coming) },
    };
    // Warps can't have passed a barrier that the others could not come to.
    let may_have_opened = !skip.is_certain
        && node.release.releasers.iter().any(|it| !it.passed.is_empty() || !it.absent.is_empty());
    let mut doubts = doubts(graph, wait);
    doubts.retain(|&doubt| doubt == Doubt::Incomplete || may_have_opened || graph.is_guarded(wait));
    Some(Claim::new(cause, [wait]).doubting(doubts))
}
