//! The features by which a round's network scores a node's choices.

use super::choices::{Choice, Matching};
use super::context::Relation::{self, *};
use super::context::{Context, ORDERED_CHOICES, importance};
use crate::recover::align::graph::Node;
use crate::recover::align::model::question::{Question, soften};
use crate::recover::align::values::Trust;

fn rarity(nodes: &[u32]) -> f32 {
    if nodes.is_empty() { 0.0 } else { 1.0 / nodes.len() as f32 }
}

fn ratio(part: u8, whole: u8) -> f32 {
    f32::from(part) / f32::from(whole.max(1))
}

impl Matching<'_> {
    /// What the run says of a target node, whatever it is matched with.
    pub fn add_own_values(&self, row: u32, question: &mut Question) {
        let (prints, hits) = (self.values.ours(row), self.values.hits(row));
        question.flag(prints.trust == Trust::Borrowed);
        question.flag(prints.trust == Trust::Blind);
        question.flag(hits.results > 0);
        question.flag(hits.results < prints.result_count());
        question.flag(hits.operands > 0);
        question.flag(hits.operands < prints.operand_count());
        question.flag(prints.passes_on());
        let columns = self.values.columns(row);
        question.flag(!columns[2].is_empty());
        question.flag(columns[2].is_empty() && prints.address != 0);
        question.flag(!columns[3].is_empty());
        columns.into_iter().for_each(|nodes| question.add(rarity(nodes)));
    }

    /// Whether the two read and compute the same values.
    pub fn add_shared_values(&self, row: u32, column: u32, question: &mut Question) {
        let (shared, hits) = (self.values.shared(row, column), self.values.hits(row));
        let (theirs, [results, _, addresses, tests]) =
            (self.values.theirs(column), self.values.columns(row));
        question.add(ratio(shared.results, hits.results));
        question.add(if shared.results > 0 { rarity(results) } else { 0.0 });
        question.flag(results.first() == Some(&column));
        question.flag(shared.results > 0 && theirs.passes_on());
        question.add(ratio(shared.operands, hits.operands).min(1.0));
        question.add(ratio(shared.operands, theirs.operand_count()).min(1.0));
        question.flag(shared.read_from_it > 0);
        question.flag(shared.read_by_it > 0);
        question.flag(shared.address);
        question.add(if shared.address { rarity(addresses) } else { 0.0 });
        question.flag(shared.results == 0 && self.values.is_computed[column as usize]);
        question.flag(self.values.is_idle(column));
        question.flag(shared.test);
        question.flag(tests.first() == Some(&column));
        let conditions = self.values.conditions(row, column);
        question.flag(conditions.is_opposed);
        question.flag(conditions.shares_innermost);
        for count in [conditions.shared, conditions.only_ours, conditions.only_theirs] {
            question.add(soften(count.into()));
        }
    }
}

