//! Whether two routines are builds of one source, told by how well their matching holds together.

use super::Matching;
use super::likeness::Kinship;
use crate::recover::align::graph::{Graph, TokenKind};

impl Matching<'_> {
    /// For each target node, from 0 to 1: whether its match is of its kind, has its numbers and
    /// inputs, and is fed by the matches of its producers.
    pub fn agreement(&self) -> Vec<f32> {
        let Matching { target, reference, likeness, .. } = self;
        let of = |row: u32| {
            let column = self.best(row).column;
            let (ours, theirs) = (target.node(row), reference.node(column));
            let kinship = likeness.kinship(ours.class, theirs.class);
            let follows = |&&producer: &&u32| {
                let source = self.best(producer).column;
                source == column
                    || theirs.producers.contains(&source)
                    || theirs.second_producers.contains(&source)
                    || target
                        .node(producer)
                        .producers
                        .iter()
                        .any(|&second| theirs.producers.contains(&self.best(second).column))
            };
            let dataflow = match ours.producers.len() {
                0 => f32::from(u8::from(theirs.producers.is_empty() || kinship != Kinship::Same)),
                count => {
                    (ours.producers.iter().filter(follows).count() as f32 / count as f32).powi(2)
                }
            };
            let unmatched = likeness.overlap(row, column).target_only;
            // Slots are left out: they move whenever ptxas unrolls a loop.
            let strays = unmatched[..TokenKind::Slot as usize].iter().sum::<f32>()
                + likeness.target[row as usize].foreign;
            let looks = match kinship {
                Kinship::Same | Kinship::Relative if strays > 0.0 => 0.4,
                Kinship::None => 0.2,
                _ => 1.0,
            };
            dataflow * looks
        };
        (0..target.size()).map(of).collect()
    }

    /// From 0 to 1. Both sides must be explained: a small kernel fits inside any large one.
    pub fn similarity(&self, agreement: &[f32]) -> f32 {
        let Matching { target, reference, .. } = self;
        let mut explained = vec![0.0f32; reference.nodes.len()];
        for (row, &agreement) in
            (0..).zip(agreement).filter(|(row, _)| !target.node(*row).class.is_glue())
        {
            let column = self.best(row).column;
            explained[column as usize] = explained[column as usize].max(agreement);
            // What was fused into a match is explained with it.
            for &producer in reference.node(column).producers.iter().filter(|_| self.is_ptx) {
                if !reference.node(producer).class.is_landmark() {
                    explained[producer as usize] =
                        explained[producer as usize].max(0.8 * agreement);
                }
            }
        }
        let mean = |graph: &Graph, values: &[f32]| {
            let solid = graph.nodes.iter().zip(values).filter(|(node, _)| !node.class.is_glue());
            let (sum, count) = solid.fold((0.0, 0.0), |(sum, count), (node, value)| {
                let weight = if node.class.is_landmark() { 2.0 } else { 1.0 };
                (sum + weight * value, count + weight)
            });
            sum / f32::max(count, 1.0)
        };
        (mean(target, agreement) * mean(reference, &explained)).sqrt()
    }
}
