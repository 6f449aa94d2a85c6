//! Many snapshots: which look alike, which stand out, and which have moved.
//!
//! A report is a function of the *set* of its summaries. Nothing that was derived from a part of
//! them is read back, so merges may come in any order and grouping.

mod behind;
mod cause;
mod fingerprint;
pub mod labels;
mod merged;
mod missing;
mod nccl;
mod odd;
mod outline;
mod packed;
mod phrases;
mod since;
mod sites;
mod steps;
mod stored;
mod trim;
mod words;

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashMap, HashSet};

use pcmap_core::Result;
use xxhash_rust::xxh3::xxh3_128;

pub use self::merged::{Group, Report};
pub use self::nccl::{CollectiveLines, collective_lines};
pub use self::packed::{Packer, Rank};
pub use self::phrases::{awaited_state, reached_by};
pub use self::since::{Progress, compare_with_earlier};
pub use self::sites::by_block;
pub use self::stored::{may_be_summary, read_stream, read_summaries};

use self::cause::{Cause, Lag, RankFinding};
use self::fingerprint::{Fingerprint, Lines};
use self::outline::Outline;
use crate::phrases::FlagNames;
use crate::report::{Certainty, Finding, Kind, Summary, Unreadable};

/// All that a report is made from.
#[derive(Clone, Debug, Default)]
pub struct Summaries {
    pub snapshots: Vec<Rank>,
    pub expected: Option<u64>,
    pub unreadable: Vec<Unreadable>,
}

/// The order of a report's findings. Within a tier, the likelier comes first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Tier {
    /// An odd rank that has a fault or a proof.
    SureOddRank,
    /// A fault or a proof, which no other rank can explain.
    Sure,
    /// A missing rank, and then the odd ones.
    Ranks,
    InOddRank,
    InOtherRanks,
    NoOutlier,
}

/// The snapshots that have the same fingerprint.
struct RankGroup<'a> {
    fingerprint: Fingerprint,
    indexes: Vec<usize>,
    members: Vec<&'a Rank>,
    /// An index into `members`: the first that shows all its threads and their code.
    example: usize,
}

impl<'a> RankGroup<'a> {
    /// `indexes` ascend, and are not empty.
    fn new(fingerprint: Fingerprint, indexes: Vec<usize>, snapshots: &'a [Rank]) -> Self {
        let members: Vec<&Rank> = indexes.iter().map(|&index| &snapshots[index]).collect();
        let example = members.iter().position(|member| member.outline.is_whole).unwrap_or(0);
        Self { fingerprint, indexes, members, example }
    }

    /// The ranks that are behind, and the rest.
    fn split(&self, lag: &Lag, snapshots: &'a [Rank]) -> [Self; 2] {
        [true, false].map(|is_behind| {
            let members =
                (0..self.size()).filter(|at| lag.members.binary_search(at).is_ok() == is_behind);
            Self::new(
                self.fingerprint.clone(),
                members.map(|at| self.indexes[at]).collect(),
                snapshots,
            )
        })
    }

    fn describe(&self, is_odd: bool) -> Group {
        Group {
            labels: self.labels(),
            text: phrases::describe(&self.example().summary()),
            is_odd,
            example: self.indexes[self.example],
            members: self.indexes.clone(),
            findings: self.findings(),
        }
    }

    fn example(&self) -> &Rank {
        self.members[self.example]
    }

    fn labels(&self) -> Vec<String> {
        self.members.iter().map(|member| member.label.clone()).collect()
    }

    fn size(&self) -> usize {
        self.members.len()
    }

