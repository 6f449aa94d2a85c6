//! Whether two routines are builds of one source, judged by how consistent their matching is.

use std::collections::HashMap;

use pcmap_sass::Class;

use super::affinity::ClassMatch;
use super::choices::Matching;
use crate::recover::align::graph::{Graph, TokenKind};
use crate::recover::align::origins::Origin;

/// The credit for a reference node that nothing chose, if it was fused into a match or is another
/// copy of one.
const INDIRECT_CREDIT: f32 = 0.8;

impl Matching<'_> {
    /// For each target node, from 0 to 1: whether its match is of its kind, has its numbers and
    /// inputs, and is fed by the matches of its producers.
    pub fn agreement(&self, origins: &[Option<Origin>]) -> Vec<f32> {
        let of = |row| self.agreement_in_tokens(row) * self.agreement_in_dataflow(row, origins);
        (0..self.target.size()).map(of).collect()
    }

    /// From 0 to 1. Both sides must be explained: a small kernel fits inside any large one.
    pub fn similarity(&self, origins: &[Option<Origin>], agreement: &[f32]) -> f32 {
        let Self { target, reference, .. } = self;
        let mut explained = vec![0.0f32; reference.nodes.len()];
        let mut best_copy = HashMap::new();
        let raise = |value: &mut f32, to: f32| *value = value.max(to);
        let rows = (0..).zip(agreement).filter(|&(row, _)| !target.node(row).class.is_glue());
        for (row, &agreement) in rows {
            let column = self.best(row).column;
            raise(&mut explained[column as usize], agreement);
            if let Some(key) = self.copy_key(column, origins) {
                raise(best_copy.entry(key).or_default(), INDIRECT_CREDIT * agreement);
            }
            for &producer in reference.node(column).producers.iter().filter(|_| self.is_ptx) {
                if !reference.node(producer).class.is_landmark() {
                    raise(&mut explained[producer as usize], INDIRECT_CREDIT * agreement);
                }
            }
        }
        for (column, value) in (0..).zip(&mut explained).filter(|_| !self.is_ptx) {
            let credit = self.copy_key(column, origins).and_then(|key| best_copy.get(&key));
            raise(value, credit.copied().unwrap_or(0.0));
        }
        (mean(target, agreement) * mean(reference, &explained)).sqrt()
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
        match self.class_match_of(row) {
            ClassMatch::Same | ClassMatch::Related if mismatches > 0.0 => 0.4,
            ClassMatch::None => 0.2,
            _ => 1.0,
        }
    }

    fn agreement_in_dataflow(&self, row: u32, origins: &[Option<Origin>]) -> f32 {
        let column = self.best(row).column;
        let (ours, theirs) = (self.target.node(row), self.reference.node(column));
        if ours.producers.is_empty() {
            let lacks_inputs =
                !theirs.producers.is_empty() && self.class_match_of(row) == ClassMatch::Same;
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

    fn class_match_of(&self, row: u32) -> ClassMatch {
        let theirs = self.reference.node(self.best(row).column);
        self.affinity.class_match(self.target.node(row).class, theirs.class)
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
