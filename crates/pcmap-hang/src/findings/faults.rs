//! Exceptions that the snapshot records.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use super::Finding;
use super::cause::{Cause, Stop};
use crate::faults::{Assertion, FaultedAccess};
use crate::frames::trap_near;
use crate::report::{Certainty, Wait};
use crate::scene::{Scene, Site, SiteId};
use crate::snapshot::FaultKind;
use crate::values::Values;

/// Faults that get a finding each. A bad pointer can fault at hundreds of instructions at once.
const MOST_FAULTS: usize = 8;

/// The sites with a fault, with the most threads first.
fn sites<'s>(scene: &'s Scene<'_>) -> Vec<(SiteId, &'s Site, usize)> {
    let sites = scene.sites.iter_enumerated();
    let mut faults = Vec::from_iter(sites.filter_map(|(id, it)| Some((id, it, it.fault?))));
    faults.sort_by_cached_key(|(_, site, _)| Reverse(scene.snapshot.threads(&site.bundles)));
    faults
}

pub fn accesses(values: &Values<'_>) -> BTreeMap<SiteId, FaultedAccess> {
    let access = |(number, (id, site, _))| {
        values
            .spend(1)
            .then(|| Some((id, FaultedAccess::at(values, site, number < MOST_FAULTS)?)))?
    };
    sites(values.scene).into_iter().enumerate().filter_map(access).collect()
}

pub fn of(values: &Values<'_>) -> Vec<Finding> {
    let faults = sites(values.scene);
    let finding = |(number, &(id, site, fault)): (usize, &(SiteId, &Site, usize))| {
        let stop = stop(values, site, values.scene.snapshot.faults[fault].kind);
        let unlisted = if number == MOST_FAULTS { faults.len() - number } else { 0 };
        let may_be_breakpoint = matches!(stop, Stop::TrapOrBreakpoint);
        let certainty = if may_be_breakpoint { Certainty::Possible } else { Certainty::Proved };
        Finding::of(
            Cause::Fault { site: id, fault, stop, unlisted },
            certainty,
            Vec::new(),
            vec![id],
        )
    };
    (1..=MOST_FAULTS).zip(&faults).map(finding).collect()
}

fn stop(values: &Values<'_>, site: &Site, kind: FaultKind) -> Stop {
    let is_at_trap = site
        .anchor
        .as_ref()
        .is_some_and(|anchor| trap_near(anchor).is_some_and(|trap| trap.offset == anchor.offset));
    match kind {
        _ if site.wait != Wait::Fault => Stop::Timeout,
        FaultKind::Assertion => {
            let call = site.launch.zip(site.anchor.as_ref());
            let passed = call.map(|(launch, call)| Assertion::of_call(values, launch, call));
            Stop::Assertion(passed.unwrap_or_default())
        }
        _ if is_at_trap => Stop::Trap,
        FaultKind::Stop => Stop::TrapOrBreakpoint,
        _ => Stop::Exception,
    }
}
