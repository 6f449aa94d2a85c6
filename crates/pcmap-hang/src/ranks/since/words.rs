//! Changes between two snapshots in sentences, and what they mean for the findings.

use super::awaited::AwaitedChange;
use super::changes::Change;
use super::warps::Warps;
use super::{Doubt, Verdict};
use crate::phrases::{Sentences, agree, plural, position};
use crate::ranges::Ranges;
use crate::ranks::phrases::{kernel_name, place, reached_by, wait_at};
use crate::report::{Certainty, Finding, Grid, Kind, Summary, Wait};

/// Sentences about single grids and sites. The counts cover them all.
const MOST_CHANGES: usize = 8;
/// Patterns of warps that a sentence names.
const MOST_PATTERNS: usize = 3;
/// Waits of one finding whose releasers are named.
const MOST_LACKING: usize = 3;

const COMPUTES: &str = "Its registers have changed, so it computes: the loop is long, or endless.";
const CHECK_THE_LOOP: &str = "Check the loop's exit test. A long loop looks the same, so weigh the time between the snapshots.";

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
        Change::Awaited(site, blocks, change) => {
            let change = match change {
                AwaitedChange::Address(before, now) => {
                    format!("has moved on from {before} to {now}")
                }
                AwaitedChange::Value(before, now) => {
                    format!("saw {}, and now sees {}", before.0, now.0)
                }
                AwaitedChange::Needs(before, now) => {
                    format!("needed {before}, and now needs {now}")
                }
                AwaitedChange::Stage(before, now) => {
                    format!("has moved on from stage {before} to stage {now}")
                }
                AwaitedChange::Arrivals(before, now) => {
                    format!("lacked {}, and now lacks {now}", plural(*before, "arrival"))
                }
                AwaitedChange::Bytes(before, now) => {
                    format!("had {before} bytes pending, and now has {now}")
                }
                AwaitedChange::Phase => "is for another phase".to_owned(),
            };
            let blocks = blocks.as_ref().map_or(String::new(), |blocks| {
                format!(", in {} {}", agree(blocks.len(), "block", "blocks"), blocks.abridged(0))
            });
            format!("The wait on {} {change}{blocks}.", wait_at(site))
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
                .evidence(is_computing.then_some(COMPUTES))
                .fix(CHECK_THE_LOOP);
            Finding { sites, ..sentences.into_finding(Kind::NoProgress, Certainty::Possible) }
        }
    }
}

/// For each of these waits, the most hopeful of its releasers, and who can reach that.
pub fn lacking(sites: impl Iterator<Item = usize>, summary: &Summary) -> Vec<String> {
    let sentence = |site: usize| {
        let site = &summary.sites[site];
        let releasers = site.released_by.as_ref()?;
        let lack = match releasers.iter().min_by_key(|releaser| releaser.threads) {
            Some(releaser) => {
                let at = position(&releaser.location);
                format!("still lacks {at}, which {}", reached_by(releaser, summary))
            }
            None => "goes on, and no code in the snapshot can end it".to_owned(),
        };
        Some(format!("The wait on {} {lack}.", wait_at(site)))
    };
    sites.filter_map(sentence).take(MOST_LACKING).collect()
}

pub fn doubt(doubt: Doubt) -> String {
    match doubt {
        Doubt::BytesOverdue(bytes) => format!(
            "It still lacks {}. A copy that was in flight would have landed by now.",
            plural(bytes, "byte")
        ),
        Doubt::LoopIsStill => "The loop's registers are the same, so it is not merely slow.".into(),
        Doubt::LoopMayBeSlow { computes: true } => COMPUTES.into(),
        Doubt::LoopMayBeSlow { computes: false } => {
            "Its registers could not be compared, so the loop may only be long.".into()
        }
        Doubt::ReleaserMayBeSlow => {
            "The threads that could end it may only be in a long loop.".into()
        }
    }
}

/// In place of a single snapshot's advice, which is to take a second.
pub fn fix(doubt: Doubt) -> Option<String> {
    let fix = match doubt {
        Doubt::BytesOverdue(_) => {
            "Check that the copies bring as many bytes as `expect_tx` is told, to this mbarrier, and that each is issued."
        }
        Doubt::LoopIsStill => "Check the loop's exit test, and the values that it reads.",
        Doubt::LoopMayBeSlow { .. } => CHECK_THE_LOOP,
        Doubt::ReleaserMayBeSlow => return None,
    };
    Some(fix.into())
}

pub fn withdrawn(finding: &Finding) -> String {
    format!("Withdrawn: {}", finding.text)
}

pub fn waited_before(saw_same_value: bool) -> String {
    let value = if saw_same_value { ", and saw the same value" } else { "" };
    format!("In the earlier snapshot, warps waited here too{value}.")
}
