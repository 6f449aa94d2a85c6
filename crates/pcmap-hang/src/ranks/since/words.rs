//! Changes between two snapshots in sentences, and what they mean for the findings.

use super::Verdict;
use super::changes::{AwaitedChange, Change};
use super::warps::Warps;
use crate::phrases::{Sentences, agree, plural};
use crate::ranges::Ranges;
use crate::ranks::phrases::{kernel_name, place, wait_at};
use crate::report::{Certainty, Finding, Grid, Kind, Summary, Wait};

/// Sentences about single grids and sites. The counts cover them all.
const MOST_CHANGES: usize = 8;
/// Patterns of warps that a sentence names.
const MOST_PATTERNS: usize = 3;

pub fn changes(changes: &[Change<'_>]) -> Vec<String> {
    let Some(more @ 2..) = changes.len().checked_sub(MOST_CHANGES - 1) else {
        return changes.iter().map(change).collect();
    };
    let first = changes[..MOST_CHANGES - 1].iter().map(change);
    first.chain([format!("There are {more} more changes.")]).collect()
}

fn change(change: &Change<'_>) -> String {
    let name = |grid: &Grid| kernel_name(grid.kernel.as_deref().unwrap_or_default());
    let blocks = |grid, blocks: &Ranges, verb: &str| {
        let (number, have) = (plural(blocks.len(), "block"), agree(blocks.len(), "has", "have"));
        format!("{number} of {} {have} {verb}: {}.", name(grid), blocks.abridged(0))
    };
    match change {
        Change::GridFinished(grid) => format!("A launch of {} has finished.", name(grid)),
        Change::GridStarted(grid) => format!("A launch of {} is new.", name(grid)),
        Change::BlocksFinished(grid, which) => blocks(grid, which, "finished"),
        Change::BlocksStarted(grid, which) => blocks(grid, which, "started"),
        Change::RanOn(grid) => format!("Threads of {} have run on.", name(grid)),
        Change::WarpsLeft { site, count: number, which } => {
            let which = which.as_ref().map(|it| format!(": {}", warps(it))).unwrap_or_default();
            let (warps, have) = (plural(*number, "warp"), agree(*number, "has", "have"));
            let what = if site.wait == Wait::Loop { "" } else { "the wait on " };
            format!("{warps} {have} left {what}{}{which}.", wait_at(site))
        }
        Change::Awaited(site, change) => {
            let change = match change {
                AwaitedChange::Address(before, now) => {
                    format!("has moved on from {before} to {now}")
                }
                AwaitedChange::Value(before, now) => {
                    format!("saw {}, and now sees {}", before.0, now.0)
                }
                AwaitedChange::Phase => "is for another phase".to_owned(),
            };
            format!("The wait on {} {change}.", wait_at(site))
        }
    }
}

/// "warp 1-2 of block 0,7".
fn warps(warps: &Warps) -> String {
    let pattern = |(warps, blocks): (Ranges, &Ranges)| {
        format!("warp {} of block {}", warps.abridged(0), blocks.abridged(0))
    };
    let mut patterns = Vec::from_iter(warps.patterns().into_iter().map(pattern));
    if patterns.len() > MOST_PATTERNS {
        patterns.splice(MOST_PATTERNS.., ["...".to_owned()]);
    }
    patterns.join("; ")
}

pub fn verdict(verdict: Verdict, later: &Summary) -> Finding {
    match verdict {
        Verdict::Moved => {
            Sentences::new("It has moved since the earlier snapshot, so it was slow and not stuck.")
                .fix("If it may have stopped in between, compare a third snapshot with this one.")
                .into_finding(Kind::NoHangEvident, Certainty::Likely)
        }
        Verdict::NoProgress { sites, is_computing } => {
            let at =
                place(&later.sites[sites[0]]).map_or(String::new(), |at| format!(", as at {at}"));
            let sentences = Sentences::new(format!("No block has finished since the earlier snapshot, and no warp has left its loop or wait{at}."))
                .evidence(is_computing.then_some("Its registers have changed, so it computes: the loop is long, or endless."))
                .fix("Check the loop's exit test. A long loop looks the same, so weigh the time between the snapshots.");
            Finding { sites, ..sentences.into_finding(Kind::NoProgress, Certainty::Possible) }
        }
    }
}

pub fn withdrawn(finding: &Finding) -> String {
    format!("Withdrawn: {}", finding.text)
}

pub fn waited_before(saw_same_value: bool) -> String {
    let value = if saw_same_value { ", and saw the same value" } else { "" };
    format!("In the earlier snapshot, warps waited here too{value}.")
}
