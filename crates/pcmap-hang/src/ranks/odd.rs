//! Which groups stand out, and how they differ from the rest.

use std::collections::BTreeSet;

use super::RankGroup;
use super::cause::{Cause, Difference, OddEvidence, RankFinding, ValueEvidence};
use super::packed::Rank;
use crate::report::{Certainty, Kind};

/// GPUs that fail together when their machine does.
const NODE: usize = 8;
/// Larger groups that an odd one is set beside.
const MOST_COMPARED: usize = 3;
/// Larger groups among which an odd one's peers are sought.
const MOST_USUAL: usize = 64;

/// 1 beside 2, 2 beside 6, 8 beside 72, 99 beside 10,000. Pipeline stages are larger than that.
pub(super) fn is_small(size: usize, largest: usize) -> bool {
    size.saturating_mul(size + 1) <= largest
}

/// Finds the sort of rank that others wait for, whatever the sizes of the groups.
fn faulted_or_idle(groups: &[RankGroup<'_>], total: usize) -> impl Fn(&RankGroup<'_>) -> bool {
    let faulted = groups.iter().filter(|group| group.fingerprint.has_fault());
    let are_faults_few = 2 * faulted.map(RankGroup::size).sum::<usize>() <= total;
    let is_awaited =
        groups.iter().any(|group| may_await_peer(group) && !group.fingerprint.has_fault());
    move |group| {
        let is_few = group.size() == 1 || group.size() <= NODE && 4 * group.size() <= total;
        let fingerprint = &group.fingerprint;
        is_few && (fingerprint.has_fault() && are_faults_few || fingerprint.is_idle() && is_awaited)
    }
}

fn may_await_peer(group: &RankGroup<'_>) -> bool {
    group.example().outline.may_await_peer()
}

/// Whether it is seen to wait for no other rank, and for nothing that will not come.
fn is_unhindered(group: &RankGroup<'_>) -> bool {
    let outline = &group.example().outline;
    outline.is_whole && !outline.may_await_peer() && !outline.has_own_cause()
}

/// Each with its index, the most telling first. `groups` are largest first.
pub(super) fn odd_groups<'a>(groups: &'a [RankGroup<'a>]) -> Vec<(usize, RankFinding<'a>)> {
    // A group is left out if it may differ only because its snapshots don't show everything.
    let is_comparable = |group: &RankGroup<'_>| {
        let is_hidden = |larger: &RankGroup<'_>| {
            larger.size() >= group.size()
                && larger.fingerprint != group.fingerprint
                && group.fingerprint.is_part_of(&larger.fingerprint)
        };
        let is_nameless = group.fingerprint.kernels.contains("") && !group.fingerprint.has_fault();
        let may_hide = || is_nameless || groups.iter().take(MOST_COMPARED).any(is_hidden);
        group.fingerprint.is_informative && (group.example().outline.is_whole || !may_hide())
    };
    let compared: Vec<usize> = (0..groups.len()).filter(|&it| is_comparable(&groups[it])).collect();
    let size = |&index: &usize| groups[index].size();
    let (total, largest) = (compared.iter().map(size).sum(), compared.first().map_or(0, size));
    let few: usize = compared.iter().map(size).filter(|&size| is_small(size, largest)).sum();
    let is_faulted_or_idle = faulted_or_idle(groups, total);
    // A small group is not odd if half of the ranks are in small groups.
    let is_odd = |&index: &usize| {
        is_small(groups[index].size(), largest) && 2 * few < total
            || is_faulted_or_idle(&groups[index])
    };
    let (mut odd, usual): (Vec<usize>, Vec<usize>) = compared.into_iter().partition(is_odd);
    let mut usual: Vec<&RankGroup<'a>> = usual.into_iter().map(|index| &groups[index]).collect();
    if usual.is_empty() {
        return Vec::new();
    }
    let all_move = usual.iter().all(|group| movement(group) == Some(true));
    // In a job that moves, ranks differ from moment to moment.
    odd.retain(|&index| {
        !all_move
            || groups[index].fingerprint.has_fault()
            || movement(&groups[index]) == Some(false)
    });
    // Where the rest compute, nobody is held up, and a rank that polls is only ahead of them.
    let all_compute = usual.iter().all(|group| is_unhindered(group))
        && usual.iter().any(|group| !group.fingerprint.is_idle());
    odd.retain(|&index| !all_compute || groups[index].example().outline.has_own_cause());
    usual.truncate(MOST_USUAL);
    odd.retain(|&index| {
        let group = &groups[index];
        !differs_by_comparison_alone(group, &usual)
            && !usual.iter().any(|peers| group.fingerprint.has_collectives_of(&peers.fingerprint))
    });
    odd.sort_by_key(|&index| {
        let fingerprint = &groups[index].fingerprint;
        (
            !fingerprint.has_fault(),
            !fingerprint.is_idle(),
            fingerprint.kernels == usual[0].fingerprint.kernels,
            size(&index),
        )
    });
    odd.into_iter().map(|index| (index, finding(&groups[index], &usual))).collect()
}

/// A rank that has moved loses its suspects. So might its peers, if they had earlier snapshots.
fn differs_by_comparison_alone(group: &RankGroup<'_>, usual: &[&RankGroup<'_>]) -> bool {
    let is_uncompared_peer = |peers: &&RankGroup<'_>| {
        peers.fingerprint.kernels == group.fingerprint.kernels
            && peers.members.iter().all(|member| member.has_moved.is_none())
    };
    movement(group) == Some(true)
        && group.fingerprint.suspects.is_empty()
        && usual.iter().any(is_uncompared_peer)
}

