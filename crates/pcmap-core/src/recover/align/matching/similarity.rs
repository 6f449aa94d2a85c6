//! Whether two routines are builds of one source, judged by how consistent their matching is.

use std::ops::Range;

use foldhash::HashMap;
use pcmap_sass::Class;

use super::choices::Matching;
use crate::io::threads;
use crate::recover::align::graph::{Graph, TokenKind};
use crate::recover::align::origins::Origin;

/// The credit for a reference node that nothing chose, if it was fused into a match or is another
/// copy of one.
const INDIRECT_CREDIT: f32 = 0.8;

impl Matching<'_> {
    /// For each target node, from 0 to 1: whether its match is of its kind, has its numbers and
    /// inputs, and is fed by the matches of its producers.
    pub fn agreement(&self, origins: &[Option<Origin>]) -> Vec<f32> {
        let of = |row| {
            let shared = self.values.shared(row, self.best(row).column);
            match shared.results > 0 || shared.address {
                true => 1.0,
                false => self.agreement_in_tokens(row) * self.agreement_in_dataflow(row, origins),
            }
        };
        let part = |rows: Range<u32>| rows.map(of).collect::<Vec<_>>();
        threads::in_parts(self.target.size(), Graph::NODES_FOR_A_THREAD, part).concat()
    }

    /// From 0 to 1, for the target and for the reference.
    pub fn explained(&self, origins: &[Option<Origin>], agreement: &[f32]) -> [f32; 2] {
        let Self { target, reference, .. } = self;
        let mut explained = vec![0.0f32; reference.nodes.len()];
        let mut best_copy = HashMap::default();
        let raise = |value: &mut f32, to: f32| *value = value.max(to);
        for (row, &agreement) in (0..).zip(agreement) {
            let column = self.best(row).column;
            raise(&mut explained[column as usize], agreement);
            if let Some(key) = self.copy_key(column, origins).filter(|_| !self.is_ptx) {
                raise(best_copy.entry(key).or_default(), INDIRECT_CREDIT * agreement);
            }
        }
        for column in (0..reference.size()).rev() {
            let node = reference.node(column);
            let credit = if self.values.is_computed[column as usize]
                || self.is_ptx && self.values.is_idle(column)
            {
                1.0
            } else if !self.is_ptx {
                self.copy_key(column, origins)
                    .and_then(|key| best_copy.get(&key))
                    .copied()
                    .unwrap_or(0.0)
            } else if node.class.is_landmark() {
                0.0
            } else {
                let readers = node.consumers.iter().map(|&reader| explained[reader as usize]);
                INDIRECT_CREDIT * readers.fold(0.0, f32::max)
            };
            raise(&mut explained[column as usize], credit);
        }
        [mean(target, agreement), mean(reference, &explained)]
    }

    /// Equal for the copies that unrolling makes of a reference node.
    fn copy_key(&self, column: u32, origins: &[Option<Origin>]) -> Option<(u32, Class)> {
        Some((origins[column as usize]?.chain, self.reference.node(column).class))
    }

    fn agreement_in_tokens(&self, row: u32) -> f32 {
        let column = self.best(row).column;
        // Slots are left out: they move whenever ptxas unrolls a loop.
        let unmatched = &self.affinity.overlap(row, column).target_only[..TokenKind::Slot as usize];
        let mismatches =
            unmatched.iter().sum::<f32>() + self.affinity.target[row as usize].unshared;
        match self.affinity.kinship(row, column).fit {
            ..0.3 => 0.2,
            _ if self.is_of_same_class(row) && mismatches > 0.0 => 0.4,
            _ => 1.0,
        }
    }

    fn agreement_in_dataflow(&self, row: u32, origins: &[Option<Origin>]) -> f32 {
        let column = self.best(row).column;
        let (ours, theirs) = (self.target.node(row), self.reference.node(column));
        if ours.producers.is_empty() {
            let lacks_inputs = !theirs.producers.is_empty() && self.is_of_same_class(row);
            return if lacks_inputs { 0.0 } else { 1.0 };
        }
        let follows = |&&producer: &&u32| {
            let source = self.best(producer).column;
            let key = self.copy_key(source, origins);
            let is_copy = |&other: &u32| key.is_some() && key == self.copy_key(other, origins);
            let skips_a_step = |&second: &u32| theirs.producers.contains(&self.best(second).column);
            source == column
                || theirs.producers.contains(&source)
                || theirs.second_producers.contains(&source)
                || theirs.producers.iter().any(is_copy)
                || self.target.node(producer).producers.iter().any(skips_a_step)
        };
        (ours.producers.iter().filter(follows).count() as f32 / ours.producers.len() as f32).powi(2)
    }

    pub fn is_of_same_class(&self, row: u32) -> bool {
        self.target.node(row).class == self.reference.node(self.best(row).column).class
    }
}

/// Over the nodes that are not glue. Landmarks count double.
fn mean(graph: &Graph, values: &[f32]) -> f32 {
    let non_glue = graph.nodes.iter().zip(values).filter(|(node, _)| !node.class.is_glue());
    let (sum, count) = non_glue.fold((0.0, 0.0), |(sum, count), (node, value)| {
        let weight = if node.class.is_landmark() { 2.0 } else { 1.0 };
        (sum + weight * value, count + weight)
    });
    sum / f32::max(count, 1.0)
}
