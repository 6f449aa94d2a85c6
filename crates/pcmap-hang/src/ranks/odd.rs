//! Which groups stand out, and how they differ from the rest.

use std::collections::BTreeSet;

use super::look::{self, Look};
use super::{Alike, labels};
use crate::findings::words::count;
use crate::report::{Certainty, Finding, Kind, Role, Summary, Wait};

/// GPUs that fail together when their machine does.
const NODE: usize = 8;
/// Larger groups that an odd one is set beside.
const MOST_COMPARED: usize = 3;

/// 1 beside 2, 2 beside 6, 8 beside 72, 99 beside 10,000. Pipeline stages are larger than that.
fn is_small(size: usize, largest: usize) -> bool {
    size.saturating_mul(size + 1) <= largest
}

/// Whether it is the sort of rank that others wait for, whatever the sizes of the groups.
fn is_striking(group: &Alike<'_>, groups: &[Alike<'_>], total: usize) -> bool {
    let is_few = group.size() == 1 || group.size() <= NODE && 4 * group.size() <= total;
    let waits = |other: &Alike<'_>| !other.look.suspects.is_empty() && !other.look.has_fault();
    match &group.look {
        look if look.has_fault() => {
            let faulted = groups.iter().filter(|other| other.look.has_fault());
            is_few && 2 * faulted.map(Alike::size).sum::<usize>() <= total
        }
        look => look.is_idle() && is_few && groups.iter().any(waits),
    }
}

/// Each with its index, the most telling first. `groups` are largest first.
pub(super) fn odd_groups(groups: &[Alike<'_>]) -> Vec<(usize, Finding)> {
    // What a snapshot hides is no difference.
    let is_comparable = |group: &Alike<'_>| {
        let is_hidden = |larger: &Alike<'_>| {
            larger.size() >= group.size()
                && larger.look != group.look
                && group.look.is_part_of(&larger.look)
        };
        let is_nameless = group.look.kernels.contains("") && !group.look.has_fault();
        let may_hide = || is_nameless || groups.iter().take(MOST_COMPARED).any(is_hidden);
        group.look.is_telling && (group.example().is_whole() || !may_hide())
    };
    let compared: Vec<usize> = (0..groups.len()).filter(|&it| is_comparable(&groups[it])).collect();
    let size = |&index: &usize| groups[index].size();
    let (total, largest) = (compared.iter().map(size).sum(), compared.first().map_or(0, size));
    let few: usize = compared.iter().map(size).filter(|&size| is_small(size, largest)).sum();
    // Where half the job is in small groups, to be in one is nothing special.
    let is_odd = |&index: &usize| {
        is_small(groups[index].size(), largest) && 2 * few < total
            || is_striking(&groups[index], groups, total)
    };
    let (mut odd, usual): (Vec<usize>, Vec<usize>) = compared.into_iter().partition(is_odd);
    let usual: Vec<&Alike<'_>> = usual.into_iter().map(|index| &groups[index]).collect();
    if usual.is_empty() {
        return Vec::new();
    }
    let all_move = usual.iter().all(|group| movement(group) == Some(true));
    // In a job that moves, ranks differ from moment to moment.
    odd.retain(|&index| {
        !all_move || groups[index].look.has_fault() || movement(&groups[index]) == Some(false)
    });
    odd.retain(|&index| !differs_by_comparison_alone(&groups[index], &usual));
    odd.sort_by_key(|&index| {
        let look = &groups[index].look;
        (!look.has_fault(), !look.is_idle(), look.kernels == usual[0].look.kernels, size(&index))
    });
    odd.into_iter().map(|index| (index, finding(&groups[index], &usual))).collect()
}

/// A rank that has moved loses its suspects. So might its peers, if they had earlier snapshots.
fn differs_by_comparison_alone(group: &Alike<'_>, usual: &[&Alike<'_>]) -> bool {
    let is_uncompared_peer = |peers: &&Alike<'_>| {
        peers.look.kernels == group.look.kernels
            && peers.members.iter().all(|member| member.has_moved().is_none())
    };
    movement(group) == Some(true)
        && group.look.suspects.is_empty()
        && usual.iter().any(is_uncompared_peer)
}

