//! Sets of warps across the blocks of one grid.

use std::collections::BTreeMap;

use crate::ranges::Ranges;
use crate::report::Site;

/// No block has more warps.
const MOST_WARPS: usize = 64;
/// Patterns that a sentence names.
const MOST_NAMED: usize = 3;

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
        let blocks = self.0.entry(warp).or_default();
        *blocks = blocks.union(more);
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

    /// "warp 1-2 of block 0,7".
    pub fn phrase(&self) -> String {
        let all = Vec::from_iter(&self.0);
        let pattern = |alike: &[(&u64, &Ranges)]| {
            let warps: Ranges = alike.iter().map(|(warp, _)| **warp).collect();
            format!("warp {} of block {}", warps.abridged(0), alike[0].1.abridged(0))
        };
        let mut patterns: Vec<String> = all.chunk_by(|a, b| a.1 == b.1).map(pattern).collect();
        if patterns.len() > MOST_NAMED {
            patterns.splice(MOST_NAMED.., ["...".to_owned()]);
        }
        patterns.join("; ")
    }
}
