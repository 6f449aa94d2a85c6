//! Waits on memory that no thread outside them can end.

use pcmap_sass::flow::Passed;

use super::Claim;
use super::absences::not_resident;
use super::cause::{Cause, Doubt};
use super::cycles::different_calls;
use super::doubts::{doubts_of_mbarrier, is_confirmed};
use crate::code::SignalKind;
use crate::graph::{Room, WaitGraph, WaitId};
use crate::program::LoadedPc;
use crate::values::Object;

pub fn unanswered_mbarrier(graph: &WaitGraph<'_, '_>, wait: WaitId) -> Claim {
    let node = &graph.waits[wait];
    // Code that never arrives is less likely than an address that was not followed.
    let unresolved = (node.release.has_unresolved || node.release.releasers.is_empty())
        .then_some(Doubt::Unresolved);
    let (cause, doubt) = match (node.word.state(), graph.short_round(wait)) {
        (Some(state), _) if state.pending == 0 => (Cause::BytesPending, None),
        (_, Some(brings)) => (Cause::ShortRound { brings }, unresolved),
        (Some(_), None) => (Cause::NoArrival, unresolved),
        (None, None) => (Cause::NoArrival, None),
    };
    Claim::new(cause, [wait]).doubting(doubts_of_mbarrier(graph, wait)).doubting(doubt)
}

pub fn abandoned_lock(graph: &WaitGraph<'_, '_>, wait: WaitId) -> Claim {
    let release = &graph.waits[wait].release;
    let is_held = graph
        .waiter(wait)
        .is_some_and(|it| it.value.and_then(|word| it.is_met_by(word)) == Some(false));
    let exits =
        if release.absent().next().is_some() { graph.exits_with_lock(wait) } else { Vec::new() };
    let cause =
        if exits.is_empty() { Cause::LockWithoutHolder } else { Cause::LeftWithLock { exits } };
    // The holder may have let go a moment ago, or be another GPU's.
    let doubts = [
        (!is_held).then_some(Doubt::Unconfirmed),
        release.has_unresolved.then_some(Doubt::Unresolved),
        release.absent().next().is_none().then_some(Doubt::OneSnapshot),
    ];
    Claim::new(cause, [wait]).doubting(doubts.into_iter().flatten())
}

pub fn unanswered_poll(graph: &WaitGraph<'_, '_>, wait: WaitId) -> Option<Claim> {
    let (node, waiter) = (&graph.waits[wait], graph.waiter(wait)?);
    let (release, object) = (&node.release, &waiter.awaited.target.object);
    if let Some(claim) = different_calls(graph, wait) {
        return Some(claim);
    }
    let claim = |cause| {
        Claim::new(cause, [wait]).doubting(release.has_unresolved.then_some(Doubt::Unresolved))
    };
    let in_memory = waiter.value.and_then(|word| waiter.is_met_by(word));
    let unconfirmed = (in_memory != Some(false)).then_some(Doubt::Unconfirmed);
    let behind_itself = || {
        let write = write_behind(graph, wait)?.clone();
        // That write may also be one that takes, and not one that gives.
        Some(claim(Cause::BehindItself { write }).doubting([Doubt::OneSnapshot]))
    };
    if !graph.is_global(wait) {
        let unseen = release.releasers.is_empty().then_some(Doubt::OneSnapshot);
        let no_writer = || claim(Cause::NoWriterLeft).doubting(unconfirmed).doubting(unseen);
        return Some(behind_itself().unwrap_or_else(no_writer));
    }
    if in_memory == Some(true) {
        return Some(claim(Cause::CachedLoad).doubting([Doubt::OneSnapshot]));
    }
    let is_unresolved = release.has_unresolved && release.releasers.is_empty();
    if let Some(launch) = is_unresolved.then(|| starved_launch(graph, wait)).flatten() {
        return Some(not_resident(graph, wait, launch).doubting([Doubt::Unresolved]));
    }
    // Each GPU adds its share to such a counter, and a thread does not answer itself.
    let is_for_others = release.releasers.iter().all(|it| {
        it.kind == SignalKind::Atomic { is_system_wide: true }
            || it.kind == SignalKind::StrongStore
                && it.passed.iter().all(|bundle| node.bundles.contains(bundle))
                && graph.scene.snapshot.threads(&node.bundles) == 1
    });
    match object {
        // The driver's barrier counts every block of a launch that is all resident.
        Object::Driver { .. } => None,
        _ if is_unresolved && object.is_named() => {
            Some(claim(Cause::NoWriterLeft).doubting(unconfirmed))
        }
        _ if is_for_others => Some(claim(Cause::WaitingOnPeer).doubting([Doubt::OneSnapshot])),
        _ if graph.residency[graph.launch_of(wait)].is_none() => {
            Some(claim(Cause::NoWriterLeft).doubting([Doubt::Incomplete]))
        }
        // With every block there, the barrier is about to open unless its word says otherwise.
        _ => is_confirmed(graph, wait).then(|| {
            behind_itself().unwrap_or_else(|| claim(Cause::NoWriterLeft).doubting(unconfirmed))
        }),
    }
}

/// A write that several waiting threads would make after their wait, and never before it.
fn write_behind<'g>(graph: &'g WaitGraph<'_, '_>, wait: WaitId) -> Option<&'g LoadedPc> {
    let node = &graph.waits[wait];
    node.release.absent().next().is_none().then_some(())?;
    let anchor = graph.scene.frame(node.bundles[0])?.anchor();
    let is_behind = |place: &&LoadedPc| {
        place.is_in_routine_of(&anchor)
            && graph.values.spend(place.code.section.flow.blocks.len())
            && Passed::between(&place.code.section.flow, place.offset, anchor.offset).is_none()
    };
    let own = node.release.releasers.iter().filter(|it| it.is_own).map(|it| &it.place);
    own.filter(|_| graph.scene.snapshot.threads(&node.bundles) > 1).find(is_behind)
}

/// A launch on the same GPU whose blocks seem to have no room to start.
fn starved_launch(graph: &WaitGraph<'_, '_>, wait: WaitId) -> Option<usize> {
    let (launches, own) = (&graph.scene.snapshot.launches, graph.launch_of(wait));
    let others = (0..launches.len()).filter(|&it| launches[it].device == launches[own].device);
    [own].into_iter().chain(others).find(|&launch| {
        let residency = graph.residency[launch].as_ref().filter(|it| it.may_not_have_started() > 0);
        residency.is_some_and(|it| matches!(it.room, Room::Full(_) | Room::HeldByOthers))
    })
}