/// What `--since` showed, if it was the same for all members.
fn movement(group: &Alike<'_>) -> Option<bool> {
    let first = group.members[0].has_moved()?;
    group.members.iter().all(|member| member.has_moved() == Some(first)).then_some(first)
}

fn finding(odd: &Alike<'_>, usual: &[&Alike<'_>]) -> Finding {
    let labels = odd.labels();
    let others: usize = usual.iter().map(|group| group.size()).sum();
    // With pipeline stages, the rank is best set beside the one that it belongs to.
    let peers = usual.iter().find(|it| it.look.kernels == odd.look.kernels).unwrap_or(&usual[0]);
    let (difference, fix) = difference(odd, peers);
    let text = format!("{} {difference}, while {}.", labels::abridged(&labels), doing(peers));

    let beside = |group: &&Alike<'_>| {
        format!("{}: {}.", labels::abridged(&group.labels()), look::describe(group.example()))
    };
    let rest = usual.iter().filter(|group| group.look != peers.look);
    let mut evidence: Vec<String> = rest.take(MOST_COMPARED).map(beside).collect();
    let doubts = doubts(odd, peers);
    let is_still = movement(odd) == Some(false) && movement(peers) == Some(false);
    if is_still {
        evidence.push("Neither side has moved since the earlier snapshots.".into());
    }
    if movement(odd) == Some(true) && !odd.look.has_fault() && !odd.look.is_idle() {
        evidence.push("It has moved since its earlier snapshot, so it may only be slow.".into());
    }
    let is_awaited = !peers.look.suspects.is_empty() && (others >= 3 || is_still);
    let is_likely = odd.look.has_fault() || is_awaited && doubts.is_empty();
    let certainty = if is_likely { Certainty::Likely } else { Certainty::Possible };
    let finding = Finding::new(Kind::OddRank, certainty, text).with_fix(fix);
    let own = odd.members[0].sites.iter().enumerate();
    let sites = own.filter(|(_, site)| site.role == Role::Suspect).map(|(at, _)| at).collect();
    Finding { labels, sites, ..finding.with_evidence(evidence).with_evidence(doubts) }
}

/// The rest of a sentence that starts with its labels, and what to do about it.
fn difference(odd: &Alike<'_>, peers: &Alike<'_>) -> (String, &'static str) {
    let (example, is_one) = (odd.members[0], odd.size() == 1);
    let verb = |one: &'static str, many| if is_one { one } else { many };
    let kernels = look::kernel_names(example);
    if odd.look.has_fault() {
        let faults = look::waits(look::suspects(example).filter(|site| site.wait == Wait::Fault));
        let fix = "Start with that fault. A rank that has faulted never answers its peers.";
        (format!("{} {faults}", verb("has", "have")), fix)
    } else if odd.look.is_idle() {
        let fix = "Look at that process on the host, with py-spy or gdb, and at its log: it has not launched what the others have, or is already past it.";
        (format!("{} no kernel running", verb("has", "have")), fix)
    } else if odd.look.kernels != peers.look.kernels {
        let mut kernels = kernels;
        if kernels == look::kernel_names(peers.example()) {
            kernels = format!("another instance of {kernels}");
        }
        let which = match &peers.look {
            look if look.is_idle() => "a kernel".to_owned(),
            look if odd.look.kernels.is_subset(&look.kernels) => "fewer kernels".to_owned(),
            look if odd.look.kernels.is_superset(&look.kernels) => "more kernels".to_owned(),
            _ => "another kernel".to_owned(),
        };
        let fix = "Check that every rank launches the same collectives in the same order, and whether that kernel can end.";
        (format!("{} {which} ({kernels})", verb("runs", "run")), fix)
    } else if odd.look.suspects.is_empty() {
        let fix = "It may only be slow. Take second snapshots, and compare them with `--since`.";
        let fix = match movement(odd) {
            Some(true) => {
                "It is slow, not stuck: look at its share of the work, and at its GPU's clocks."
            }
            _ => fix,
        };
        (format!("{} still at work in {kernels}", verb("is", "are")), fix)
    } else {
        let fix = "Find what took it there: its arguments, its sizes or its data differ from the others'.";
        let waits = look::waits(look::suspects(example));
        (format!("{} at another site ({waits})", verb("waits", "wait")), fix)
    }
}

