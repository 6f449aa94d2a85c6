//! Many snapshots: which look alike, which stand out, and which have moved.
//!
//! A report is a function of the *set* of its summaries. Nothing that was derived from a part of
//! them is read back, so merges may come in any order and grouping.

pub mod labels;
mod look;
mod missing;
mod odd;
mod since;
mod stored;
mod trim;

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashMap, HashSet};

pub use self::since::{Progress, compare_with_earlier};
pub use self::stored::{may_be_summary, read_summaries};

use self::look::{Lines, Look};
use crate::report::{Certainty, Finding, Group, Kind, Report, Summary, Unreadable};

/// All that a report is made from.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Gathered {
    pub snapshots: Vec<Summary>,
    pub expected: Option<u64>,
    pub unreadable: Vec<Unreadable>,
}

/// The snapshots that share a look.
struct Alike<'a> {
    look: Look,
    indexes: Vec<usize>,
    members: Vec<&'a Summary>,
    /// An index into `members`: the first that shows all its threads and their code.
    example: usize,
}

impl Alike<'_> {
    fn example(&self) -> &Summary {
        self.members[self.example]
    }

    fn labels(&self) -> Vec<String> {
        self.members.iter().map(|member| member.label.clone()).collect()
    }

    fn size(&self) -> usize {
        self.members.len()
    }

    /// The first member's words stand for all those that have the same finding.
    fn findings(&self) -> Vec<Finding> {
        let mut merged: Vec<Finding> = Vec::new();
        let mut places = BTreeMap::new();
        for member in &self.members {
            let mut counts = BTreeMap::new();
            for finding in &member.findings {
                let count = counts.entry((finding.kind, finding.certainty)).or_insert(0);
                *count += 1;
                let key = (finding.kind, finding.certainty, *count);
                let place = *places.entry(key).or_insert_with(|| {
                    merged.push(Finding { labels: Vec::new(), ..finding.clone() });
                    merged.len() - 1
                });
                merged[place].labels.push(member.label.clone());
            }
        }
        merged.sort_by_key(Finding::order);
        merged
    }
}

impl Gathered {
    pub fn of(snapshots: Vec<Summary>) -> Self {
        Self { snapshots, ..Self::default() }
    }

    pub fn add(&mut self, other: Self) {
        self.snapshots.extend(other.snapshots);
        self.unreadable.extend(other.unreadable);
        self.expected = self.expected.max(other.expected);
    }

    /// Sorts, and drops what was given twice.
    pub fn settle(&mut self) {
        self.snapshots.sort_by_cached_key(|summary| labels::order(&summary.label));
        for namesakes in self.snapshots.chunk_by_mut(|a, b| a.label == b.label) {
            namesakes.sort_by_cached_key(|summary| serde_json::to_string(summary).ok());
        }
        self.snapshots.dedup();
        let read: HashSet<&str> = self.snapshots.iter().map(|summary| &*summary.label).collect();
        self.unreadable.retain(|file| !read.contains(&*file.label));
        self.unreadable.sort_by_cached_key(|file| (labels::order(&file.label), file.error.clone()));
        self.unreadable.dedup();
    }

    pub fn report(mut self) -> Report {
        self.settle();
        let alike = group(&self.snapshots);
        let odd = odd::odd_groups(&alike);
        let describe = |(index, alike): (usize, &Alike<'_>)| Group {
            labels: alike.labels(),
            text: look::describe(alike.example()),
            is_odd: odd.iter().any(|(group, _)| *group == index),
            example: alike.indexes[alike.example],
            members: alike.indexes.clone(),
            findings: alike.findings(),
        };
        let groups: Vec<Group> = alike.iter().enumerate().map(describe).collect();

        // A fault or a proof outranks the mere fact that a rank differs, unless it is that rank's.
        let is_sure =
            |found: &Finding| found.kind.is_cause() && found.certainty == Certainty::Proved;
        let mut ranked: Vec<(u8, Finding)> = Vec::new();
        for (group, finding) in &odd {
            let is_explained = groups[*group].findings.iter().any(is_sure);
            ranked.push((if is_explained { 0 } else { 2 }, finding.clone()));
        }
        let missing = missing::missing_ranks(&self);
        let is_any_missing = missing.is_some();
        ranked.extend(missing.map(|finding| (3, finding)));
        for group in &groups {
            ranked.extend(group.findings.iter().map(|finding| match finding {
                _ if is_sure(finding) => (1, finding.clone()),
                _ if group.is_odd && finding.kind.is_cause() => (4, finding.clone()),
                _ => (5, finding.clone()),
            }));
        }
        if odd.is_empty() && self.snapshots.len() > 1 {
            ranked.push((6, odd::no_outlier(&alike, is_any_missing)));
        }
        ranked.sort_by_key(|(rank, finding)| (*rank, finding.order()));
        let findings = ranked.into_iter().map(|(_, finding)| finding).collect();
        let Self { snapshots, expected, unreadable } = self;
        Report { snapshots, groups, findings, expected, unreadable }
    }
}

/// Largest first, and then by their first labels.
fn group(snapshots: &[Summary]) -> Vec<Alike<'_>> {
    let lines = Lines::of(snapshots);
    let mut indexes_by_look: HashMap<Look, Vec<usize>> = HashMap::new();
    for (index, summary) in snapshots.iter().enumerate() {
        indexes_by_look.entry(Look::of(summary, &lines)).or_default().push(index);
    }
    let alike = |(look, indexes): (Look, Vec<usize>)| {
        let members: Vec<&Summary> = indexes.iter().map(|&index| &snapshots[index]).collect();
        let example = members.iter().position(|member| member.is_whole()).unwrap_or(0);
        Alike { look, indexes, members, example }
    };
    let mut groups: Vec<Alike<'_>> = indexes_by_look.into_iter().map(alike).collect();
    groups.sort_by_key(|group| (Reverse(group.size()), group.indexes[0]));
    groups
}

impl Summary {
    pub fn relabel(&mut self, label: &str) {
        label.clone_into(&mut self.label);
        self.findings.iter_mut().for_each(|finding| finding.labels = vec![label.to_owned()]);
    }

    /// Whether what it does not show is not there.
    fn is_whole(&self) -> bool {
        self.is_complete && self.findings.iter().all(|finding| finding.kind != Kind::NoVerdict)
    }

    fn has_moved(&self) -> Option<bool> {
        self.since.as_ref()?.has_moved
    }
}
