//! Ranks that have no snapshot.

use std::collections::{BTreeMap, BTreeSet};

use pcmap_core::internal::limits;

use super::Gathered;
use super::labels::{self, Numbered};
use crate::findings::words::count;
use crate::ranges::Ranges;
use crate::report::{Certainty, Finding, Kind};

const FIX: &str = "Check that it is alive, and read its log: a rank that has crashed or never started leaves the others waiting. If it is alive, its capture failed.";

/// The labels that number the job's ranks, and how to write one more.
struct Family<'a> {
    members: Vec<Numbered<'a>>,
    first: u64,
    end: u64,
}

impl<'a> Family<'a> {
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
        let present: Ranges = self.members.iter().map(|member| member.number).collect();
        present.gaps_below(self.end).iter().filter(|&number| number >= self.first).collect()
    }

    fn labels(&self, numbers: &[u64]) -> Vec<String> {
        let Numbered { prefix, suffix, .. } = self.members[0];
        let is_uniform = self.members.iter().all(|it| (it.prefix, it.suffix) == (prefix, suffix));
        let (prefix, suffix) = if is_uniform { (prefix, suffix) } else { ("rank", "") };
        let width = self.members.iter().map(Numbered::padding).max().unwrap_or(0);
        numbers.iter().map(|number| format!("{prefix}{number:0width$}{suffix}")).collect()
    }
}

fn unnamed(absent: u64, total: u64) -> Finding {
    let (ranks, verb) = (count(total, "rank"), if absent == 1 { "has" } else { "have" });
    let text = format!("{absent} of {ranks} {verb} no snapshot. The labels don't tell which.");
    Finding::new(Kind::MissingRank, Certainty::Possible, text).with_fix(FIX)
}

/// `gathered` is settled.
pub(super) fn missing_ranks(gathered: &Gathered) -> Option<Finding> {
    let read = gathered.snapshots.iter().map(|summary| summary.label.as_str());
    let unreadable: BTreeSet<&str> = gathered.unreadable.iter().map(|it| &*it.label).collect();
    let known: Vec<&str> = read.chain(unreadable.iter().copied()).collect();
    let (seen, expected) = (gathered.snapshots.len() as u64, gathered.expected);
    if seen < 2 && expected.is_none() {
        return None;
    }
    let Some(family) = Family::of(&known, expected) else {
        let absent = expected?.checked_sub(seen).filter(|&absent| absent > 0)?;
        return Some(unnamed(absent, expected?));
    };
    let mut labels = family.labels(&family.absent());
    let (never_seen, strays) = (labels.len(), known.len() - family.members.len());
    // Snapshots under other labels may be the very ones.
    let unclaimed = if strays > 0 { std::mem::take(&mut labels) } else { Vec::new() };
    let nameless = unclaimed.len().saturating_sub(strays);
    labels.extend(unreadable.iter().map(|&label| label.to_owned()));
    labels.sort_by_cached_key(|label| labels::order(label));
    if labels.is_empty() && nameless == 0 {
        return None;
    }
    let total = family.end - family.first;
    let mut evidence = vec![match expected {
        Some(expected) => format!("{} read, of {expected} expected.", count(seen, "snapshot")),
        None => {
            format!("{} read, and their labels run to {}.", count(seen, "snapshot"), family.end - 1)
        }
    }];
    if !unreadable.is_empty() {
        let files = Vec::from_iter(gathered.unreadable.iter().map(|it| it.label.clone()));
        evidence.push(format!("The file of {} could not be read.", labels::abridged(&files)));
    }
    if nameless > 0 {
        if family.members[0].is_rank {
            evidence.push(format!("No label has the number of {}.", labels::abridged(&unclaimed)));
        }
        let absent = (nameless + labels.len()) as u64;
        return Some(Finding { labels, evidence, ..unnamed(absent, total) });
    }
    if strays > 0 {
        evidence.push(format!(
            "{} no such number.",
            match strays {
                1 => "1 label has".to_owned(),
                _ => format!("{strays} labels have"),
            }
        ));
    }
    // With most ranks absent, the user has more likely picked a few dumps by hand.
    let is_sample = 2 * never_seen as u64 > total;
    let is_awaited =
        gathered.snapshots.iter().flat_map(|it| &it.findings).any(|it| it.kind.is_cause());
    let is_likely = never_seen > strays && !is_sample && is_awaited;
    let certainty = if is_likely { Certainty::Likely } else { Certainty::Possible };
    let verb = if labels.len() == 1 { "has" } else { "have" };
    let text = format!("{} {verb} no snapshot.", labels::abridged(&labels));
    let finding = Finding::new(Kind::MissingRank, certainty, text).with_fix(FIX);
    Some(Finding { labels, evidence, ..finding })
}
