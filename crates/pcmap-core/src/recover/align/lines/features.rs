//! The features that all of an instruction's candidate lines share. They tell the network which
//! voters to trust.

use pcmap_sass::Class;

use super::guesses::Lines;
use crate::recover::align::graph::Graph;
use crate::recover::align::matching::Matching;
use crate::recover::align::model::question::Question;

impl Lines<'_> {
    pub(super) fn add_shared_features(&self, row: u32, question: &mut Question) {
        let Matching { target, reference, .. } = self.matching;
        let column = self.matching.best(row).column;
        question.ask_about(target.node(row));
        if !self.matching.is_ptx {
            question.add_counterpart(reference.node(column));
        }
        self.matching.add_own_values(row, question);
        self.matching.add_shared_values(row, column, question);
        self.add_disagreement(row, column, question);
        self.add_kind(row, column, question);
        self.add_place(row, column, question);
    }

    /// Of a candidate that is one PTX statement.
    pub(super) fn add_statement(&self, row: u32, column: u32, question: &mut Question) {
        let Matching { reference, affinity, values, .. } = self.matching;
        let (theirs, shared) = (reference.node(column), values.shared(row, column));
        affinity.kinship(row, column).strengths.into_iter().for_each(|it| question.add(it));
        for holds in
            [shared.results > 0, shared.read_by_it > 0, shared.read_from_it > 0, shared.test]
        {
            question.flag(holds);
        }
        question.flag(reference.block_of(theirs).last() == column);
        question.flag(theirs.feeds_join);
        question.flag(theirs.is_guarded);
        question.flag(values.is_idle(column));
        question.flag(self.origins[column as usize].is_some_and(|origin| origin.is_inherited));
        question.flag(values.conditions(row, column).is_opposed);
    }

    /// Signs that its best match, or the matching around it, is wrong.
    fn add_disagreement(&self, row: u32, column: u32, question: &mut Question) {
        let Matching { target, affinity, .. } = self.matching;
        let ours = target.node(row);
        let disagreement = |rows: &[u32]| {
            let values = rows.iter().filter_map(|&row| self.agreement.get(row as usize));
            values.map(|value| 1.0 - value).sum::<f32>() / rows.len().max(1) as f32
        };
        question.add(1.0 - self.matching.best(row).probability);
        question.add(1.0 - self.matching.mass(row));
        self.explained.into_iter().for_each(|share| question.add(2.0 * (1.0 - share)));
        for reach in [4, 32, u32::MAX] {
            question.add((4.0 * self.unmatched.mean_around(row, reach)).sqrt());
            question.add(self.outdone.mean_around(row, reach).sqrt());
        }
        question.flag(self.rivals[row as usize].is_some());
        question.add(affinity.kinship(row, column).strengths[1]);
        question.add(disagreement(&[row]));
        question.add(disagreement(&ours.producers));
        question.add(disagreement(&ours.consumers));
        question.add(disagreement(&[row.wrapping_sub(2), row.wrapping_sub(1), row + 1, row + 2]));
        let overlap = affinity.overlap(row, column);
        for weights in [overlap.shared, overlap.target_only, overlap.reference_only] {
            question.add(weights.iter().sum::<f32>().min(1.0));
        }
        question.add(affinity.target[row as usize].unshared.min(1.0));
        affinity
            .sketch_cosines(row, column)
            .into_iter()
            .for_each(|cosine| question.add(1.0 - cosine));
    }

    fn add_kind(&self, row: u32, column: u32, question: &mut Question) {
        let Matching { target, reference, .. } = self.matching;
        let (ours, theirs) = (target.node(row), reference.node(column));
        let first_consumer = ours.consumers.first();
        question.flag(ours.form.variant == theirs.form.variant);
        question.flag(ours.form.is_uniform);
        question.flag(theirs.form.is_uniform || theirs.form.is_wide);
        question.flag(ours.class != theirs.class);
        question.flag(ours.class.is_glue());
        question.flag(ours.is_guarded);
        question.flag(ours.feeds_join);
        question.flag(self.repeats[row as usize]);
        question.flag(ours.consumers.first().is_some_and(|&at| self.repeats[at as usize]));
        question.flag(target.operations[row as usize].predicates > 0);
        question.flag(target.operations[row as usize].data_words() == 0);
        question.flag(theirs.feeds_join);
        question.flag(ours.producers.is_empty());
        question.flag(ours.reader.is_none());
        question.flag(ours.reader.is_some_and(|at| target.node(at).form.is_wide));
        question.flag(ours.reader.is_some_and(|at| target.node(at).class.is_landmark()));
        question.flag(ours.reader.is_some_and(|at| target.node(at).class.is_glue()));
        question.flag(ours.source.is_some_and(|at| target.node(at).form.is_uniform));
        question.flag(ours.source.is_some_and(|at| target.node(at).block != ours.block));
        question.flag(ours.consumers.len() > 1);
        question.flag(ours.producers.len() > theirs.producers.len());
        question.flag(first_consumer.is_some_and(|&at| target.node(at).block != ours.block));
        question.flag(first_consumer.is_some_and(|&at| at < row));
    }

    fn add_place(&self, row: u32, column: u32, question: &mut Question) {
        let Matching { target, reference, .. } = self.matching;
        let (ours, theirs) = (target.node(row), reference.node(column));
        let previous = target.node(row.saturating_sub(1));
        let previous_match = self.matching.best(row.saturating_sub(1)).column;
        let starts_block = |graph: &Graph, at| graph.block_of(graph.node(at)).range.start == at;
        let block = target.block_of(ours);
        question.flag(starts_block(target, row));
        question.flag(starts_block(reference, column));
        question.flag(previous_match + 1 == column);
        question.flag(previous_match == column);
        question.flag(reference.node(previous_match).block != theirs.block);
        question.flag(previous.class.is_glue());
        question.flag(previous.class == Class::Entry);
        question.flag(previous.class == Class::Descriptor);
        question.flag(block.range.start == 0);
        question.flag(target.node(block.last()).class == Class::Branch);
        question.flag(ours.loop_depth != theirs.loop_depth);
    }
}
