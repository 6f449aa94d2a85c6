//! The features by which a round's network scores one choice.

use super::affinity::ClassMatch;
use super::choices::{Choice, Matching};
use super::context::Relation::{self, *};
use super::context::{Context, importance};
use crate::recover::align::graph::Node;
use crate::recover::align::network::Features;

impl Context<'_> {
    pub fn describe(&self, column: u32, features: &mut Features) {
        let ours = self.matching.target.node(self.row);
        let theirs = self.matching.reference.node(column);
        features.start(ours.class, theirs.class);
        self.add_affinity(ours, theirs, column, features);
        self.add_dataflow(ours, theirs, column, features);
        self.add_place(ours, theirs, column, features);
        self.add_competition(ours, column, features);
    }

    /// The two nodes alone, with no regard to any match.
    fn add_affinity(&self, ours: &Node, theirs: &Node, column: u32, features: &mut Features) {
        let affinity = &self.matching.affinity;
        let class_match = affinity.class_match(ours.class, theirs.class);
        for kind in [ClassMatch::Same, ClassMatch::Related, ClassMatch::Expansion] {
            features.flag(class_match == kind);
        }
        features.flag(ours.form.variant == theirs.form.variant);
        features.flag(ours.form.is_uniform);
        features.flag(theirs.form.is_uniform || theirs.form.is_wide);
        let overlap = affinity.overlap(self.row, column);
        for weights in [overlap.shared, overlap.target_only, overlap.reference_only] {
            weights.into_iter().for_each(|weight| features.add(weight.min(2.0)));
        }
        overlap.fused.into_iter().for_each(|weight| features.add(weight.min(2.0)));
        features.add(affinity.reference[column as usize].unshared.min(1.0));
        features.add(affinity.target[self.row as usize].unshared.min(1.0));
        for cosine in affinity.sketch_cosines(self.row, column) {
            features.add(cosine.max(0.0));
            features.add((10.0 * cosine - 9.0).max(0.0));
        }
        features.flag(ours.is_guarded != theirs.is_guarded);
        features.flag(ours.producers.is_empty());
        features.flag(ours.consumers.is_empty());
        features.flag(ours.producers.len() != theirs.producers.len());
        features.flag(ours.consumers.len() != theirs.consumers.len());
        features.flag(theirs.consumers.len() > 1);
        features.flag(ours.class.is_glue());
        features.flag(ours.class.is_landmark());
    }

    /// Whether what feeds and reads our node chose what feeds and reads theirs.
    fn add_dataflow(&self, ours: &Node, theirs: &Node, column: u32, features: &mut Features) {
        let itself = self.votes[column as usize];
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
            features.add(share(votes_near[near], our_near));
            features.add(share(votes_near[near], their_near));
            features.add(share(votes_far[near], our_near));
            features.add(share(itself[near], our_near));
            features.add(share(votes_near[far], their_near));
            features.add(share(votes_far[far], our_far));
            features.add(itself[far].min(1.0));
        }
        features.add(consumers[Producer].min(1.0));
        features.add(producers[Consumer].min(1.0));
        features.add(itself[FirstConsumer]);
        features.add(consumers[FirstConsumer]);
        features.add(producers[Itself]);
        features.add(consumers[Itself]);
        features.add(self.votes_for(&theirs.conditions)[Condition].min(1.0));
        features.add(producers[Condition].min(1.0));
        features.add(itself[Condition].min(1.0));
    }

    /// Whether it keeps the order of the code, and its blocks.
    fn add_place(&self, ours: &Node, theirs: &Node, column: u32, features: &mut Features) {
        let Matching { target, reference, .. } = self.matching;
        let vote = |node: Option<u32>, relation: Relation| {
            node.and_then(|node| self.votes.get(node as usize)).map_or(0.0, |votes| votes[relation])
        };
        for relation in [Previous, Next, PreviousSibling, NextSibling] {
            features.add(vote(Some(column), relation));
        }
        features.add(vote(column.checked_sub(1), Previous));
        features.add(vote(Some(column + 1), Next));
        features.add(vote(theirs.siblings[0], PreviousSibling));
        features.add(vote(theirs.siblings[1], NextSibling));
        let lands_alike = ours.destination.zip(theirs.destination).map(|(ours, theirs)| {
            reference.node(self.matching.best(ours).column).block == reference.node(theirs).block
        });
        features.flag(lands_alike == Some(true));
        features.add(vote(theirs.destination, Destination));
        for centre in [self.guide[self.row as usize], self.local_centre] {
            features.add(soften(column.saturating_sub(centre) as f32 / 8.0));
            features.add(soften(centre.saturating_sub(column) as f32 / 8.0));
        }

        let (our_block, their_block) = (target.block_of(ours), reference.block_of(theirs));
        let in_block = |choice: &&Choice| their_block.range.contains(&choice.column);
        let own: f32 = self.matching.likely(self.row).filter(in_block).map(|c| c.probability).sum();
        let own = own * importance(ours);
        let mass = (self.from_block[theirs.block.index()] - own).max(0.0);
        features.add(mass / our_block.range.len() as f32);
        features.add(mass / (self.from_all[theirs.block.index()] - own + 0.5));
        features.add(soften(mass));
        features.flag(ours.loop_depth > theirs.loop_depth);
        features.flag(ours.loop_depth < theirs.loop_depth);
        let same_class = ours.class == theirs.class;
        features.flag(same_class && ours.rank[0] == theirs.rank[0]);
        features.flag(same_class && ours.rank[1] == theirs.rank[1]);
        features.flag(column + 1 == their_block.range.end);
    }

    /// This choice's probability in the last round, and the other target nodes that chose it.
    fn add_competition(&self, ours: &Node, column: u32, features: &mut Features) {
        let choices = &self.matching.choices[self.row as usize];
        let earlier = choices.iter().position(|choice| choice.column == column);
        let probability = earlier.map_or(0.0, |index| choices[index].probability);
        let regret = earlier.map(|index| self.regrets[self.first_pair[self.row as usize] + index]);
        features.add(probability);
        features.add(probability.sqrt().sqrt());
        features.add(regret.map_or(0.0, |regret| 1.0 - soften(regret)));
        features.add(regret.map_or(0.0, |regret| 1.0 - soften(regret / 8.0)));
        features.add(soften((self.claimed[column as usize] - probability).max(0.0)));
        let (mut alike_here, mut alike_elsewhere, mut same_form, mut non_glue) =
            (0.0, 0.0, 0.0, 0.0);
        for &(competitor, probability) in
            self.claims[column as usize].iter().filter(|c| c.0 != self.row)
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
            .for_each(|mass| features.add(2.0 * soften(mass)));
    }
}

/// Maps 0 and up into 0 to 1.
fn soften(value: f32) -> f32 {
    value / (1.0 + value)
}
