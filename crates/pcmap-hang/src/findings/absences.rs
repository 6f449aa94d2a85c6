//! Waits for threads that the snapshot does not hold: they have ended, or have not started.

use std::collections::BTreeSet;

use super::Claim;
use super::cause::{Cause, Doubt};
use super::doubts::{doubts_of_mbarrier, is_confirmed};
use crate::code::SignalKind;
use crate::graph::{Absent, Fate, Releaser, Room, WaitGraph, WaitId};
use crate::report::{Comparison, Kind, Needs, Wait};
use crate::snapshot::WARP_SIZE;

/// Blocks at a barrier that can't all have missed its opening while another ran on to its exit.
const MANY_BLOCKS: usize = 4;

pub fn of_word(graph: &WaitGraph<'_, '_>, wait: WaitId) -> Vec<Claim> {
    let release = &graph.waits[wait].release;
    let launch_with = |fate| release.absent().find(|it| it.fate == fate).map(|it| it.launch);
    let is_exact = release.releasers.iter().any(|it| it.is_exact && !it.absent.is_empty());
    // An index that is not known is more likely to be that of a thread which is seen to be stuck.
    if !is_exact
        && graph.awaited_waits(wait).next().is_some()
        && graph.is_global(wait)
        && launch_with(Fate::NotStarted).is_none()
    {
        return Vec::new();
    }
    let not_resident =
        launch_with(Fate::NotStarted).map(|launch| not_resident(graph, wait, launch));
    let undecided = launch_with(Fate::Undecided).map(|launch| {
        Claim::new(Cause::BlocksAbsent { launch }, [wait]).doubting([Doubt::OneSnapshot])
    });
    let exited = match graph.waits[wait].kind {
        Wait::Mbarrier => left_an_mbarrier(graph, wait),
        _ => left_a_poll(graph, wait, not_resident.is_none() && undecided.is_none()),
    };
    let claims = [exited, not_resident, undecided].into_iter().flatten();
    claims
        .map(|claim| {
            claim.doubting(
                (!is_exact && release.absent().next().is_some()).then_some(Doubt::SameArray),
            )
        })
        .collect()
}

pub fn not_resident(graph: &WaitGraph<'_, '_>, wait: WaitId, launch: usize) -> Claim {
    let mut ended = graph.waits[wait].release.absent().filter(|it| it.fate == Fate::Ended);
    let has_ended = ended.any(|it| it.launch == launch && it.is_whole_block);
    // A launch may also be pending because its stream has other work first.
    let is_queued = graph.residency[launch]
        .as_ref()
        .is_some_and(|it| it.resident.is_empty() && !matches!(it.room, Room::Full(_)));
    let doubts = [has_ended.then_some(Doubt::SomeEnded), is_queued.then_some(Doubt::OneSnapshot)];
    Claim::new(Cause::GridNotResident { launch }, [wait]).doubting(doubts.into_iter().flatten())
}

/// Blocks that wait for each other while others have no room to start are taken to wait for those:
/// which block is to serve which is seldom plain from the addresses.
pub fn prefer_residency(graph: &WaitGraph<'_, '_>, claims: &mut Vec<Claim>) {
    let (mut starved, mut sites) = (BTreeSet::new(), BTreeSet::new());
    for claim in claims.iter() {
        if let Cause::GridNotResident { launch } = claim.cause {
            starved.insert(launch);
            sites.insert(graph.waits[claim.waits[0]].site);
        }
    }
    let is_starved =
        |&wait: &WaitId| graph.is_global(wait) && starved.contains(&graph.launch_of(wait));
    claims.retain(|claim| match claim.cause.kind() {
        Kind::WaitCycle => !claim.waits.iter().any(is_starved),
        Kind::WaitingOnPeer => !sites.contains(&graph.waits[claim.waits[0]].site),
        _ => true,
    });
}

/// The threads that have ended, and whether they can have done so short of their part.
struct Departure {
    claim: Claim,
    may_fall_short: bool,
    is_certain: bool,
}

fn departure(graph: &WaitGraph<'_, '_>, wait: WaitId, absent: Vec<Absent>) -> Option<Departure> {
    let releasers = &graph.waits[wait].release.releasers;
    let skip = graph.skip(releasers, absent.iter());
    // They may have left a loop a round early.
    let is_repeated = |Releaser { place, absent, .. }: &Releaser| {
        let mut calls = graph.scene.calls.callers(place).into_iter().chain([place.clone()]);
        !absent.is_empty()
            && calls.any(|it| it.code.section.flow.loops_at(it.offset).next().is_some())
    };
    let skips = !skip.exits.is_empty();
    let may_fall_short = skips
        || releasers.iter().any(is_repeated)
        || releasers.iter().filter(|it| !it.absent.is_empty()).count() > 1;
    let exits = if skips { skip.exits } else { graph.exits_of(absent.first()?) };
    let claim = Claim::new(Cause::Exited { absent, exits, skips }, [wait]);
    Some(Departure { claim, may_fall_short, is_certain: skip.is_certain })
}

