//! Each finding about ranks in sentences.

use super::RankGroup;
use super::cause::{
    Cause, Difference, Lag, MissingEvidence, OddEvidence, RankFinding, ValueEvidence,
};
use super::labels::abridged;
use super::phrases::{describe, kernel_names, wait_at, waits};
use super::sites::suspects;
use crate::phrases::{FlagNames, Sentences, agree, number, plural};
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
        Cause::Behind(group, lag) => {
            let summary = group.members[0].summary();
            let all = summary.sites.iter().enumerate().filter(|(_, it)| it.role == Role::Suspect);
            sites.extend(all.map(|(at, _)| at).nth(lag.own.suspect));
            (Kind::OddRank, behind(&labels, &wait_at(&summary.sites[sites[0]]), lag, flags))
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
        Cause::NoOutlier { ranks, groups, all_move, all_wait, partial, values } => {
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
            let sentences = Sentences::new(text).evidence(values.map(value_evidence));
            let sentences = sentences.evidence((!partial.is_empty()).then_some(doubt));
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
    let may_be_slow =
        format!("It may only be slow. Take second snapshots, and compare them with `{since}`.");
    let runs = |which: &str| {
        let is_named_alike = kernels == kernel_names(&peers.example().summary());
        let instance = if is_named_alike { "another instance of " } else { "" };
        let fix = "Check that every rank launches the same collectives in the same order, and whether that kernel can end.";
        let computes = odd.fingerprint.suspects.is_empty() && example.since.is_none();
        let fix = if computes { format!("{fix} {may_be_slow}") } else { fix.into() };
        (format!("{} {which} ({instance}{kernels})", verb("runs", "run")), fix)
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
        Difference::OtherCollective => {
            let fix = "Check that every rank calls the same collectives in the same order, with the same types and sizes: the size chooses the algorithm and the protocol.";
            (format!("{} in {kernels}", verb("waits", "wait")), fix.into())
        }
        Difference::StillWorking { has_moved } => {
            let fix = match has_moved {
                true => {
                    "It is slow, not stuck: look at its share of the work, and at its GPU's clocks."
                        .into()
                }
                false => may_be_slow,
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

fn behind(labels: &[String], wait: &str, lag: &Lag, flags: &FlagNames) -> Sentences {
    let verb = |one, many| agree(labels.len() as u64, one, many);
    let others = match lag.peers {
        1 if lag.is_staircase => "the next needs".to_owned(),
        peers => format!("{peers} others need"),
    };
    let block = lag.block.map_or(String::new(), |block| format!(" in block {block}"));
    let text = format!(
        "{} {} behind: at {wait}{block}, {} {}, while {others} {}.",
        abridged(labels),
        verb("is", "are"),
        verb("it needs", "they need"),
        lag.own.needs,
        lag.theirs.needs,
    );
    let seen = lag.own.seen.zip(lag.theirs.seen).map(|(own, theirs)| {
        format!(
            "{} last saw {}, and a rank that is ahead saw {}.",
            labels[0],
            number(own),
            number(theirs)
        )
    });
    let doubt = match lag.is_still {
        true => "Ranks may need different values by design.",
        false => {
            "Ranks may need different values by design, and a healthy job is a step apart for a moment."
        }
    };
    let mut fix =
        "Check whether it skipped a step, and the rank and the link that it waits for.".to_owned();
    if !lag.is_still {
        fix += &format!(
            " To see that it stays behind, compare second snapshots with `{}`.",
            flags.since
        );
    }
    Sentences::new(text)
        .evidence(seen)
        .evidence(lag.is_still.then_some(odd_evidence(OddEvidence::NeitherMoved)))
        .evidence((!lag.is_clear).then_some(doubt))
        .fix(fix)
}

fn value_evidence(evidence: ValueEvidence) -> String {
    match evidence {
        ValueEvidence::NeedsDiffer { low, high } => format!(
            "At one wait they need values from {} to {}, which may be by design.",
            number(low),
            number(high)
        ),
        ValueEvidence::SawLess { labels, needs, low, usual } => format!(
            "At one wait they all need {needs}. Most last saw {}, and {} only {}: look at who writes that word.",
            number(usual),
            abridged(&labels),
            number(low)
        ),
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
        OddEvidence::OtherStep => {
            "Both poll in one kernel, and the ranks of one collective stop at different waits."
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
