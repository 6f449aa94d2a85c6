//! Sets of warps across the blocks of one grid.

use std::collections::BTreeMap;

use crate::ranges::Ranges;
use crate::report::Site;

/// No block has more warps.
const MOST_WARPS: usize = 64;

/// For each warp's number in its block, the blocks.
#[derive(Debug, Default)]
pub struct Warps(BTreeMap<u64, Ranges>);

impl Warps {
    /// `None` if the summary does not list them.
    pub fn of(site: &Site) -> Option<Self> {
        let mut warps = Self::default();
        for members in &site.members {
            for warp in members.warps.iter().take(MOST_WARPS) {
                warps.insert(warp, &members.blocks);
            }
        }
        (!site.members.is_empty()).then_some(warps)
    }

    fn insert(&mut self, warp: u64, more: &Ranges) {
        self.0.entry(warp).or_default().add(more);
    }

    pub fn add(&mut self, other: &Self) {
        other.0.iter().for_each(|(&warp, blocks)| self.insert(warp, blocks));
    }

    pub fn without(&self, other: &Self) -> Self {
        let rest = |(&warp, blocks): (&u64, &Ranges)| {
            (warp, other.0.get(&warp).map_or_else(|| blocks.clone(), |gone| blocks.without(gone)))
        };
        Self(self.0.iter().map(rest).filter(|(_, blocks)| !blocks.is_empty()).collect())
    }

    pub fn count(&self) -> u64 {
        self.0.values().map(Ranges::len).fold(0, u64::saturating_add)
    }

    /// Runs of warps that are in it for the same blocks, each with those blocks.
    pub fn patterns(&self) -> Vec<(Ranges, &Ranges)> {
        let all = Vec::from_iter(&self.0);
        let runs = all.chunk_by(|a, b| a.1 == b.1);
        runs.map(|run| (run.iter().map(|(warp, _)| **warp).collect(), run[0].1)).collect()
    }
}
