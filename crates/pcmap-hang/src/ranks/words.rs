//! Each finding about ranks in sentences.

use super::RankGroup;
use super::cause::{Cause, Difference, MissingEvidence, OddEvidence, RankFinding};
use super::labels::abridged;
use super::outline::suspects;
use super::phrases::{describe, kernel_names, waits};
use crate::phrases::{FlagNames, Sentences, agree, plural};
use crate::report::{Finding, Kind, Role, Wait};

const FIND_THE_RANK: &str = "Check that it is alive, and read its log: a rank that has crashed or never started leaves the others waiting. If it is alive, its capture failed.";

pub fn word(
    RankFinding { cause, certainty, labels }: RankFinding<'_>,
    flags: &FlagNames,
) -> Finding {
    let mut sites = Vec::new();
    let (kind, sentences) = match cause {
        Cause::Odd { odd, peers, rest, difference, evidence } => {
            let own = odd.members[0].summary().sites.into_iter().enumerate();
            sites.extend(own.filter(|(_, site)| site.role == Role::Suspect).map(|(at, _)| at));
            let (predicate, fix) = differs(odd, peers, difference, flags);
            let text = format!("{} {predicate}, while {}.", abridged(&labels), others(peers));
            let beside = |it: &RankGroup<'_>| {
                format!("{}: {}.", abridged(&it.labels()), describe(&it.example().summary()))
            };
            let sentences = Sentences::new(text).evidence(rest.into_iter().map(beside));
            (Kind::OddRank, sentences.evidence(evidence.into_iter().map(odd_evidence)).fix(fix))
        }
        Cause::Missing(evidence) => {
            let have = agree(labels.len() as u64, "has", "have");
            missing(format!("{} {have} no snapshot.", abridged(&labels)), &evidence)
        }
        Cause::MissingUnnamed { absent, total, evidence } => {
            let (ranks, have) = (plural(total, "rank"), agree(absent, "has", "have"));
            missing(
                format!("{absent} of {ranks} {have} no snapshot. The labels don't tell which."),
                &evidence,
            )
        }
        Cause::NoOutlier { ranks, groups, all_move, all_wait, partial } => {
            let text = match groups {
                _ if all_move => format!("All {ranks} have moved since the earlier snapshots."),
                1 if ranks == 2 => "Both look alike.".to_owned(),
                1 => format!("All {ranks} look alike."),
                _ => format!("They form {groups} groups, and none can be singled out."),
            };
            let doubt =
                format!("Not everything is known of {}, which may yet differ.", abridged(&partial));
            let fix = format!(
                "Every rank waits for another. Check that none is missing (`{} N`), that all passed the same sizes, and the network between them.",
                flags.expect
            );
            let sentences = Sentences::new(text).evidence((!partial.is_empty()).then_some(doubt));
            (Kind::NoOutlier, Sentences { fix: all_wait.then_some(fix), ..sentences })
        }
    };
    Finding { labels, sites, ..sentences.into_finding(kind, certainty) }
}

/// The rest of a sentence that starts with the odd group's labels, and what to do about it.
fn differs(
    odd: &RankGroup<'_>,
    peers: &RankGroup<'_>,
    difference: Difference,
    FlagNames { since, .. }: &FlagNames,
) -> (String, String) {
    let verb = |one, many| agree(odd.size() as u64, one, many);
    let example = &odd.members[0].summary();
    let kernels = kernel_names(example);
    let runs = |which: &str| {
        let is_named_alike = kernels == kernel_names(&peers.example().summary());
        let instance = if is_named_alike { "another instance of " } else { "" };
        let fix = "Check that every rank launches the same collectives in the same order, and whether that kernel can end.";
        (format!("{} {which} ({instance}{kernels})", verb("runs", "run")), fix.into())
    };
    match difference {
        Difference::Fault => {
            let faults = waits(suspects(example).filter(|site| site.wait == Wait::Fault));
            let fix = "Start with that fault. A rank that has faulted never answers its peers.";
            (format!("{} {faults}", verb("has", "have")), fix.into())
        }
        Difference::Idle => {
            let fix = "Look at that process on the host, with py-spy or gdb, and at its log: it has not launched what the others have, or is already past it.";
            (format!("{} no kernel running", verb("has", "have")), fix.into())
        }
        Difference::AnyKernel => runs("a kernel"),
        Difference::FewerKernels => runs("fewer kernels"),
        Difference::MoreKernels => runs("more kernels"),
        Difference::OtherKernel => runs("another kernel"),
        Difference::StillWorking { has_moved } => {
            let fix = match has_moved {
                true => {
                    "It is slow, not stuck: look at its share of the work, and at its GPU's clocks."
                        .into()
                }
                false => format!(
                    "It may only be slow. Take second snapshots, and compare them with `{since}`."
                ),
            };
            (format!("{} still at work in {kernels}", verb("is", "are")), fix)
        }
        Difference::OtherSite => {
            let fix = "Find what took it there: its arguments, its sizes or its data differ from the others'.";
            let waits = waits(suspects(example));
            (format!("{} at another site ({waits})", verb("waits", "wait")), fix.into())
        }
    }
}

/// "511 others wait in `ring`, on a poll of `flag` at ring.cu:12".
fn others(peers: &RankGroup<'_>) -> String {
    let (example, size) = (&peers.example().summary(), peers.size() as u64);
    let who = if size == 1 { example.label.clone() } else { format!("{size} others") };
    let verb = |one, many| agree(size, one, many);
    let (kernels, waits) = (kernel_names(example), waits(suspects(example)));
    match &peers.fingerprint {
        it if it.has_fault() => format!("{who} {} {waits}", verb("has", "have")),
        it if it.is_idle() => format!("{who} {} none", verb("runs", "run")),
        it if it.suspects.is_empty() => format!("{who} {} {kernels}", verb("runs", "run")),
        _ => format!("{who} {} in {kernels}, on {waits}", verb("waits", "wait")),
    }
}

fn odd_evidence(evidence: OddEvidence) -> &'static str {
    match evidence {
        OddEvidence::NeitherMoved => "Neither side has moved since the earlier snapshots.",
        OddEvidence::HasMoved => "It has moved since its earlier snapshot, so it may only be slow.",
        OddEvidence::PartialSnapshot => "Its snapshot does not show everything.",
        OddEvidence::OtherBuild => {
            "It runs another build of the kernel, and without exact lines their sites can't be matched."
        }
        OddEvidence::SharedWait => {
            "It also shares a wait with the others, as a neighbour of the culprit might."
        }
    }
}

fn missing(text: String, evidence: &[MissingEvidence]) -> (Kind, Sentences) {
    use MissingEvidence::*;
    let sentence = |evidence: &MissingEvidence| match evidence {
        Expected { read, expected } => {
            format!("{} read, of {expected} expected.", plural(*read, "snapshot"))
        }
        HighestLabel { read, number } => {
            format!("{} read, and their labels run to {number}.", plural(*read, "snapshot"))
        }
        Unreadable(labels) => format!("The file of {} could not be read.", abridged(labels)),
        Unclaimed(labels) => format!("No label has the number of {}.", abridged(labels)),
        &Strays(labels) => {
            format!("{} {} no such number.", plural(labels, "label"), agree(labels, "has", "have"))
        }
    };
    (
        Kind::MissingRank,
        Sentences::new(text).evidence(evidence.iter().map(sentence)).fix(FIND_THE_RANK),
    )
}
