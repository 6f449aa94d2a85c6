//! Each cause in sentences: what it is, the evidence and the fix.

mod threads;

use pcmap_core::internal::names::plain_name;

use self::threads::{describe, place, rest_of_cluster, thread, who};
use super::cause::{
    AbsentBlocks, Allotment, BarrierDoubt, Cause, OtherLaunch, Residency, Shortage,
};
use super::{Diagnosis, Finding};
use crate::phrases::{FlagNames, Sentences, agree, capitalized, plural, position, triple};
use crate::report;
use crate::scene::{Scene, Site};
use crate::snapshot::{BundleId, Fault, FaultKind};

/// Other launches that a finding names.
const MOST_LAUNCHES: usize = 4;

impl Diagnosis<'_> {
    /// With no labels and no sites yet. The evidence starts with a line for each site of suspects.
    pub fn word(&self, finding: &Finding, flags: &FlagNames) -> report::Finding {
        let mut sentences = self.sentences(finding, flags);
        sentences.evidence.splice(..0, describe(self.scene, &finding.suspects));
        sentences.into_finding(finding.cause.kind(), finding.certainty)
    }

    fn sentences(&self, Finding { cause, suspects, .. }: &Finding, flags: &FlagNames) -> Sentences {
        let (scene, since) = (self.scene, flags.since);
        let rest = || rest_of_cluster(scene, &self.stall, suspects);
        let cluster = || scene.launch_of(suspects[0]).cluster_dim.map_or("block", |_| "cluster");
        let second_look = || {
            format!(
                "One snapshot can't tell slow from stuck. Take a second, and compare them with `{since}`."
            )
        };
        match cause {
            &Cause::Fault { site, fault: index, is_at_trap, unlisted } => {
                let more = format!("The sites show {}.", plural(unlisted, "more fault"));
                fault(scene, &scene.sites[site], &scene.snapshot.faults[index], is_at_trap)
                    .evidence((unlisted > 0).then_some(more))
            }
            Cause::SelfLoop { has_exit } => {
                let reason = match has_exit {
                    true => "tests a value that nothing in the loop changes",
                    false => "has no way out",
                };
                Sentences::new(format!("The loop at {} {reason}.", place(scene, suspects[0])))
                    .fix("If it waits for a flag, the optimizer has moved the load out of the loop, which `-G` would hide: read the flag through `cuda::atomic_ref` or a `volatile` pointer.")
            }
            Cause::RegisterBudget { terms, total, threads, at_launch, pool } => {
                let terms = Vec::from_iter(terms.iter().map(register_term)).join(" + ");
                Sentences::new(format!("Warps wait in `setmaxnreg` for {total} registers in all, and their block was given {pool}."))
                    .evidence([format!("{terms} = {total}."), format!("The launch gave {threads} x {at_launch} = {pool}.")])
                    .fix("Ask for fewer in `setmaxnreg.inc`, or have the other warps give back more before they wait.")
            }
            Cause::RegisterWait => {
                Sentences::new(format!("Warps wait in `setmaxnreg`, and no warp of their {} is still running.", cluster()))
                    .evidence(rest())
                    .fix("Add `info cuda kernels` to the cuda-gdb session: the sum needs the block's size.")
            }
            Cause::LockInWarp { holders, is_holder_held } => {
                let text = match is_holder_held {
                    true => "Lanes spin on a lock while a lane of their own warp is past it, and waits for them.",
                    false => "Lanes spin on a lock while a lane of their own warp is past it. That ends only if the warp switches to the holder.",
                };
                let (who, place) = (who(scene, holders), place(scene, holders[0]));
                Sentences::new(text)
                    .evidence([format!("Past the lock, with no unlock on the way: {who}, at {place}.")])
                    .fix("Do the guarded work and the unlock inside the retry loop, with no sync in between, or let one lane take the lock for its warp.")
            }
            Cause::LockHolderWaits { holders } => {
                Sentences::new("Threads spin on a lock whose holder is itself waiting.")
                    .evidence(describe(scene, holders).iter().map(|line| format!("Past the lock: {line}")))
                    .fix("Unlock before any barrier or other wait, and take several locks in one order.")
            }
            Cause::LockWithoutHolder => {
                Sentences::new("Threads spin on a lock, and no thread of the grid is seen to hold it.")
                    .fix("Look for a path that leaves without unlocking, and check that the lock starts out free.")
            }
            Cause::BarrierCount { id, count, shortage, doubts } => {
                let reason = match *shortage {
                    Shortage::BlockSize(size) => format!("a block has only {size}"),
                    Shortage::Exits { block, live } => {
                        format!("only {live} of block {} have not exited", triple(block))
                    }
                };
                Sentences::new(format!("Barrier {id} expects {count} threads, and {reason}."))
                    .evidence(doubts.iter().map(|&doubt| barrier_doubt(doubt, flags)))
                    .fix("Make the barrier's count the number of threads that reach it, in whole warps.")
            }
            Cause::DivergentBarrier { block, doubts } => {
                Sentences::new(format!("All the threads of block {} wait at barriers or warp syncs that can't release each other.", triple(*block)))
                    .evidence(doubts.iter().map(|&doubt| barrier_doubt(doubt, flags)))
                    .fix("Have all the threads that a barrier or warp sync names reach the same one: move it out of the branch that parts them.")
            }
            Cause::MbarrierWait => {
                Sentences::new(format!("Warps wait on an mbarrier, and no warp of their {} is still running.", cluster()))
                    .evidence(rest())
                    .evidence(["A copy that is still in flight could yet complete the phase."])
                    .fix("Check that the arrivals match the count in `mbarrier.init`, that `expect_tx` matches the bytes copied, and that the parity flips once in each round.")
            }
            Cause::SharedPoll => {
                Sentences::new(format!("Threads poll shared memory, and no warp of their {} is still running to write it.", cluster()))
                    .evidence(rest())
                    .fix("Find the thread that should have written it: it has exited, or waits behind these.")
            }
            Cause::TensorMemory => {
                Sentences::new("Warps wait to allocate tensor memory, and nothing is running that could free it.")
                    .fix("An SM has 512 columns for all its blocks. Allocate fewer, and free them with `tcgen05.dealloc` on every path.")
            }
            Cause::NoEarlierGrid => {
                Sentences::new("Threads wait in `griddepcontrol.wait`, and no earlier grid is running on this GPU.")
                    .fix("The wait ends when the grid before has finished and its stores are flushed. Look at what that stream waits for on the host.")
            }
            Cause::GridNotResident { absent, finished, past_the_poll } => {
                grid_not_resident(scene, absent, *finished, past_the_poll)
            }
            Cause::BlocksFinished(absent) => blocks_absent(absent)
                .evidence([seem_finished(absent)])
                .fix("Look for a path on which a block ends without doing what the others wait for."),
            Cause::WaitingOnPeer { residency, others } => waiting_on_peer(scene, residency, others),
            Cause::NoVerdict { unknown } => Sentences::new(match scene.snapshot.threads(unknown) {
                0 => "The snapshot is not complete enough to name a cause.".to_owned(),
                threads => format!("No cause can be named without knowing what {} wait for.", plural(threads, "thread")),
            }),
            Cause::Idle => Sentences::new("No kernel is running on the GPU.")
                .fix("If the job hangs, it does so on the host: look at its threads with gdb or py-spy."),
            Cause::PassingWaits { spinning } => {
                Sentences::new("The threads wait for things that are about to come.")
                    .evidence(describe(scene, spinning))
                    .fix(second_look())
            }
            Cause::OneLoop { working, spinning } => {
                Sentences::new(format!("Every thread that can move is in one loop, at {}, which waits for nothing.", place(scene, working[0])))
                    .evidence([describe(scene, working), describe(scene, spinning)].concat())
                    .fix(format!("If the job hangs, check that loop's exit test. {}", second_look()))
            }
            Cause::Running { sites, working, spinning } => {
                let threads = plural(scene.snapshot.threads(working), "thread");
                Sentences::new(format!("{threads} can move, at {}.", plural(*sites as u64, "site")))
                    .evidence(describe(scene, spinning))
                    .fix(second_look())
            }
        }
    }
}

