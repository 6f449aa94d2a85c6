//! Sums up faults as the gate's features.

use pcmap_sass::Class;

use crate::recover::align::graph::Node;
use crate::recover::align::model::question::soften;

/// Each item is from 0, for one that is fine, to 1. A few faults count in a short routine too.
pub fn add_faults(faults: impl Iterator<Item = f32>, features: &mut Vec<f32>) {
    let (sum, count) =
        faults.fold((0.0, 0.0), |(sum, count), fault| (sum + fault.max(0.0), count + 1.0));
    features.push(2.0 * (sum / f32::max(count, 1.0)).sqrt());
    features.push(soften(sum / 4.0));
}

/// Some nodes of one side, each with its chain.
pub struct Nodes(Vec<(u32, Option<u32>)>);

impl Nodes {
    pub fn new(chains: impl Iterator<Item = Option<u32>>) -> Self {
        Self((0..).zip(chains).collect())
    }

    pub fn only(&self, is_wanted: impl Fn(u32) -> bool) -> Self {
        Self(self.0.iter().copied().filter(|&(at, _)| is_wanted(at)).collect())
    }

    /// By node, and by line. One call of `log` is a hundred nodes that any function may have, and
    /// they would outweigh the few that differ.
    pub fn add_faults(&self, fault: impl Fn(u32) -> f32, features: &mut Vec<f32>) {
        let mut worst: Vec<Option<f32>> = Vec::new();
        let each = self.0.iter().map(|&(at, chain)| {
            let (fault, line) = (fault(at), chain.map_or(0, |it| it as usize + 1));
            worst.resize(worst.len().max(line + 1), None);
            worst[line] = Some(worst[line].unwrap_or(0.0).max(fault));
            fault
        });
        add_faults(each, features);
        let percents = worst.iter().flatten().map(|fault| (100.0 * fault) as u32);
        let (sum, count) = percents.fold((0, 0), |(sum, count), it| (sum + it, count + 1));
        features.push(0.2 * (sum as f32 / count.max(1) as f32).sqrt());
    }

    pub fn add_failures(&self, fails: impl Fn(u32) -> bool, features: &mut Vec<f32>) {
        self.add_faults(|at| f32::from(fails(at)), features);
    }
}

/// No compiler adds or drops these.
pub fn has_effect(node: &Node) -> bool {
    use Class::*;
    matches!(
        node.class,
        Store | StoreShared | Atomic | AsyncCopy | Barrier | Mbarrier | Matrix | Shuffle | Call
    )
}
