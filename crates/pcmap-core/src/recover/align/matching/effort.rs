//! How hard the rounds try.

use crate::recover::align::model::MATCH_ROUNDS;

/// Longer routines are mostly unrolled code, and are matched in haste to keep a query short.
const MOST_NODES_WITH_CARE: u32 = 16_384;
/// Longer ones get a round less.
const MOST_NODES_FOR_THREE_ROUNDS: u32 = 65_536;

#[derive(Clone, Copy, Debug)]
pub struct Effort {
    pub rounds: usize,
    /// How many choices a node starts with, and how many new ones it gets in a round.
    pub seeds: usize,
    pub proposals: usize,
    /// How many nodes of its class on each side of its likely place may be seeds.
    pub reach: usize,
    /// A match or a line that is this likely is never looked at again for its own sake.
    pub sure: f32,
    /// A node whose match is likelier than this takes its line with no vote.
    pub plain: f32,
    /// Whether a new match makes the next round look at its neighbours.
    pub reopens_neighbours: bool,
}

impl Effort {
    pub fn for_nodes(count: u32) -> Self {
        match count <= MOST_NODES_WITH_CARE {
            true => Self {
                rounds: MATCH_ROUNDS,
                seeds: 6,
                proposals: 9,
                reach: 4,
                sure: 0.995,
                plain: f32::INFINITY,
                reopens_neighbours: true,
            },
            false => Self {
                rounds: if count <= MOST_NODES_FOR_THREE_ROUNDS { 3 } else { 2 },
                seeds: 2,
                proposals: 3,
                reach: 2,
                sure: 0.75,
                plain: 0.95,
                reopens_neighbours: false,
            },
        }
    }
}
