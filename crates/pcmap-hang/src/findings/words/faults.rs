//! A fault in words.

use super::threads::thread;
use crate::phrases::{Sentences, capitalized, position};
use crate::scene::{Scene, Site};
use crate::snapshot::{Fault, FaultKind};

pub fn fault(scene: &Scene<'_>, site: &Site, fault: &Fault, is_at_trap: bool) -> Sentences {
    let place = match (scene.location(site), fault.error_pc, site.callers.first()) {
        (Some(location), ..) => format!(" at {}", position(location)),
        (None, Some(pc), Some(call)) => {
            format!(" at {pc}, under the call at {}", position(&scene.locate(call)))
        }
        (None, Some(pc), None) => format!(" at {pc}"),
        (None, None, _) => String::new(),
    };
    let who = match (&site.bundles[..], fault.sm) {
        ([], Some(sm)) => format!("a warp of SM {sm} that has since exited"),
        ([], None) => "a warp that the snapshot does not list".to_owned(),
        (bundles @ [first, ..], _) => match scene.snapshot.threads(bundles) - 1 {
            0 => thread(scene, *first),
            more => format!("{} and {more} more", thread(scene, *first)),
        },
    };
    let own = site.bundles.first().and_then(|&bundle| scene.frame(bundle)).map(|frame| &frame.pc);
    let ran_on = match (fault.error_pc, own) {
        (None, own) => Some(format!(
            "No error PC was recorded, so the instruction is not known{}.",
            own.map_or(String::new(), |own| format!(
                ": it ran before {}, where the thread stopped",
                position(&scene.locate(own))
            ))
        )),
        (Some(pc), Some(own)) if own.address() != pc => Some(format!(
            "That is the error PC. The thread ran on to +{}, which is what cuda-gdb shows as `$pc`.",
            own.offset
        )),
        _ => None,
    };
    let fix = match fault.kind {
        _ if is_at_trap => {
            "The code asked for this trap. If it is a wait's timeout, the thread is a victim: look at what it waited for."
        }
        FaultKind::Stop => {
            "No trap instruction is seen there. Under a debugger this is its breakpoint, and no fault."
        }
        FaultKind::Assertion => "The assertion's own message is on the job's stderr.",
        FaultKind::BadAddress => {
            "Check the index and the pointer on that line. compute-sanitizer names the address and the nearest allocation."
        }
        FaultKind::Other => {
            "Run the job under compute-sanitizer, which reports this with more detail."
        }
    };
    let what = match fault.kind {
        FaultKind::Stop if !is_at_trap => "trap or breakpoint",
        _ => &fault.exception,
    };
    Sentences::new(capitalized(format!("{what}{place}, in {who}."))).evidence(ran_on).fix(fix)
}