/// What earlier snapshots showed, if it was the same for all members.
fn movement(group: &RankGroup<'_>) -> Option<bool> {
    let first = group.members[0].has_moved?;
    group.members.iter().all(|member| member.has_moved == Some(first)).then_some(first)
}

fn finding<'a>(odd: &'a RankGroup<'a>, usual: &[&'a RankGroup<'a>]) -> RankFinding<'a> {
    let own = &odd.fingerprint;
    // With pipeline stages, the rank is best set beside the one that it belongs to.
    let peers = *usual.iter().find(|it| it.fingerprint.kernels == own.kernels).unwrap_or(&usual[0]);
    let rest = usual.iter().copied().filter(|group| group.fingerprint != peers.fingerprint);
    let rest = rest.take(MOST_COMPARED).collect();

    let is_still = movement(odd) == Some(false) && movement(peers) == Some(false);
    let may_be_slow = movement(odd) == Some(true) && !own.has_fault() && !own.is_idle();
    let doubts = doubts(odd, peers);
    let others: usize = usual.iter().map(|group| group.size()).sum();
    let is_awaited = may_await_peer(peers) && (others >= 3 || is_still);
    // In a healthy job, all wait for the slowest. Only time tells that it is too slow.
    let is_passing = is_unhindered(odd) && !own.is_idle() && movement(peers) != Some(false);
    let is_likely = own.has_fault() || is_awaited && !is_passing && doubts.is_empty();

    let mut evidence = Vec::from_iter(is_still.then_some(OddEvidence::NeitherMoved));
    evidence.extend(may_be_slow.then_some(OddEvidence::HasMoved));
    evidence.extend(doubts);
    RankFinding {
        cause: Cause::Odd { odd, peers, rest, difference: difference(odd, peers), evidence },
        certainty: if is_likely { Certainty::Likely } else { Certainty::Possible },
        labels: odd.labels(),
    }
}

fn difference(odd: &RankGroup<'_>, peers: &RankGroup<'_>) -> Difference {
    let (own, theirs) = (&odd.fingerprint, &peers.fingerprint);
    match own.kernels == theirs.kernels {
        _ if own.has_fault() => Difference::Fault,
        _ if own.is_idle() => Difference::Idle,
        _ if own.collectives().is_some()
            && theirs.collectives().is_some_and(|it| own.collectives() != Some(it)) =>
        {
            Difference::OtherCollective
        }
        false if theirs.is_idle() => Difference::AnyKernel,
        false if own.kernels.is_subset(&theirs.kernels) => Difference::FewerKernels,
        false if own.kernels.is_superset(&theirs.kernels) => Difference::MoreKernels,
        false => Difference::OtherKernel,
        true if own.suspects.is_empty() => {
            Difference::StillWorking { has_moved: movement(odd) == Some(true) }
        }
        true => Difference::OtherSite,
    }
}

/// Reasons to doubt that the group really differs from its peers.
fn doubts(odd: &RankGroup<'_>, peers: &RankGroup<'_>) -> Vec<OddEvidence> {
    let images = |rank: &Rank| -> BTreeSet<String> {
        let waits = rank.outline.suspects.iter().filter_map(|site| site.path.first());
        waits.map(|point| point.image.clone()).collect()
    };
    let (own, theirs) = (&odd.fingerprint, &peers.fingerprint);
    let is_by_site = own.kernels == theirs.kernels && !own.suspects.is_empty() && !own.has_fault();
    let is_other_build = (own.rests_on_offsets() || theirs.rests_on_offsets())
        && images(odd.example()).is_disjoint(&images(peers.example()));
    // Named collectives can be told apart. Any other kernel may be one collective.
    let is_other_step = may_await_peer(odd)
        && may_await_peer(peers)
        && own.collectives().and(theirs.collectives()).is_none()
        && !odd.example().outline.has_own_cause();
    let is_shared = !own.suspects.is_disjoint(&theirs.suspects);
    let doubts = [
        (!odd.example().outline.is_whole, OddEvidence::PartialSnapshot),
        (is_by_site && is_other_build, OddEvidence::OtherBuild),
        (is_by_site && is_shared, OddEvidence::SharedWait),
        (is_by_site && !is_shared && is_other_step, OddEvidence::OtherStep),
    ];
    doubts.into_iter().filter_map(|(holds, doubt)| holds.then_some(doubt)).collect()
}

pub(super) fn no_outlier(
    groups: &[RankGroup<'_>],
    is_any_missing: bool,
    values: Option<ValueEvidence>,
) -> RankFinding<'static> {
    let partial = groups.iter().flat_map(|group| &group.members).filter(|it| !it.outline.is_whole);
    let partial: Vec<String> = partial.map(|member| member.label.clone()).collect();
    let certainty = if partial.is_empty() { Certainty::Likely } else { Certainty::Possible };
    let waits = |group: &RankGroup<'_>| {
        group.example().outline.causes().any(|(kind, _)| kind == Kind::WaitingOnPeer)
    };
    let cause = Cause::NoOutlier {
        ranks: groups.iter().map(RankGroup::size).sum(),
        groups: groups.len(),
        all_move: groups.iter().all(|group| movement(group) == Some(true)),
        all_wait: !is_any_missing && groups.iter().all(waits),
        partial,
        values,
    };
    RankFinding { cause, certainty, labels: Vec::new() }
}
