//! Ranks that have no snapshot.

use std::collections::{BTreeMap, BTreeSet};

use pcmap_core::internal::limits;

use super::Summaries;
use super::cause::{Cause, MissingEvidence, RankFinding};
use super::labels::{self, Numbered};
use crate::report::Certainty;

/// The labels that number the job's ranks, and how to write one more.
struct Numbering<'a> {
    members: Vec<Numbered<'a>>,
    first: u64,
    end: u64,
}

impl<'a> Numbering<'a> {
    fn of(labels: &[&'a str], expected: Option<u64>) -> Option<Self> {
        let mut families: BTreeMap<_, Vec<Numbered<'a>>> = BTreeMap::new();
        for it in labels::numbered(labels).into_iter().flatten() {
            if it.number < limits::RANKS {
                // `node3-rank17` and `node4-rank40` are of one job.
                let name = (!it.is_rank).then_some((it.prefix, it.suffix));
                families.entry(name).or_default().push(it);
            }
        }
        let members = families.into_values().rev().max_by_key(Vec::len)?;
        let numbers = || members.iter().map(|member| member.number);
        let (lowest, highest) = (numbers().min()?, numbers().max()?);
        // Other numbers may be process ids or times, so they must fill most of their range.
        let is_dense = 2 * members.len() as u64 > highest;
        let first = match expected {
            // `rank[8-15]` is one node's share, while `rank[1-15]` lacks a rank.
            None if members[0].is_rank && lowest > (members.len() as u64 / 4).max(1) => lowest,
            _ if members[0].is_rank => 0,
            Some(expected) if highest <= expected => u64::from(highest == expected && lowest > 0),
            None if is_dense => lowest.min(1),
            _ => return None,
        };
        let end = (highest + 1).max(first + expected.unwrap_or(0));
        Some(Self { members, first, end })
    }

    fn absent(&self) -> Vec<u64> {
        let present: BTreeSet<u64> = self.members.iter().map(|member| member.number).collect();
        (self.first..self.end).filter(|number| !present.contains(number)).collect()
    }

    fn labels(&self, numbers: &[u64]) -> Vec<String> {
        let Numbered { prefix, suffix, .. } = self.members[0];
        let is_uniform = self.members.iter().all(|it| (it.prefix, it.suffix) == (prefix, suffix));
        let (prefix, suffix) = if is_uniform { (prefix, suffix) } else { ("rank", "") };
        let width = self.members.iter().map(Numbered::padding).max().unwrap_or(0);
        numbers.iter().map(|number| format!("{prefix}{number:0width$}{suffix}")).collect()
    }
}

/// `summaries` is settled.
pub(super) fn missing_ranks(summaries: &Summaries) -> Option<RankFinding<'static>> {
    let read = summaries.snapshots.iter().map(|summary| summary.label.as_str());
    let unreadable: BTreeSet<&str> = summaries.unreadable.iter().map(|it| &*it.label).collect();
    let known: Vec<&str> = read.chain(unreadable.iter().copied()).collect();
    let (seen, expected) = (summaries.snapshots.len() as u64, summaries.expected);
    if seen < 2 && expected.is_none() {
        return None;
    }
    let Some(numbering) = Numbering::of(&known, expected) else {
        let absent = expected?.checked_sub(seen).filter(|&absent| absent > 0)?;
        let cause = Cause::MissingUnnamed { absent, total: expected?, evidence: Vec::new() };
        return Some(RankFinding { cause, certainty: Certainty::Possible, labels: Vec::new() });
    };
    let mut labels = numbering.labels(&numbering.absent());
    let (never_seen, strays) = (labels.len(), known.len() - numbering.members.len());
    // Snapshots whose labels have no rank's number may be of the absent ranks.
    let unclaimed = if strays > 0 { std::mem::take(&mut labels) } else { Vec::new() };
    let nameless = unclaimed.len().saturating_sub(strays);
    labels.extend(unreadable.iter().map(|&label| label.to_owned()));
    labels.sort_by_cached_key(|label| labels::order(label));
    if labels.is_empty() && nameless == 0 {
        return None;
    }
    let total = numbering.end - numbering.first;
    let mut evidence = vec![match expected {
        Some(expected) => MissingEvidence::Expected { read: seen, expected },
        None => MissingEvidence::HighestLabel { read: seen, number: numbering.end - 1 },
    }];
    if !unreadable.is_empty() {
        let files = summaries.unreadable.iter().map(|it| it.label.clone());
        evidence.push(MissingEvidence::Unreadable(files.collect()));
    }
    if nameless > 0 {
        evidence
            .extend(numbering.members[0].is_rank.then_some(MissingEvidence::Unclaimed(unclaimed)));
        let absent = (nameless + labels.len()) as u64;
        let cause = Cause::MissingUnnamed { absent, total, evidence };
        return Some(RankFinding { cause, certainty: Certainty::Possible, labels });
    }
    evidence.extend((strays > 0).then_some(MissingEvidence::Strays(strays as u64)));
    // With most ranks absent, the user has more likely picked a few dumps by hand.
    let is_sample = 2 * never_seen as u64 > total;
    let is_awaited = summaries.snapshots.iter().any(|it| it.outline.may_await_peer());
    let is_likely = never_seen > strays && !is_sample && is_awaited;
    let certainty = if is_likely { Certainty::Likely } else { Certainty::Possible };
    Some(RankFinding { cause: Cause::Missing(evidence), certainty, labels })
}