impl Context<'_> {
    pub fn ask(&self, columns: &[u32], question: &mut Question) {
        let ours = self.matching.target.node(self.row);
        question.ask_about(ours);
        self.add_own(ours, question);
        self.matching.add_own_values(self.row, question);
        for &column in columns {
            let theirs = self.matching.reference.node(column);
            question.start_choice();
            question.add_counterpart(theirs);
            self.add_affinity(ours, theirs, column, question);
            self.matching.add_shared_values(self.row, column, question);
            self.add_dataflow(ours, theirs, column, question);
            self.add_order(ours, theirs, column, question);
            self.add_block(ours, theirs, column, question);
            self.add_competition(ours, column, question);
        }
        question.end();
    }

    fn add_own(&self, ours: &Node, question: &mut Question) {
        let Matching { target, affinity, .. } = self.matching;
        question.flag(ours.form.is_uniform);
        question.flag(ours.form.is_wide);
        question.flag(ours.is_guarded);
        question.flag(ours.feeds_join);
        question.flag(ours.loop_depth > 0);
        question.flag(ours.class.is_glue());
        question.flag(ours.class.is_landmark());
        question.add(affinity.target[self.row as usize].unshared.min(1.0));
        question.add(soften(target.block_of(ours).range.len() as f32 / 16.0));
        question
            .flag(ours.consumers.first().is_some_and(|&at| target.node(at).block != ours.block));
        for regrets in &self.overview.regrets {
            question.add(soften(regrets[self.overview.first_pair[self.row as usize]]));
        }
        question.add(soften(self.sides[0].abs_diff(self.sides[1]) as f32 / 64.0));
        let next = (self.row + 1).min(target.size() - 1);
        for near in
            [&ours.producers[..], &ours.consumers, &[self.row.saturating_sub(1), next], &[self.row]]
        {
            let mass: f32 = near.iter().map(|&at| self.matching.mass(at)).sum();
            question.flag(near.is_empty());
            question.flag(near.len() > 1);
            question.add((near.len() as f32 - mass) / near.len().max(1) as f32);
        }
    }

    /// The two nodes alone, with no regard to any match.
    fn add_affinity(&self, ours: &Node, theirs: &Node, column: u32, question: &mut Question) {
        let affinity = &self.matching.affinity;
        let kinship = affinity.kinship(self.row, column);
        for (strength, are_common) in kinship.strengths.into_iter().zip(kinship.are_common) {
            question.add(strength);
            question.flag(are_common && strength == 0.0);
        }
        question.flag(ours.class == theirs.class);
        question.flag(ours.form.variant == theirs.form.variant);
        question.flag(theirs.form.is_uniform);
        question.flag(theirs.form.is_wide);
        let overlap = affinity.overlap(self.row, column);
        for weights in [overlap.shared, overlap.target_only, overlap.reference_only] {
            weights.into_iter().for_each(|weight| question.add(weight.min(2.0)));
        }
        overlap.fused.into_iter().for_each(|weight| question.add(weight.min(2.0)));
        question.add(affinity.reference[column as usize].unshared.min(1.0));
        for cosine in affinity.sketch_cosines(self.row, column) {
            question.add(cosine.max(0.0));
            question.add((10.0 * cosine - 9.0).max(0.0));
        }
        question.flag(theirs.is_guarded);
        question.flag(theirs.feeds_join);
        question.flag(ours.producers.len() != theirs.producers.len());
        question.flag(ours.consumers.len() != theirs.consumers.len());
        question.flag(theirs.consumers.len() > 1);
    }

    /// Whether what feeds and reads our node chose what feeds and reads theirs.
    fn add_dataflow(&self, ours: &Node, theirs: &Node, column: u32, question: &mut Question) {
        let itself = self.votes_at(Some(column));
        let producers = self.votes_for(&theirs.producers);
        let consumers = self.votes_for(&theirs.consumers);
        let share = |mass: f32, of: &[u32]| (mass / of.len().max(1) as f32).min(1.0);
        for (near, far, our_near, our_far, their_near, votes_near, votes_far) in [
            (
                Producer,
                SecondProducer,
                &ours.producers,
                &ours.second_producers,
                &theirs.producers,
                &producers,
                self.votes_for(&theirs.second_producers),
            ),
            (
                Consumer,
                SecondConsumer,
                &ours.consumers,
                &ours.second_consumers,
                &theirs.consumers,
                &consumers,
                self.votes_for(&theirs.second_consumers),
            ),
        ] {
            question.add(share(votes_near[near], our_near));
            question.add(share(votes_near[near], their_near));
            question.add(share(votes_far[near], our_near));
            question.add(share(itself[near], our_near));
            question.add(share(votes_near[far], their_near));
            question.add(share(votes_far[far], our_far));
            question.add(itself[far].min(1.0));
        }
        question.add(consumers[Producer].min(1.0));
        question.add(producers[Consumer].min(1.0));
        question.add(itself[FirstConsumer]);
        question.add(consumers[FirstConsumer]);
        question.add(producers[Itself]);
        question.add(consumers[Itself]);
        question.add(self.votes_for(&theirs.conditions)[Condition].min(1.0));
        question.add(producers[Condition].min(1.0));
        question.add(itself[Condition].min(1.0));
        question.add(itself[Source]);
        question.add(itself[Reader]);
        question.add(self.votes_at(theirs.source)[Source]);
        question.add(self.votes_at(theirs.reader)[Reader]);
        let columns = ours.consumers.iter().map(|&at| self.matching.best(at).column);
        question.flag(
            ours.consumers.len() > 1 && itself[Consumer] > 0.0 && columns.min() == Some(column),
        );
    }

    /// Whether it keeps the order of the code.
    fn add_order(&self, ours: &Node, theirs: &Node, column: u32, question: &mut Question) {
        let vote = |node: Option<u32>, relation: Relation| self.votes_at(node)[relation];
        for (relation, neighbour) in [
            (Previous, column.checked_sub(1)),
            (Next, Some(column + 1)),
            (PreviousSibling, theirs.siblings[0]),
            (NextSibling, theirs.siblings[1]),
            (PreviousBoundary, theirs.boundaries[0]),
            (NextBoundary, theirs.boundaries[1]),
        ] {
            question.add(vote(Some(column), relation));
            question.add(vote(neighbour, relation));
        }
        for [before, after] in [ours.boundaries, ours.siblings] {
            let [before, after] = [before, after].map(|it| it.map(|at| self.matching.best(at)));
            question.add(before.filter(|it| it.column > column).map_or(0.0, |it| it.probability));
            question.add(after.filter(|it| it.column < column).map_or(0.0, |it| it.probability));
        }
        let [before, after] = self.sides;
        let guide = self.overview.guide[self.row as usize];
        for (centre, scale) in
            [(guide, 32.0), (self.local_centre, 8.0), (before, 16.0), (after, 16.0)]
        {
            question.add(soften(column.saturating_sub(centre) as f32 / scale));
            question.add(soften(centre.saturating_sub(column) as f32 / scale));
        }
        let distance = column.abs_diff(before).min(column.abs_diff(after));
        question.add(soften(distance as f32 / 128.0));
        question.add(soften(
            self.matching
                .reference
                .node(self.local_centre)
                .block
                .index()
                .abs_diff(theirs.block.index()) as f32
                / 4.0,
        ));
    }

    fn add_block(&self, ours: &Node, theirs: &Node, column: u32, question: &mut Question) {
        let Matching { target, reference, .. } = self.matching;
        let lands_alike = ours.destination.zip(theirs.destination).map(|(ours, theirs)| {
            reference.node(self.matching.best(ours).column).block == reference.node(theirs).block
        });
        question.flag(lands_alike == Some(true));
        question.add(self.votes_at(theirs.destination)[Destination]);

        let (our_block, their_block) = (target.block_of(ours), reference.block_of(theirs));
        let in_block = |choice: &&Choice| their_block.range.contains(&choice.column);
        let own: f32 = self.matching.likely(self.row).filter(in_block).map(|c| c.probability).sum();
        let own = own * importance(ours);
        let mass = (self.from_block[theirs.block.index()] - own).max(0.0);
        question.add(mass / our_block.range.len() as f32);
        question.add(mass / (self.overview.from_all[theirs.block.index()] - own + 0.5));
        question.add(soften(mass));
        question.flag(ours.loop_depth > theirs.loop_depth);
        question.flag(ours.loop_depth < theirs.loop_depth);
        let same_class = ours.class == theirs.class;
        question.flag(same_class && ours.rank[0] == theirs.rank[0]);
        question.flag(same_class && ours.rank[1] == theirs.rank[1]);
        question.flag(column + 1 == their_block.range.end);
    }

    /// This choice's probability in the last round, and the other target nodes that chose it.
    fn add_competition(&self, ours: &Node, column: u32, question: &mut Question) {
        let (choices, overview) = (&self.matching.choices[self.row as usize], self.overview);
        let earlier = choices.iter().position(|choice| choice.column == column);
        let probability = earlier.map_or(0.0, |index| choices[index].probability);
        let ordered = earlier.filter(|&index| index < ORDERED_CHOICES);
        question.add(probability);
        question.add(probability.sqrt().sqrt());
        for regrets in &overview.regrets {
            let regret =
                ordered.map(|index| regrets[overview.first_pair[self.row as usize] + index]);
            question.add(regret.map_or(0.0, |regret| 1.0 - soften(regret)));
            question.add(regret.map_or(0.0, |regret| 1.0 - soften(regret / 8.0)));
        }
        question.add(soften((overview.claimed[column as usize] - probability).max(0.0)));
        let (mut alike_here, mut alike_elsewhere, mut same_form, mut non_glue) =
            (0.0, 0.0, 0.0, 0.0);
        for &(competitor, probability) in
            overview.claims[column as usize].iter().filter(|c| c.0 != self.row)
        {
            let competitor = self.matching.target.node(competitor);
            match (competitor.class == ours.class, competitor.block == ours.block) {
                (true, true) => alike_here += probability,
                (true, false) => alike_elsewhere += probability,
                (false, _) if competitor.class.is_glue() => {}
                (false, _) => non_glue += probability,
            }
            same_form +=
                if competitor.form.variant == ours.form.variant { probability } else { 0.0 };
        }
        [alike_here, alike_elsewhere, same_form, non_glue]
            .into_iter()
            .for_each(|mass| question.add(2.0 * soften(mass)));
    }
}