/// "511 others wait in `ring`, on a poll of `flag` at ring.cu:12".
fn doing(peers: &Alike<'_>) -> String {
    let (example, is_one) = (peers.example(), peers.size() == 1);
    let who = if is_one { example.label.clone() } else { format!("{} others", peers.size()) };
    let verb = |one: &'static str, many| if is_one { one } else { many };
    let (kernels, waits) = (look::kernel_names(example), look::waits(look::suspects(example)));
    match &peers.look {
        look if look.has_fault() => format!("{who} {} {waits}", verb("has", "have")),
        look if look.is_idle() => format!("{who} {} none", verb("runs", "run")),
        look if look.suspects.is_empty() => format!("{who} {} {kernels}", verb("runs", "run")),
        _ => format!("{who} {} in {kernels}, on {waits}", verb("waits", "wait")),
    }
}

/// Why the difference may be none.
fn doubts(odd: &Alike<'_>, peers: &Alike<'_>) -> Vec<String> {
    let images = |summary: &Summary| -> BTreeSet<String> {
        let locations = look::suspects(summary).flat_map(|site| &site.location);
        locations.map(|location| location.image.id.clone()).collect()
    };
    let (own, theirs): (&Look, &Look) = (&odd.look, &peers.look);
    let is_by_site = own.kernels == theirs.kernels && !own.suspects.is_empty() && !own.has_fault();
    let is_other_build = (own.rests_on_offsets() || theirs.rests_on_offsets())
        && images(odd.example()).is_disjoint(&images(peers.example()));
    let doubts = [
        (!odd.example().is_whole(), "Its snapshot does not show everything."),
        (
            is_by_site && is_other_build,
            "It runs another build of the kernel, and without exact lines their sites can't be matched.",
        ),
        (
            is_by_site && !own.suspects.is_disjoint(&theirs.suspects),
            "It also shares a wait with the others, as a neighbour of the culprit might.",
        ),
    ];
    doubts.into_iter().filter(|doubt| doubt.0).map(|doubt| doubt.1.to_owned()).collect()
}

pub(super) fn no_outlier(groups: &[Alike<'_>], is_any_missing: bool) -> Finding {
    let total: usize = groups.iter().map(Alike::size).sum();
    let all_move = groups.iter().all(|group| movement(group) == Some(true));
    let partial = groups.iter().flat_map(|group| &group.members).filter(|it| !it.is_whole());
    let partial: Vec<String> = partial.map(|member| member.label.clone()).collect();
    let text = match groups.len() {
        _ if all_move => format!("All {total} have moved since the earlier snapshots."),
        1 if total == 2 => "Both look alike.".to_owned(),
        1 => format!("All {total} look alike."),
        several => {
            format!("They form {}, and none can be singled out.", count(several as u64, "group"))
        }
    };
    let certainty = if partial.is_empty() { Certainty::Likely } else { Certainty::Possible };
    let mut finding = Finding::new(Kind::NoOutlier, certainty, text);
    if !partial.is_empty() {
        let labels = labels::abridged(&partial);
        finding
            .evidence
            .push(format!("Not everything is known of {labels}, which may yet differ."));
    }
    let is_waiting = |found: &Finding| found.kind == Kind::WaitingOnPeer;
    if !is_any_missing && groups.iter().all(|group| group.example().findings.iter().any(is_waiting))
    {
        finding.fix = Some("Every rank waits for another. Check that none is missing (`--expect N`), that all passed the same sizes, and the network between them.".into());
    }
    finding
}
