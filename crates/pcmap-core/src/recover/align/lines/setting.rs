//! What holds for all of an instruction's lines: it tells the network which witness to believe.

use super::Lines;
use crate::recover::align::graph::Graph;
use crate::recover::align::matching::Matching;
use crate::recover::align::network::Evidence;
use pcmap_sass::Class;

impl Lines<'_> {
    pub(super) fn describe_setting(&self, row: u32, evidence: &mut Evidence) {
        let Matching { target, reference, .. } = self.matching;
        let column = self.matching.best(row).column;
        evidence.start(target.node(row).class, reference.node(column).class);
        self.add_doubts(row, column, evidence);
        self.add_kind(row, column, evidence);
        self.add_place(row, column, evidence);
    }

    /// Signs that its best match, or the matching around it, is wrong.
    fn add_doubts(&self, row: u32, column: u32, evidence: &mut Evidence) {
        let Matching { target, likeness, .. } = self.matching;
        let ours = target.node(row);
        let disagreement = |rows: &[u32]| {
            let values = rows.iter().filter_map(|&row| self.agreement.get(row as usize));
            values.map(|value| 1.0 - value).sum::<f32>() / rows.len().max(1) as f32
        };
        evidence.add(1.0 - self.matching.best(row).chance);
        evidence.add(2.0 * (1.0 - self.similarity));
        evidence.add(disagreement(&[row]));
        evidence.add(disagreement(&ours.producers));
        evidence.add(disagreement(&ours.consumers));
        evidence.add(disagreement(&[row.wrapping_sub(2), row.wrapping_sub(1), row + 1, row + 2]));
        let overlap = likeness.overlap(row, column);
        for weights in [overlap.shared, overlap.target_only, overlap.reference_only] {
            evidence.add(weights.iter().sum::<f32>().min(1.0));
        }
        evidence.add(likeness.target[row as usize].foreign.min(1.0));
        likeness.ancestry(row, column).into_iter().for_each(|cosine| evidence.add(1.0 - cosine));
    }

    fn add_kind(&self, row: u32, column: u32, evidence: &mut Evidence) {
        let Matching { target, reference, .. } = self.matching;
        let (ours, theirs) = (target.node(row), reference.node(column));
        let first_consumer = ours.consumers.first();
        evidence.flag(ours.form.variant == theirs.form.variant);
        evidence.flag(ours.form.is_uniform);
        evidence.flag(theirs.form.is_uniform || theirs.form.is_wide);
        evidence.flag(ours.class != theirs.class);
        evidence.flag(ours.class.is_glue());
        evidence.flag(ours.is_guarded);
        evidence.flag(ours.consumers.len() > 1);
        evidence.flag(ours.producers.len() > theirs.producers.len());
        evidence.flag(first_consumer.is_some_and(|&at| target.node(at).block != ours.block));
        evidence.flag(first_consumer.is_some_and(|&at| at < row));
    }

    fn add_place(&self, row: u32, column: u32, evidence: &mut Evidence) {
        let Matching { target, reference, .. } = self.matching;
        let (ours, theirs) = (target.node(row), reference.node(column));
        let previous = target.node(row.saturating_sub(1));
        let previous_match = self.matching.best(row.saturating_sub(1)).column;
        let starts_block = |graph: &Graph, at| graph.block_of(graph.node(at)).range.start == at;
        let block = target.block_of(ours);
        evidence.flag(starts_block(target, row));
        evidence.flag(starts_block(reference, column));
        evidence.flag(previous_match + 1 == column);
        evidence.flag(previous_match == column);
        evidence.flag(reference.node(previous_match).block != theirs.block);
        evidence.flag(previous.class.is_glue());
        evidence.flag(previous.class == Class::Entry);
        evidence.flag(previous.class == Class::Descriptor);
        evidence.flag(block.range.start == 0);
        evidence.flag(target.node(block.last()).class == Class::Branch);
        evidence.flag(ours.loop_depth != theirs.loop_depth);
    }
}
