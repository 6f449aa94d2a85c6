//! How far each rank has got, by the counters that it polls.

use super::sites::{by_block, seen, suspects, target};
use crate::ranges::Ranges;
use crate::report::{Comparison, Needs, Summary, Wait};

/// What some blocks of a suspect need of a counter.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Step {
    /// An index into the outline's suspects.
    pub suspect: usize,
    pub blocks: Ranges,
    pub needs: Needs,
    /// As [`target`].
    pub target: u64,
    pub seen: Option<u64>,
}

impl Step {
    pub fn all(summary: &Summary) -> Vec<Self> {
        let mut steps = Vec::new();
        for (suspect, site) in suspects(summary).enumerate().filter(|it| it.1.wait == Wait::Poll) {
            steps.extend(by_block(site, summary).iter().filter_map(|awaits| {
                let (blocks, needs) = (awaits.blocks.clone(), awaits.needs?);
                Some(Self { suspect, blocks, needs, target: target(needs)?, seen: seen(awaits) })
            }));
        }
        steps
    }

    /// Whether the value has come, so that the wait is about to end.
    pub fn is_met(&self) -> bool {
        self.seen.is_some_and(|seen| match self.needs.test {
            Comparison::Eq => seen == self.target,
            _ => seen >= self.target,
        })
    }
}
