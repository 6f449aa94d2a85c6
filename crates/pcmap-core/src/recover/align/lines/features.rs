//! The features that all of an instruction's candidate lines share. They tell the network which
//! voters to trust.

use pcmap_sass::Class;

use super::guesses::Lines;
use crate::recover::align::graph::Graph;
use crate::recover::align::matching::Matching;
use crate::recover::align::network::Features;
impl Lines<'_> {
    pub(super) fn add_shared_features(&self, row: u32, features: &mut Features) {
        let Matching { target, reference, .. } = self.matching;
        let column = self.matching.best(row).column;
        features.start(target.node(row).class, reference.node(column).class);
        self.add_disagreement(row, column, features);
        self.add_kind(row, column, features);
        self.add_place(row, column, features);
    }

    /// Signs that its best match, or the matching around it, is wrong.
    fn add_disagreement(&self, row: u32, column: u32, features: &mut Features) {
        let Matching { target, affinity, .. } = self.matching;
        let ours = target.node(row);
        let disagreement = |rows: &[u32]| {
            let values = rows.iter().filter_map(|&row| self.agreement.get(row as usize));
            values.map(|value| 1.0 - value).sum::<f32>() / rows.len().max(1) as f32
        };
        features.add(1.0 - self.matching.best(row).probability);
        features.add(2.0 * (1.0 - self.similarity));
        features.add(disagreement(&[row]));
        features.add(disagreement(&ours.producers));
        features.add(disagreement(&ours.consumers));
        features.add(disagreement(&[row.wrapping_sub(2), row.wrapping_sub(1), row + 1, row + 2]));
        let overlap = affinity.overlap(row, column);
        for weights in [overlap.shared, overlap.target_only, overlap.reference_only] {
            features.add(weights.iter().sum::<f32>().min(1.0));
        }
        features.add(affinity.target[row as usize].unshared.min(1.0));
        affinity
            .sketch_cosines(row, column)
            .into_iter()
            .for_each(|cosine| features.add(1.0 - cosine));
    }

    fn add_kind(&self, row: u32, column: u32, features: &mut Features) {
        let Matching { target, reference, .. } = self.matching;
        let (ours, theirs) = (target.node(row), reference.node(column));
        let first_consumer = ours.consumers.first();
        features.flag(ours.form.variant == theirs.form.variant);
        features.flag(ours.form.is_uniform);
        features.flag(theirs.form.is_uniform || theirs.form.is_wide);
        features.flag(ours.class != theirs.class);
        features.flag(ours.class.is_glue());
        features.flag(ours.is_guarded);
        features.flag(ours.consumers.len() > 1);
        features.flag(ours.producers.len() > theirs.producers.len());
        features.flag(first_consumer.is_some_and(|&at| target.node(at).block != ours.block));
        features.flag(first_consumer.is_some_and(|&at| at < row));
    }

    fn add_place(&self, row: u32, column: u32, features: &mut Features) {
        let Matching { target, reference, .. } = self.matching;
        let (ours, theirs) = (target.node(row), reference.node(column));
        let previous = target.node(row.saturating_sub(1));
        let previous_match = self.matching.best(row.saturating_sub(1)).column;
        let starts_block = |graph: &Graph, at| graph.block_of(graph.node(at)).range.start == at;
        let block = target.block_of(ours);
        features.flag(starts_block(target, row));
        features.flag(starts_block(reference, column));
        features.flag(previous_match + 1 == column);
        features.flag(previous_match == column);
        features.flag(reference.node(previous_match).block != theirs.block);
        features.flag(previous.class.is_glue());
        features.flag(previous.class == Class::Entry);
        features.flag(previous.class == Class::Descriptor);
        features.flag(block.range.start == 0);
        features.flag(target.node(block.last()).class == Class::Branch);
        features.flag(ours.loop_depth != theirs.loop_depth);
    }
}
