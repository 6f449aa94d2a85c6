//! Exceptions that the snapshot records.

use std::cmp::Reverse;

use super::Finding;
use super::cause::Cause;
use crate::frames::trap_near;
use crate::report::Certainty;
use crate::scene::{Scene, Site, SiteId};
use crate::snapshot::FaultKind;

/// Faults that get a finding each. A bad pointer can fault at hundreds of instructions at once.
const MOST_FAULTS: usize = 8;

pub fn of(scene: &Scene<'_>) -> Vec<Finding> {
    let sites = scene.sites.iter_enumerated();
    let mut faults = Vec::from_iter(sites.filter_map(|(id, it)| Some((id, it, it.fault?))));
    faults.sort_by_cached_key(|(_, site, _)| Reverse(scene.snapshot.threads(&site.bundles)));
    let finding = |(number, &(id, site, fault)): (usize, &(SiteId, &Site, usize))| {
        let is_at_trap = site.anchor.as_ref().is_some_and(|anchor| {
            trap_near(anchor).is_some_and(|trap| trap.offset == anchor.offset)
        });
        let may_be_breakpoint = scene.snapshot.faults[fault].kind == FaultKind::Stop && !is_at_trap;
        let unlisted = if number == MOST_FAULTS { faults.len() - number } else { 0 };
        let certainty = if may_be_breakpoint { Certainty::Possible } else { Certainty::Proved };
        Finding::of(
            Cause::Fault { site: id, fault, is_at_trap, unlisted },
            certainty,
            Vec::new(),
            vec![id],
        )
    };
    (1..=MOST_FAULTS).zip(&faults).map(finding).collect()
}
