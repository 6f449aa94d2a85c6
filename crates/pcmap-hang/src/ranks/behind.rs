//! Among ranks that wait at one place, who needs an earlier value than the rest.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use super::RankGroup;
use super::cause::{Lag, ValueEvidence};
use super::fingerprint::Lines;
use super::nccl::Pattern;
use super::odd::is_small;
use super::outline::{Outline, SuspectSite};
use super::steps::Step;

/// NCCL has at most this many channels, each a block.
const MOST_COLUMNS: usize = 64;
/// Values further apart than this are addresses or hashes, or a counter has wrapped.
const LARGEST_GAP: u64 = 1 << 24;

/// One block's step at one place, in each member that has it. Blocks count their steps apart.
struct Column<'a> {
    block: u64,
    /// With indexes into the group's members.
    cells: Vec<(usize, &'a Step)>,
}

/// Those in which most of the group has a step.
fn columns<'a>(group: &RankGroup<'a>, lines: &Lines<'_>) -> impl Iterator<Item = Column<'a>> {
    // Each pair of ranks counts its own sends.
    let is_shared = |site: &SuspectSite| {
        site.collective.as_ref().is_none_or(|it| it.pattern != Pattern::SendRecv)
    };
    let mut numbers = HashMap::new();
    let mut places: HashMap<&Outline, Vec<Option<usize>>> = HashMap::new();
    let (mut keys, mut steps) = (BTreeSet::new(), Vec::new());
    for (member, rank) in group.members.iter().enumerate().filter(|it| !it.1.steps.is_empty()) {
        let places = places.entry(&rank.outline).or_insert_with(|| {
            let number = |site| {
                let next = numbers.len();
                is_shared(site).then(|| *numbers.entry(lines.place(site)).or_insert(next))
            };
            rank.outline.suspects.iter().map(number).collect()
        });
        let key = |step: &Step| places[step.suspect].zip(step.blocks.iter().next());
        keys.extend(rank.steps.iter().filter_map(key));
        steps.push((member, places.clone(), &*rank.steps));
    }
    let column = move |(place, block)| {
        let cells = steps.iter().filter_map(|(member, places, steps)| {
            let is_here =
                |it: &&Step| places[it.suspect] == Some(place) && it.blocks.contains(block);
            Some((*member, steps.iter().find(is_here)?))
        });
        Column { block, cells: cells.collect() }
    };
    let size = group.size();
    keys.into_iter().take(MOST_COLUMNS).map(column).filter(move |it| 2 * it.cells.len() > size)
}

/// How the lowest of some values stands to the rest.
enum Spread {
    /// A few have `low`, and most of the rest have `usual`.
    Outlier { low: u64, usual: u64 },
    /// Each is one step further than the last, as in a ring that has stopped at `low`.
    Staircase { low: u64, next: u64 },
}

/// `values` are in the order of the ranks.
fn spread(values: &[u64]) -> Option<Spread> {
    let mut counts = BTreeMap::new();
    values.iter().for_each(|&value| *counts.entry(value).or_insert(0) += 1);
    let levels = Vec::from_iter(counts.keys().copied());
    let (low, lowest) = counts.pop_first()?;
    let (usual, most) = counts.into_iter().max_by_key(|&(_, count)| count)?;
    let rest = values.len() - lowest;
    if usual - low > LARGEST_GAP {
        return None;
    }
    if 2 * most > rest && is_small(lowest, most) {
        return Some(Spread::Outlier { low, usual });
    }
    // A value that rises or falls with the rank, or could be a rank's number, is likely made of it.
    let is_by_rank = low <= values.len() as u64
        || values.len() > 2 && (values.is_sorted() || values.iter().rev().is_sorted());
    let is_even = levels.len() == values.len()
        && levels.windows(2).all(|pair| pair[1] - pair[0] == levels[1] - low);
    (is_even && !is_by_rank).then(|| Spread::Staircase { low, next: levels[1] })
}

impl Column<'_> {
    fn targets(&self) -> Vec<u64> {
        self.cells.iter().map(|(_, step)| step.target).collect()
    }

    fn lag(&self, group: &RankGroup<'_>) -> Option<Lag> {
        let (low, theirs, is_staircase) = match spread(&self.targets())? {
            Spread::Outlier { low, usual } => (low, usual, false),
            Spread::Staircase { low, next } => (low, next, true),
        };
        let at = |target| self.cells.iter().filter(move |(_, step)| step.target == target);
        let has_moved = |member: usize| group.members[member].has_moved;
        if at(low).any(|&(member, step)| step.is_met() || has_moved(member) == Some(true)) {
            return None;
        }
        let peers = at(theirs).count();
        let is_still = self.cells.iter().all(|&(member, _)| has_moved(member) == Some(false));
        // They have got just as far as the laggard can have let them, so it is the same counter.
        let is_held_back = at(theirs).all(|(_, step)| step.seen.is_some_and(|seen| seen < theirs))
            && at(theirs).any(|(_, step)| step.seen.is_some_and(|seen| seen.abs_diff(low) <= 1));
        let is_unanimous = peers >= 3 && at(low).count() + peers == self.cells.len();
        Some(Lag {
            members: at(low).map(|(member, _)| *member).collect(),
            own: at(low).next()?.1.clone(),
            theirs: at(theirs).next()?.1.clone(),
            peers,
            block: Some(self.block),
            is_staircase,
            is_still,
            is_clear: is_still && is_held_back && is_unanimous,
        })
    }
}

/// `None` also if blocks or places disagree on who is behind: they then wait for someone else.
pub(super) fn lag(group: &RankGroup<'_>, lines: &Lines<'_>) -> Option<Lag> {
    let (mut found, mut count): (Option<Lag>, _) = (None, 0);
    for column in columns(group, lines) {
        count += 1;
        match (&found, column.lag(group)) {
            (Some(first), Some(lag)) if first.members != lag.members => return None,
            (None, lag) => found = lag,
            _ => {}
        }
    }
    found.map(|lag| Lag { block: lag.block.filter(|_| count > 1), ..lag })
}

/// What the values tell where nobody is behind.
pub(super) fn values(group: &RankGroup<'_>, lines: &Lines<'_>) -> Option<ValueEvidence> {
    columns(group, lines).find_map(|column| {
        let targets = column.targets();
        let (&low, &high) = (targets.iter().min()?, targets.iter().max()?);
        if low != high {
            return Some(ValueEvidence::NeedsDiffer { low, high });
        }
        let seen: Vec<u64> =
            column.cells.iter().map(|(_, step)| step.seen).collect::<Option<_>>()?;
        let Spread::Outlier { low, usual } = spread(&seen)? else { return None };
        let starved = column.cells.iter().filter(|(_, step)| step.seen == Some(low));
        let labels = starved.map(|&(member, _)| group.members[member].label.clone()).collect();
        Some(ValueEvidence::SawLess { labels, needs: column.cells[0].1.needs, low, usual })
    })
}
