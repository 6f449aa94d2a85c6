//! Each cause in sentences: what it is, the evidence and the fix.

mod absences;
mod accesses;
mod faults;
mod threads;
mod waits;

use std::collections::BTreeSet;

use self::threads::{place, place_of, who};
use super::cause::{Allotment, Cause, Doubt, Number, Operand, Reading, Shortage};
use super::{Diagnosis, Finding};
use crate::code::SignalKind;
use crate::graph::WaitId;
use crate::phrases::{FlagNames, Sentences, capitalized, listed, plural, triple};
use crate::report::{self, Wait};

impl Diagnosis<'_, '_, '_> {
    /// With no labels and no sites yet. The evidence starts with a line for each site of suspects.
    pub fn word(&self, finding: &Finding, flags: &FlagNames) -> report::Finding {
        let mut sentences = self.sentences(finding, flags);
        sentences.evidence.splice(..0, self.describe(&finding.suspects, Some(finding)));
        // A comparison with an earlier snapshot settles that doubt, and rewrites the fix.
        let is_in_fix =
            |&&it: &&Doubt| it == Doubt::InFlight && matches!(finding.cause, Cause::BytesPending);
        let doubts = finding.doubts.iter().filter(|it| !is_in_fix(it));
        sentences.evidence.extend(doubts.filter_map(|&it| doubt(it, flags)));
        sentences.into_finding(finding.cause.kind(), finding.certainty)
    }

    fn sentences(&self, finding: &Finding, flags: &FlagNames) -> Sentences {
        let Finding { cause, suspects, waits, .. } = finding;
        let (graph, scene, since) = (self.graph, self.graph.scene, flags.since);
        let second_look = || {
            format!(
                "One snapshot can't tell slow from stuck. Take a second, and compare them with `{since}`."
            )
        };
        match cause {
            &Cause::Fault { site, fault, ref stop, unlisted } => {
                let more = format!("The sites show {}.", plural(unlisted, "more fault"));
                self.fault(site, &scene.snapshot.faults[fault], stop)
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
            Cause::StuckLanes { readings, test } => {
                let lanes = scene.snapshot.threads(suspects);
                let subject = if lanes == 1 { "One lane goes".into() } else { format!("{lanes} lanes go") };
                let values = listed(readings.iter().map(reading), "and");
                let values = (!readings.is_empty()).then(|| format!(" For {} it rests on {values}.", threads::thread(scene, suspects[0])));
                let test = test.as_ref().map(|it| format!("The loop's exit test is at {}.", place_of(scene, it, &[])));
                let fix = match finding.doubts.is_empty() {
                    true => "A NaN never passes that test. Bound the loop's rounds, or leave it when the value is not finite.".into(),
                    false => format!("Check whether those values can ever pass the test. {}", second_look()),
                };
                Sentences::new(format!("{subject} round the loop at {}, and the rest of the grid waits or has ended.", place(scene, suspects[0])))
                    .evidence(test.map(|test| test + &values.unwrap_or_default()))
                    .fix(fix)
            }
            Cause::RegisterBudget { terms, total, threads, at_launch, pool } => {
                let terms = Vec::from_iter(terms.iter().map(register_term)).join(" + ");
                Sentences::new(format!("Warps wait in `setmaxnreg` for {total} registers in all, and their block was given {pool}."))
                    .evidence([format!("{terms} = {total}."), format!("The launch gave {threads} x {at_launch} = {pool}.")])
                    .fix("Ask for fewer in `setmaxnreg.inc`, or have the other warps give back more before they wait.")
            }
            Cause::RegisterWait => {
                let sentences = Sentences::new("Warps wait in `setmaxnreg`, and no warp of their block can still give registers back.");
                match scene.launch_of(suspects[0]).block_dim {
                    Some(_) => sentences
                        .evidence(["By the counts in the code the request fits, so it may be about to be granted."])
                        .fix("Check that every warp of a warpgroup runs its `setmaxnreg`, and that the block was launched with the registers that the counts assume."),
                    None => sentences.fix("Add `info cuda kernels` to the cuda-gdb session: the sum needs the block's size."),
                }
            }
            Cause::BarrierCount { id, count, shortage } => {
                let reason = match *shortage {
                    Shortage::BlockSize(size) => format!("a block has only {size}"),
                    Shortage::Reach(threads) => format!("only {threads} can come to it"),
                };
                Sentences::new(format!("Barrier {id} expects {count} threads, and {reason}."))
                    .fix("Make the barrier's count the number of threads that reach it, in whole warps.")
            }
            &Cause::WaitCycle { waits: count } => {
                let has = |kind| waits.iter().any(|&it| graph.waits[it].kind == kind);
                let example = &waits[..count.min(waits.len())];
                let fix = example.iter().find_map(|&it| self.miscount(it, graph.short_round(it)?));
                let fix = fix.unwrap_or_else(|| match () {
                    () if has(Wait::Lock) => "Unlock before any barrier or other wait, and take several locks in one order.".into(),
                    () if has(Wait::Mbarrier) => "One side has missed an arrival, or waits before it gives one. Check that each arrives once in every round, on every path, and which phase each starts with.".into(),
                    () => "Have one side do what the other waits for before it starts to wait itself.".into(),
                });
                let sites = BTreeSet::from_iter(example.iter().map(|&it| graph.waits[it].site)).len();
                let count = if sites > 1 { sites } else { count };
                Sentences::new(format!("{} waits hold each other up.", if count == 2 { "Two".into() } else { count.to_string() })).fix(fix)
            }
            Cause::BehindItself { write } => {
                Sentences::new("Every thread that could end a wait is in that wait.")
                    .evidence([format!("They would write its word at {}, once they were through.", place_of(scene, write, &[]))])
                    .fix("If each holds a part of what the others need, as with a semaphore's permits, have it take all that it needs at once.")
            }
            Cause::DifferentCalls => {
                Sentences::new("Blocks are in different calls of one barrier.")
                    .fix("Blocks that go on to the next call change the counter before the last has seen it open. Use a counter that only grows, or one for each call.")
            }
            Cause::DivergentBarrier => {
                Sentences::new(format!("The threads of block {} wait at barriers or warp syncs that can't release each other.", triple(scene.block_of(graph.waits[waits[0]].bundles[0]).index)))
                    .fix("Have all the threads that a barrier or warp sync names reach the same one: move it out of the branch that parts them.")
            }
            Cause::LockInWarp => {
                let holders = &graph.waits[waits[0]].release.awaited;
                Sentences::new("Lanes spin on a lock while a lane of their own warp is past it, and waits for them.")
                    .evidence([format!("Past the lock, and before its unlock: {}, at {}.", who(scene, holders), place(scene, holders[0]))])
                    .fix("Do the guarded work and the unlock inside the retry loop, with no sync in between, or let one lane take the lock for its warp.")
            }
            Cause::Exited { absent, exits, skips } => self.exited(finding, absent, exits, *skips),
            Cause::LeftWithLock { exits } => {
                Sentences::new("Threads spin on a lock that no live thread holds, so its holder has exited.")
                    .evidence([format!("A thread can leave at {} without unlocking.", self.places(exits))])
                    .fix("Unlock on every path.")
            }
            &Cause::GridNotResident { launch } => self.not_resident(waits[0], launch),
            &Cause::BlocksAbsent { launch } => self.blocks_absent(launch),
            Cause::BytesPending => {
                Sentences::new("An mbarrier has all its arrivals, and still waits for its bytes to add up.")
                    .fix(format!("A copy may still be in flight, as a second snapshot and `{since}` would tell. If not, check that `expect_tx` announces just the bytes that the copies bring."))
            }
            &Cause::ShortRound { brings } => {
                Sentences::new("An mbarrier expects more arrivals than the code makes.")
                    .evidence(self.exited_warps(waits[0]))
                    .fix(self.miscount(waits[0], brings).unwrap_or_default())
            }
            Cause::NoArrival => {
                let copies = graph.waits[waits[0]].release.releasers.iter().any(|it| it.kind == SignalKind::CompleteBytes);
                let bytes = if copies { " that `expect_tx` matches the bytes copied," } else { "" };
                Sentences::new("Warps wait on an mbarrier, and no thread is seen that can still arrive on it.")
                    .evidence(self.count_given(waits[0]))
                    .evidence(self.exited_warps(waits[0]))
                    .fix(format!("Check that the arrivals match its count,{bytes} and that the parity flips once in each round."))
            }
            Cause::WaitingOnPeer => self.waiting_on_peer(waits[0]),
            Cause::NoWriterLeft => {
                Sentences::new("Threads poll a word that no thread is seen to be still going to write.")
                    .evidence(self.exited_warps(waits[0]).filter(|_| !graph.is_global(waits[0])))
                    .fix("Check the value that they wait for against what the writers store, and what the word starts as: one that is used again must be reset.")
            }
            Cause::CachedLoad => {
                Sentences::new("Memory has the value that threads poll for, and their plain load may never see it.")
                    .fix("Read it through `cuda::atomic_ref` or a `volatile` pointer.")
            }
            Cause::LockWithoutHolder => {
                Sentences::new("Threads spin on a lock, and no thread of the grid is seen to hold it.")
                    .fix("Look for a path that leaves without unlocking, and check that the lock starts out free.")
            }
            Cause::TensorMemory => {
                Sentences::new("Warps wait to allocate tensor memory, and nothing is running that could free it.")
                    .fix("An SM has 512 columns for all its blocks. Allocate fewer, and free them with `tcgen05.dealloc` on every path.")
            }
            Cause::NoEarlierGrid => {
                Sentences::new("Threads wait in `griddepcontrol.wait`, and no earlier grid is running on this GPU.")
                    .fix("The wait ends when the grid before has finished and its stores are flushed. Look at what that stream waits for on the host.")
            }
            Cause::NoVerdict { unknown } => Sentences::new(match scene.snapshot.threads(unknown) {
                0 => "The snapshot is not complete enough to name a cause.".to_owned(),
                threads => format!("No cause can be named without knowing what {} wait for.", plural(threads, "thread")),
            }),
            Cause::Idle => Sentences::new("No kernel is running on the GPU.")
                .fix("If the job hangs, it does so on the host: look at its threads with gdb or py-spy."),
            Cause::PassingWaits { spinning } => {
                Sentences::new("The threads wait for things that may be about to come.")
                    .evidence(self.describe(spinning, None))
                    .fix(second_look())
            }
            Cause::OneLoop { working, spinning } => {
                Sentences::new(format!("Every thread that can move is in one loop, at {}, which is not seen to wait.", place(scene, working[0])))
                    .evidence([self.describe(working, None), self.describe(spinning, None)].concat())
                    .fix(format!("If the job hangs, check that loop's exit test. {}", second_look()))
            }
            Cause::Running { sites, working, spinning } => {
                let threads = plural(scene.snapshot.threads(working), "thread");
                Sentences::new(format!("{threads} can move, at {}.", plural(*sites as u64, "site")))
                    .evidence(self.describe(spinning, None))
                    .fix(second_look())
            }
        }
    }

    fn miscount(&self, wait: WaitId, brings: u32) -> Option<String> {
        let expected = self.graph.waits[wait].word.state()?.expected;
        let init = self
            .graph
            .init_of(wait)
            .map(|it| format!(" given at {}", place_of(self.graph.scene, &it.place, &[])));
        Some(format!(
            "The count{} is {expected}, and a round brings {brings}.",
            init.unwrap_or_default()
        ))
    }

    fn count_given(&self, wait: WaitId) -> Option<String> {
        let init = self.graph.init_of(wait)?;
        Some(capitalized(format!(
            "its count is {}, given at {}.",
            init.count?,
            place_of(self.graph.scene, &init.place, &[])
        )))
    }
}

