//! From a value's fingerprint to the nodes that have it.

use std::ops::Range;

use foldhash::HashMap;

#[derive(Debug, Default)]
pub struct Index {
    nodes: Vec<u32>,
    ranges: HashMap<u32, Range<u32>>,
}

impl Index {
    /// From each node's fingerprints, in which 0 stands for none.
    pub fn new<'a>(prints: impl Iterator<Item = &'a [u32]>) -> Self {
        let of = |(node, prints): (u64, &'a [u32])| {
            prints
                .iter()
                .filter(|&&print| print != 0)
                .map(move |&print| u64::from(print) << 32 | node)
        };
        let mut pairs: Vec<u64> = (0..).zip(prints).flat_map(of).collect();
        pairs.sort_unstable();
        pairs.dedup();
        let mut end = 0;
        let ranges = pairs.chunk_by(|a, b| a >> 32 == b >> 32).map(|same| {
            end += same.len() as u32;
            ((same[0] >> 32) as u32, end - same.len() as u32..end)
        });
        Self { ranges: ranges.collect(), nodes: pairs.iter().map(|&pair| pair as u32).collect() }
    }

    pub fn find(&self, print: u32) -> Option<Range<u32>> {
        if print == 0 { None } else { self.ranges.get(&print).cloned() }
    }

    /// In order.
    pub fn nodes(&self, found: &Range<u32>) -> &[u32] {
        &self.nodes[found.start as usize..found.end as usize]
    }
}