fn ended(graph: &WaitGraph<'_, '_>, wait: WaitId) -> Vec<Absent> {
    let mut ended = Vec::from_iter(
        graph.waits[wait].release.absent().filter(|it| it.fate == Fate::Ended).cloned(),
    );
    ended.sort_by_key(|it| (!it.is_whole_block, it.launch, it.blocks.start, it.warp));
    ended.dedup();
    ended
}

fn left_a_poll(graph: &WaitGraph<'_, '_>, wait: WaitId, is_last_resort: bool) -> Option<Claim> {
    let Departure { claim, may_fall_short, is_certain } =
        departure(graph, wait, ended(graph, wait))?;
    let (node, waiter) = (&graph.waits[wait], graph.waiter(wait)?);
    // A counter that is past its goal has had too many arrivals, and lacks none.
    let is_overshot = |(needs, seen): (Needs, u64)| {
        needs.test == Comparison::Eq && (1..seen).contains(&needs.value.0) && seen < 1 << 31
    };
    if !is_certain && waiter.needs().zip(waiter.seen()).is_some_and(is_overshot) {
        return None;
    }
    let is_barrier = node.release.releasers.iter().any(|it| it.is_own || !it.passed.is_empty());
    let blocks =
        BTreeSet::from_iter(node.bundles.iter().map(|&it| graph.scene.snapshot.bundles[it].block));
    let is_short = |word| waiter.is_met_by(word) == Some(false);
    let is_sure = is_certain
        || waiter.value.is_some_and(is_short)
        || is_barrier && blocks.len() >= MANY_BLOCKS && is_confirmed(graph, wait);
    let unresolved =
        node.release.has_unresolved && !is_certain && graph.awaited_waits(wait).next().is_none();
    let is_system_wide = |it: &Releaser| it.kind == SignalKind::Atomic { is_system_wide: true };
    let is_shared_with_others =
        graph.is_global(wait) && node.release.releasers.iter().all(is_system_wide);
    // A process may be confined to some SMs. Then the others are idle, and blocks can't start.
    let may_be_confined = match &claim.cause {
        Cause::Exited { absent, skips, .. } => absent.iter().all(|it| {
            let residency = graph.residency[it.launch].as_ref();
            !(*skips && is_certain)
                && residency
                    .is_some_and(|own| own.fills_its_sms && own.trailing.contains(&it.blocks.start))
        }),
        _ => false,
    };
    let claim = claim
        .doubting(is_shared_with_others.then_some(Doubt::SystemWide))
        .doubting(may_be_confined.then_some(Doubt::FewerSms))
        .doubting((!is_sure).then_some(Doubt::Unconfirmed))
        .doubting(unresolved.then_some(Doubt::Unresolved));
    match () {
        () if may_fall_short && (is_last_resort || is_certain) => Some(claim),
        () if is_last_resort
            && graph.is_global(wait)
            && graph.awaited_waits(wait).next().is_none() =>
        {
            Some(claim.doubting([Doubt::NoWayOut]))
        }
        () => None,
    }
}

fn left_an_mbarrier(graph: &WaitGraph<'_, '_>, wait: WaitId) -> Option<Claim> {
    let state = graph.waits[wait].word.state();
    let mut absent = ended(graph, wait);
    match state {
        // A block announces its own bytes and copies them in one go.
        Some(state) if state.pending == 0 => absent.retain(|it| it.is_whole_block),
        Some(state) if graph.short_round(wait).is_some() => {
            // The count may be right, and an exit that the code always takes be wrong.
            let (gone, live) = graph.exited_and_live_warps(wait);
            let warps = gone.len() as u32;
            let is_theirs = state.pending == warps * WARP_SIZE
                || (state.pending, state.expected) == (warps, warps + live);
            let cause =
                Cause::Exited { exits: graph.exits_of(gone.first()?), absent: gone, skips: true };
            return is_theirs.then(|| Claim::new(cause, [wait]));
        }
        _ => {}
    }
    let Departure { claim, may_fall_short, .. } = departure(graph, wait, absent)?;
    may_fall_short.then(|| claim.doubting(doubts_of_mbarrier(graph, wait)))
}
