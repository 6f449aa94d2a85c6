//! A fault in words.

use super::accesses;
use super::threads::{place_of, thread};
use crate::faults::Assertion;
use crate::findings::Diagnosis;
use crate::findings::cause::Stop;
use crate::phrases::{Sentences, capitalized, position};
use crate::scene::{Scene, Site, SiteId};
use crate::snapshot::{Fault, FaultKind};

impl Diagnosis<'_, '_, '_> {
    pub(super) fn fault(&self, id: SiteId, fault: &Fault, stop: &Stop) -> Sentences {
        let (scene, site) = (self.graph.scene, &self.graph.scene.sites[id]);
        let (place, who) = (place(scene, site, fault), who(scene, site, fault));
        let headed = |what: &str| Sentences::new(capitalized(format!("{what}{place}, in {who}.")));
        match stop {
            Stop::Timeout => {
                let frame = scene.frame(site.bundles[0]);
                let at = frame.map(|it| format!(" at {}", place_of(scene, &it.pc, &it.callers)));
                Sentences::new(format!("The wait{place} timed out, and stopped the kernel{}.", at.unwrap_or_default()))
                    .evidence(self.describe(&site.bundles, None))
                    .fix("The threads that gave up are victims. Look at who should have ended their wait.")
            }
            Stop::Assertion(Assertion { text, file, line }) => {
                let written = file.as_ref().zip(*line).map(|(file, line)| format!(" at {file}:{line}"));
                let written = text.as_ref().map(|text| format!("The code has `assert({text})`{}.", written.unwrap_or_default()));
                headed(&fault.exception).evidence(written).fix(match text {
                    Some(_) => "Find what made that false. The job's stderr has a line for each thread that failed it.",
                    None => "The assertion's own message is on the job's stderr.",
                })
            }
            Stop::Trap => headed(&fault.exception)
                .evidence(ran_on(scene, site, fault))
                .fix("The code asked for this trap: look at the test that leads to it."),
            Stop::TrapOrBreakpoint => headed("trap or breakpoint")
                .evidence(ran_on(scene, site, fault))
                .fix("No trap instruction is seen there. Under a debugger this is its breakpoint, and no fault."),
            Stop::Exception => match self.accesses.get(&id) {
                Some(access) => Sentences::new(capitalized(format!("{}{place}.", fault.exception)))
                    .evidence(accesses::evidence(scene, access, &who))
                    .evidence(ran_on(scene, site, fault))
                    .fix(accesses::fix(access, fault.kind)),
                None => headed(&fault.exception).evidence(ran_on(scene, site, fault)).fix(match site.anchor {
                    Some(_) if fault.kind == FaultKind::BadInstruction => "Check what that instruction needs of its operands and of the GPU, and for a call, the function pointer.",
                    _ => "Run the job under compute-sanitizer, which reports this with more detail.",
                }),
            },
        }
    }
}

fn place(scene: &Scene<'_>, site: &Site, fault: &Fault) -> String {
    match (&site.anchor, fault.error_pc, site.callers.first()) {
        (Some(anchor), ..) => format!(" at {}", place_of(scene, anchor, &site.callers)),
        (None, Some(pc), Some(call)) => {
            format!(" at {pc}, under the call at {}", position(&scene.locate(call)))
        }
        (None, Some(pc), None) => format!(" at {pc}"),
        (None, None, _) => String::new(),
    }
}

fn who(scene: &Scene<'_>, site: &Site, fault: &Fault) -> String {
    match (&site.bundles[..], fault.sm) {
        ([], Some(sm)) => format!("a warp of SM {sm} that has since exited"),
        ([], None) => "a warp that the snapshot does not list".to_owned(),
        // Which lane raised the exception is not known.
        (bundles, _) if fault.kind.is_of_an_address() && scene.snapshot.threads(bundles) > 1 => {
            format!("some of {}", super::threads::who(scene, bundles))
        }
        (bundles @ [first, ..], _) => match scene.snapshot.threads(bundles) - 1 {
            0 => thread(scene, *first),
            more => format!("{} and {more} more", thread(scene, *first)),
        },
    }
}

fn ran_on(scene: &Scene<'_>, site: &Site, fault: &Fault) -> Option<String> {
    let own = site.bundles.first().and_then(|&bundle| scene.frame(bundle)).map(|frame| &frame.pc);
    match (fault.error_pc, own) {
        (None, own) => Some(format!(
            "No error PC was recorded, so the instruction is not known{}.",
            own.map_or(String::new(), |own| format!(
                ": it ran before {}, where the thread stopped",
                position(&scene.locate(own))
            ))
        )),
        (Some(pc), Some(own)) if own.address() != pc => Some(format!(
            "The place is that of the error PC. The warp ran on to +{}, which is what cuda-gdb shows as `$pc`.",
            own.offset
        )),
        _ => None,
    }
}
