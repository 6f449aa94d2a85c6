//! The features by which a round's network scores one choice.

use super::context::Relation::{self, *};
use super::context::{Context, importance};
use super::likeness::Kinship;
use super::{Choice, Matching};
use crate::recover::align::graph::Node;
use crate::recover::align::network::Evidence;

impl Context<'_> {
    pub fn describe(&self, column: u32, evidence: &mut Evidence) {
        let ours = self.matching.target.node(self.row);
        let theirs = self.matching.reference.node(column);
        evidence.start(ours.class, theirs.class);
        self.add_looks(ours, theirs, column, evidence);
        self.add_dataflow(ours, theirs, column, evidence);
        self.add_place(ours, theirs, column, evidence);
        self.add_rivals(ours, column, evidence);
    }

    /// The two nodes alone, with no regard to any match.
    fn add_looks(&self, ours: &Node, theirs: &Node, column: u32, evidence: &mut Evidence) {
        let likeness = &self.matching.likeness;
        let kinship = likeness.kinship(ours.class, theirs.class);
        for kind in [Kinship::Same, Kinship::Relative, Kinship::Expansion] {
            evidence.flag(kinship == kind);
        }
        evidence.flag(ours.form.variant == theirs.form.variant);
        evidence.flag(ours.form.is_uniform);
        evidence.flag(theirs.form.is_uniform || theirs.form.is_wide);
        let overlap = likeness.overlap(self.row, column);
        for weights in [overlap.shared, overlap.target_only, overlap.reference_only] {
            weights.into_iter().for_each(|weight| evidence.add(weight.min(2.0)));
        }
        overlap.fused.into_iter().for_each(|weight| evidence.add(weight.min(2.0)));
        evidence.add(likeness.reference[column as usize].foreign.min(1.0));
        evidence.add(likeness.target[self.row as usize].foreign.min(1.0));
        for cosine in likeness.ancestry(self.row, column) {
            evidence.add(cosine.max(0.0));
            evidence.add((10.0 * cosine - 9.0).max(0.0));
        }
        evidence.flag(ours.is_guarded != theirs.is_guarded);
        evidence.flag(ours.producers.is_empty());
        evidence.flag(ours.consumers.is_empty());
        evidence.flag(ours.producers.len() != theirs.producers.len());
        evidence.flag(ours.consumers.len() != theirs.consumers.len());
        evidence.flag(theirs.consumers.len() > 1);
        evidence.flag(ours.class.is_glue());
        evidence.flag(ours.class.is_landmark());
    }

    /// Whether what feeds and reads our node chose what feeds and reads theirs.
    fn add_dataflow(&self, ours: &Node, theirs: &Node, column: u32, evidence: &mut Evidence) {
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
            evidence.add(share(votes_near[near], our_near));
            evidence.add(share(votes_near[near], their_near));
            evidence.add(share(votes_far[near], our_near));
            evidence.add(share(itself[near], our_near));
            evidence.add(share(votes_near[far], their_near));
            evidence.add(share(votes_far[far], our_far));
            evidence.add(itself[far].min(1.0));
        }
        evidence.add(consumers[Producer].min(1.0));
        evidence.add(producers[Consumer].min(1.0));
        evidence.add(itself[FirstConsumer]);
        evidence.add(consumers[FirstConsumer]);
        evidence.add(producers[Itself]);
        evidence.add(consumers[Itself]);
        evidence.add(self.votes_for(&theirs.conditions)[Condition].min(1.0));
        evidence.add(producers[Condition].min(1.0));
        evidence.add(itself[Condition].min(1.0));
    }

    /// Whether it keeps the order of the code, and its blocks.
    fn add_place(&self, ours: &Node, theirs: &Node, column: u32, evidence: &mut Evidence) {
        let Matching { target, reference, .. } = self.matching;
        let vote = |node: Option<u32>, relation: Relation| {
            node.and_then(|node| self.votes.get(node as usize)).map_or(0.0, |votes| votes[relation])
        };
        for relation in [Previous, Next, PreviousSibling, NextSibling] {
            evidence.add(vote(Some(column), relation));
        }
        evidence.add(vote(column.checked_sub(1), Previous));
        evidence.add(vote(Some(column + 1), Next));
        evidence.add(vote(theirs.siblings[0], PreviousSibling));
        evidence.add(vote(theirs.siblings[1], NextSibling));
        let lands_alike = ours.destination.zip(theirs.destination).map(|(ours, theirs)| {
            reference.node(self.matching.best(ours).column).block == reference.node(theirs).block
        });
        evidence.flag(lands_alike == Some(true));
        evidence.add(vote(theirs.destination, Destination));
        for centre in [self.guide[self.row as usize], self.local_centre] {
            evidence.add(soften(column.saturating_sub(centre) as f32 / 8.0));
            evidence.add(soften(centre.saturating_sub(column) as f32 / 8.0));
        }

        let (our_block, their_block) = (target.block_of(ours), reference.block_of(theirs));
        let in_block = |choice: &&Choice| their_block.range.contains(&choice.column);
        let own: f32 = self.matching.likely(self.row).filter(in_block).map(|c| c.chance).sum();
        let own = own * importance(ours);
        let mass = (self.from_block[theirs.block.index()] - own).max(0.0);
        evidence.add(mass / our_block.range.len() as f32);
        evidence.add(mass / (self.from_all[theirs.block.index()] - own + 0.5));
        evidence.add(soften(mass));
        evidence.flag(ours.loop_depth > theirs.loop_depth);
        evidence.flag(ours.loop_depth < theirs.loop_depth);
        let same_class = ours.class == theirs.class;
        evidence.flag(same_class && ours.rank[0] == theirs.rank[0]);
        evidence.flag(same_class && ours.rank[1] == theirs.rank[1]);
        evidence.flag(column + 1 == their_block.range.end);
    }

    /// What the last round made of this choice, and who else wants it.
    fn add_rivals(&self, ours: &Node, column: u32, evidence: &mut Evidence) {
        let choices = &self.matching.choices[self.row as usize];
        let earlier = choices.iter().position(|choice| choice.column == column);
        let chance = earlier.map_or(0.0, |index| choices[index].chance);
        let regret = earlier.map(|index| self.regrets[self.first_pair[self.row as usize] + index]);
        evidence.add(chance);
        evidence.add(chance.sqrt().sqrt());
        evidence.add(regret.map_or(0.0, |regret| 1.0 - soften(regret)));
        evidence.add(regret.map_or(0.0, |regret| 1.0 - soften(regret / 8.0)));
        evidence.add(soften((self.claimed[column as usize] - chance).max(0.0)));
        let (mut alike_here, mut alike_elsewhere, mut same_form, mut solid) = (0.0, 0.0, 0.0, 0.0);
        for &(rival, chance) in self.claims[column as usize].iter().filter(|c| c.0 != self.row) {
            let rival = self.matching.target.node(rival);
            match (rival.class == ours.class, rival.block == ours.block) {
                (true, true) => alike_here += chance,
                (true, false) => alike_elsewhere += chance,
                (false, _) if rival.class.is_glue() => {}
                (false, _) => solid += chance,
            }
            same_form += if rival.form.variant == ours.form.variant { chance } else { 0.0 };
        }
        [alike_here, alike_elsewhere, same_form, solid]
            .into_iter()
            .for_each(|mass| evidence.add(2.0 * soften(mass)));
    }
}

/// Maps 0 and up into 0 to 1.
fn soften(value: f32) -> f32 {
    value / (1.0 + value)
}