fn fault(scene: &Scene<'_>, site: &Site, fault: &Fault, is_at_trap: bool) -> Sentences {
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

fn register_term((&(allotment, registers), threads): (&(Allotment, u32), &u64)) -> String {
    let what = match allotment {
        Allotment::Asked => "asked for",
        Allotment::Inferred => "that seem to have been granted",
        Allotment::Held => "held",
        Allotment::HeldAtExit => "held by warps that have exited",
    };
    format!("{threads} x {registers} {what}")
}

fn barrier_doubt(doubt: BarrierDoubt, FlagNames { since, .. }: &FlagNames) -> String {
    match doubt {
        BarrierDoubt::UnseenArrivals => {
            "The kernel also uses `bar.arrive`, whose arrivals a snapshot does not show.".into()
        }
        BarrierDoubt::ExitedWarps => {
            "Warps that have exited are not counted as having arrived.".into()
        }
        BarrierDoubt::MayHavePassed => format!(
            "Some may have just passed their barrier, or be predicated to skip it. A second snapshot and `{since}` would tell."
        ),
    }
}

fn blocks_absent(absent: &AbsentBlocks) -> Sentences {
    let (blocks, are) = (plural(absent.count, "block"), agree(absent.count, "is", "are"));
    Sentences::new(format!(
        "Every resident block waits on global memory, and {blocks} {are} not running. If those are the ones awaited, the wait never ends."
    ))
}

fn seem_finished(absent: &AbsentBlocks) -> String {
    let reason = match absent.idle_sms {
        _ if absent.has_last_started => "the grid's last block has started".to_owned(),
        idle => format!("{} {} idle", plural(idle, "SM"), agree(idle, "is", "are")),
    };
    let (blocks, total) = (plural(absent.count, "block"), absent.total);
    format!("{blocks} of {total} seem to have finished, since {reason}.")
}

fn grid_not_resident(
    scene: &Scene<'_>,
    absent: &AbsentBlocks,
    finished: u64,
    past_the_poll: &[BundleId],
) -> Sentences {
    let (resident, total) = (absent.total - absent.count, absent.total);
    let mut sentences = blocks_absent(absent)
        .evidence([format!(
            "{resident} of {total} blocks are resident, and no block can start before another ends."
        )])
        .fix(format!("Launch cooperatively, or with at most {}.", plural(resident, "block")));
    if absent.idle_sms > 0 {
        let sms = plural(absent.idle_sms, "idle SM");
        sentences
            .evidence
            .push(format!("But there is room on {sms}, so the others may have finished."));
    }
    if finished > 0 {
        sentences = sentences
            .evidence([format!("But blocks start in order, so the {} before the first resident one must have finished, and this is hardly a barrier for the whole grid.", plural(finished, "block"))])
            .fix("If blocks wait for earlier ones, look for a path on which one ends without doing what the others wait for.");
    }
    if let Some(&first) = past_the_poll.first() {
        let (who, place) = (who(scene, past_the_poll), place(scene, first));
        sentences = sentences
            .evidence([format!("Past the poll, and waiting for lanes of the same warp that still poll: {who}, at {place}.")])
            .fix("If the pollers wait for those lanes, as in a ticket lock, do the guarded work inside the loop, or let one lane wait for its warp. If they wait for other blocks, launch cooperatively.");
    }
    sentences
}

fn waiting_on_peer(
    scene: &Scene<'_>,
    residency: &Residency,
    others: &[(usize, OtherLaunch)],
) -> Sentences {
    let (lead, finished) = match residency {
        Residency::Whole => ("The whole grid is resident and none of it runs. It polls", None),
        Residency::Unknown => ("No thread that the snapshot shows is running. They poll", None),
        Residency::Remainder(absent) => {
            ("No block that is left is running. They poll", Some(seem_finished(absent)))
        }
    };
    let other = |&(launch, state): &(usize, OtherLaunch)| {
        let kernel = scene.kernel_name(launch).map(|name| format!("`{}`", plain_name(name)));
        let state = match state {
            OtherLaunch::NotStarted => {
                "has been launched on this GPU and has no block running: it may have no room to start"
            }
            OtherLaunch::Running => "is still running on this GPU, and may yet write it",
            OtherLaunch::Waiting => "is waiting on this GPU too",
        };
        format!("{} {state}.", kernel.as_deref().unwrap_or("The kernel"))
    };
    Sentences::new(format!("{lead} memory that the host, another kernel or another GPU must write."))
        .evidence(others.iter().take(MOST_LAUNCHES).map(other))
        .evidence(finished)
        .fix("Find out what the writer is doing. In a job with several ranks, give `pcmap hang` all their dumps: the one that differs is the place to look.")
}