fn reading(Reading { operand, number }: &Reading) -> String {
    let name = match operand {
        Operand::Register(register) => register.to_string(),
        Operand::Constant(constant) => format!("c[{:#x}][{:#x}]", constant.bank, constant.offset),
    };
    match number {
        Number::Integer(number) => format!("{name} = {number}"),
        Number::Single(number) => format!("{name} = {number:?}"),
        Number::Double(number) => format!("{name} = {number:?}"),
    }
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

fn doubt(doubt: Doubt, FlagNames { since, .. }: &FlagNames) -> Option<String> {
    let second = format!("A second snapshot and `{since}` would tell.");
    Some(match doubt {
        Doubt::Incomplete => "The snapshot does not show what every thread is doing.".into(),
        Doubt::OthersWork => "Other threads of the grid are still at work.".into(),
        Doubt::InFlight => format!("A copy or a multiply that is still in flight could yet complete the phase. {second}"),
        Doubt::PhaseIsOver => format!("By its word in the dump the phase is over, but that word can be stale. {second}"),
        Doubt::Unconfirmed => format!("The snapshot does not show what the word holds now, so the wait may be about to end. {second}"),
        Doubt::Unresolved => "The code may write this word by an address that can't be followed.".into(),
        Doubt::SameArray => "That write is to the same array, at an index that is not known.".into(),
        Doubt::UnseenArrivals => "The kernel also uses `bar.arrive`, whose arrivals a snapshot does not show.".into(),
        Doubt::MayHavePassed => format!("Some may have just passed their barrier, or be predicated to skip it. {second}"),
        Doubt::Reconvergence => "Lanes that only wait to reconverge may be let go by the hardware.".into(),
        Doubt::SomeEnded => "But other blocks of the grid have ended, so this is hardly a barrier for all of it.".into(),
        Doubt::NoWayOut => "The code shows no exit that skips the write, so what was written may not be what is needed.".into(),
        Doubt::SystemWide => "The counter takes system-wide atomics, so another GPU or the host may be the one that is missing.".into(),
        Doubt::FewerSms => "The SMs in use are full. If the process may use only those, as in a green context or under MPS, the blocks have not started.".into(),
        Doubt::OneSnapshot => return None,
    })
}
