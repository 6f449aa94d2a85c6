//! Exceptions that the snapshot records.

use std::cmp::Reverse;

use super::cause::Cause;
use super::{Diagnoser, Finding};
use crate::frames::trap_near;
use crate::report::Certainty;
use crate::snapshot::FaultKind;

/// Faults that get a finding each. A bad pointer can fault at hundreds of instructions at once.
const MOST_FAULTS: usize = 8;

impl Diagnoser<'_> {
    pub(super) fn faults(&mut self) {
        let scene = self.scene;
        let sites = scene.sites.iter_enumerated();
        let mut faults = Vec::from_iter(sites.filter_map(|(id, it)| Some((id, it, it.fault?))));
        faults.sort_by_cached_key(|(_, site, _)| Reverse(scene.snapshot.threads(&site.bundles)));
        for &bundle in faults.iter().flat_map(|(_, site, _)| &site.bundles) {
            self.is_suspect[bundle] = true;
        }
        for (number, &(id, site, fault)) in (1..=MOST_FAULTS).zip(&faults) {
            let is_at_trap = site.anchor.as_ref().is_some_and(|anchor| {
                trap_near(anchor).is_some_and(|trap| trap.offset == anchor.offset)
            });
            let may_be_breakpoint =
                scene.snapshot.faults[fault].kind == FaultKind::Stop && !is_at_trap;
            let unlisted = if number == MOST_FAULTS { faults.len() - number } else { 0 };
            self.findings.push(Finding {
                cause: Cause::Fault { site: id, fault, is_at_trap, unlisted },
                certainty: if may_be_breakpoint { Certainty::Possible } else { Certainty::Proved },
                suspects: Vec::new(),
                sites: vec![id],
            });
        }
    }
}
