//! Exceptions that the snapshot records.

use super::Inquiry;
use super::words::{capitalized, count, position};
use crate::report::{Certainty, Finding, Kind};
use crate::scene::trap_near;

/// Faults that get a finding each. A bad pointer can fault at hundreds of instructions at once.
const MOST_FAULTS: usize = 8;

impl Inquiry<'_> {
    pub(super) fn faults(&mut self) {
        let scene = self.scene;
        let mut sites: Vec<usize> =
            (0..scene.sites.len()).filter(|&site| scene.sites[site].fault.is_some()).collect();
        sites.sort_by_cached_key(|&site| {
            std::cmp::Reverse(self.threads(&scene.sites[site].bundles))
        });
        for bundle in sites.iter().flat_map(|&site| &scene.sites[site].bundles) {
            self.is_suspect[*bundle] = true;
        }
        let mut findings: Vec<Finding> =
            sites.iter().take(MOST_FAULTS).filter_map(|&site| self.fault(site)).collect();
        if let (Some(last), Some(more @ 1..)) =
            (findings.last_mut(), sites.len().checked_sub(MOST_FAULTS))
        {
            last.evidence.push(format!("The sites show {}.", count(more as u64, "more fault")));
        }
        self.findings.append(&mut findings);
    }

    fn fault(&self, index: usize) -> Option<Finding> {
        let (scene, site) = (self.scene, &self.scene.sites[index]);
        let fault = &scene.snapshot.faults[site.fault?];
        let place = match (scene.location(site), fault.error_pc) {
            (Some(location), _) => format!(" at {}", position(location)),
            (None, Some(pc)) => match site.callers.first() {
                Some(call) => {
                    format!(" at {pc}, under the call at {}", position(&scene.locate(call)))
                }
                None => format!(" at {pc}"),
            },
            (None, None) => String::new(),
        };
        let who = match (&site.bundles[..], fault.sm) {
            ([], Some(sm)) => format!("a warp of SM {sm} that has since exited"),
            ([], None) => "a warp that the snapshot does not list".to_owned(),
            (bundles @ [first, ..], _) => match self.threads(bundles) - 1 {
                0 => self.thread(*first),
                more => format!("{} and {more} more", self.thread(*first)),
            },
        };
        let is_trap = site.anchor.as_ref().is_some_and(|anchor| {
            trap_near(anchor).is_some_and(|trap| trap.offset == anchor.offset)
        });
        let (what, certainty) = match fault.is_stop && !is_trap {
            true => ("trap or breakpoint", Certainty::Possible),
            false => (&*fault.exception, Certainty::Proved),
        };
        let text = capitalized(format!("{what}{place}, in {who}."));
        let mut finding = Finding::new(Kind::Fault, certainty, text);
        finding.sites.push(index);
        let own =
            site.bundles.first().and_then(|&bundle| scene.doing(bundle)).map(|doing| &doing.place);
        match (fault.error_pc, own) {
            (None, own) => finding.evidence.push(format!(
                "No error PC was recorded, so the instruction is not known{}.",
                own.map_or(String::new(), |own| format!(": it ran before {}, where the thread stopped", position(&scene.locate(own))))
            )),
            (Some(pc), Some(own)) if own.address() != pc => finding.evidence.push(format!(
                "That is the error PC. The thread ran on to +{}, which is what cuda-gdb shows as `$pc`.",
                own.offset
            )),
            _ => {}
        }
        Some(finding.with_fix(if is_trap {
            "The code asked for this trap. If it is a wait's timeout, the thread is a victim: look at what it waited for."
        } else if fault.is_stop {
            "No trap instruction is seen there. Under a debugger this is its breakpoint, and no fault."
        } else if fault.exception.contains("assert") {
            "The assertion's own message is on the job's stderr."
        } else if fault.exception.contains("address") {
            "Check the index and the pointer on that line. compute-sanitizer names the address and the nearest allocation."
        } else {
            "Run the job under compute-sanitizer, which reports this with more detail."
        }))
    }
}