    /// The members' findings, with those of one kind and certainty merged under the first one's text.
    fn findings(&self) -> Vec<Finding> {
        let mut merged: Vec<Finding> = Vec::new();
        let mut places = BTreeMap::new();
        for member in &self.members {
            let (mut counts, mut summary) = (BTreeMap::new(), None);
            for (index, &sort) in member.outline.findings.iter().enumerate() {
                let count = counts.entry(sort).or_insert(0);
                *count += 1;
                let place = *places.entry((sort, *count)).or_insert_with(|| {
                    let finding = &summary.get_or_insert_with(|| member.summary()).findings[index];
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

impl Summaries {
    pub fn of(summaries: &[Summary], packer: &Packer) -> Result<Self> {
        let snapshots = summaries.iter().map(|summary| packer.pack(summary));
        Ok(Self { snapshots: snapshots.collect::<Result<_>>()?, ..Self::default() })
    }

    pub fn add(&mut self, other: Self) {
        self.snapshots.extend(other.snapshots);
        self.unreadable.extend(other.unreadable);
        self.expected = self.expected.max(other.expected);
    }

    /// Sorts, and drops what was given twice.
    fn settle(&mut self) {
        self.snapshots.sort_by_cached_key(|summary| labels::order(&summary.label));
        for same_label in self.snapshots.chunk_by_mut(|a, b| a.label == b.label) {
            // By a hash, since any number of ranks may have one label.
            same_label.sort_by_cached_key(|rank| xxh3_128(&rank.json()));
        }
        self.snapshots.dedup_by(|a, b| a.label == b.label && a.json() == b.json());
        let read: HashSet<&str> = self.snapshots.iter().map(|summary| &*summary.label).collect();
        self.unreadable.retain(|file| !read.contains(&*file.label));
        self.unreadable.sort_by_cached_key(|file| (labels::order(&file.label), file.error.clone()));
        self.unreadable.dedup();
    }

    /// Compares each snapshot with the earlier one of its label, and gives the labels that have no
    /// single one. One snapshot on each side is a pair, whatever their labels.
    pub fn compare_with(&mut self, mut earlier: Self, packer: &Packer) -> Result<Vec<String>> {
        self.settle();
        earlier.settle();
        let is_pair = (self.snapshots.len(), earlier.snapshots.len()) == (1, 1);
        let same_label = earlier.snapshots.chunk_by(|a, b| a.label == b.label);
        let by_label: HashMap<_, _> = same_label.map(|all| (&all[0].label, all)).collect();
        let mut unpaired = Vec::new();
        for rank in &mut self.snapshots {
            let paired = if is_pair {
                Some(&*earlier.snapshots)
            } else {
                by_label.get(&rank.label).copied()
            };
            if let Some([earlier]) = paired {
                let mut summary = rank.summary();
                compare_with_earlier(&mut summary, &earlier.summary());
                *rank = packer.pack(&summary)?;
            } else {
                unpaired.push(rank.label.clone());
            }
        }
        Ok(unpaired)
    }

    pub fn report(mut self, flags: &FlagNames) -> Report {
        self.settle();
        let lines = Lines::of(self.snapshots.iter().map(|rank| &*rank.outline));
        let alike = group(&self.snapshots, &lines);
        let (odd, missing) = (odd::odd_groups(&alike), missing::missing_ranks(&self));
        // Behind a rank that is gone or elsewhere, its neighbours fall behind too.
        let is_explained = (odd.iter().map(|(_, finding)| finding).chain(&missing))
            .any(|finding| finding.certainty <= Certainty::Likely);
        let is_any_missing = missing.is_some();
        let mut ranked = Vec::from_iter(missing.map(|it| (Tier::Ranks, words::word(it, flags))));

        let mut odd_indexes = HashSet::new();
        for (index, finding) in odd {
            let mut causes = alike[index].members.iter().flat_map(|rank| rank.outline.causes());
            let tier = if causes.any(is_sure) { Tier::SureOddRank } else { Tier::Ranks };
            ranked.push((tier, words::word(finding, flags)));
            odd_indexes.insert(index);
        }
        let mut groups = Vec::new();
        for (index, group) in alike.iter().enumerate() {
            let is_odd = odd_indexes.contains(&index);
            let lag = if is_odd || is_explained { None } else { behind::lag(group, &lines) };
            let Some(mut lag) = lag else {
                groups.push(group.describe(is_odd));
                continue;
            };
            lag.is_clear &= !is_any_missing && odd_indexes.is_empty();
            let [behind, rest] = group.split(&lag, &self.snapshots);
            let certainty = if lag.is_clear { Certainty::Likely } else { Certainty::Possible };
            let finding = RankFinding {
                cause: Cause::Behind(&behind, &lag),
                certainty,
                labels: behind.labels(),
            };
            ranked.push((Tier::Ranks, words::word(finding, flags)));
            let mut described = behind.describe(true);
            described.text += &format!("; behind, and needs {}", lag.own.needs);
            groups.extend([described, rest.describe(false)]);
        }
        groups.sort_by_key(|group| (Reverse(group.members.len()), group.members[0]));

        for group in &groups {
            ranked.extend(group.findings.iter().map(|finding| match finding {
                _ if is_sure((finding.kind, finding.certainty)) => (Tier::Sure, finding.clone()),
                _ if group.is_odd && finding.kind.is_cause() => (Tier::InOddRank, finding.clone()),
                _ => (Tier::InOtherRanks, finding.clone()),
            }));
        }
        if self.snapshots.len() > 1 && !groups.iter().any(|group| group.is_odd) {
            let values = behind::values(&alike[0], &lines).filter(|_| !is_any_missing);
            let finding = odd::no_outlier(&alike, is_any_missing, values);
            ranked.push((Tier::NoOutlier, words::word(finding, flags)));
        }
        ranked.sort_by_key(|(tier, finding)| (*tier, finding.order()));
        let findings = ranked.into_iter().map(|(_, finding)| finding).collect();
        let Self { snapshots, expected, unreadable } = self;
        Report { snapshots, groups, findings, expected, unreadable }
    }
}

fn is_sure((kind, certainty): (Kind, Certainty)) -> bool {
    kind == Kind::Fault || kind.is_cause() && certainty == Certainty::Proved
}

/// Largest first, and then by their first labels.
fn group<'a>(snapshots: &'a [Rank], lines: &Lines<'_>) -> Vec<RankGroup<'a>> {
    let mut by_outline: HashMap<&Outline, Vec<usize>> = HashMap::new();
    for (index, rank) in snapshots.iter().enumerate() {
        by_outline.entry(&rank.outline).or_default().push(index);
    }
    let mut by_fingerprint: HashMap<Fingerprint, Vec<usize>> = HashMap::new();
    for (outline, indexes) in by_outline {
        by_fingerprint.entry(Fingerprint::of(outline, lines)).or_default().extend(indexes);
    }
    let alike = |(fingerprint, mut indexes): (Fingerprint, Vec<usize>)| {
        indexes.sort_unstable();
        RankGroup::new(fingerprint, indexes, snapshots)
    };
    let mut groups: Vec<RankGroup<'_>> = by_fingerprint.into_iter().map(alike).collect();
    groups.sort_by_key(|group| (Reverse(group.size()), group.indexes[0]));
    groups
}

impl Summary {
    pub fn relabel(&mut self, label: &str) {
        label.clone_into(&mut self.label);
        self.findings.iter_mut().for_each(|finding| finding.labels = vec![label.to_owned()]);
    }
}
