//! What the last round's matches say about one target node's choices.

use super::graph::Node;
use super::likeness::Kinship;
use super::matching::Matching;
use super::network::Evidence;
use super::operation::Class;
use super::order::{self, Pair};
use super::seed::nearest;

/// The ways in which another target node can relate to the current one.
const PRODUCER: usize = 0;
const SECOND_PRODUCER: usize = 1;
const CONSUMER: usize = 2;
const SECOND_CONSUMER: usize = 3;
const CONDITION: usize = 4;
const PREVIOUS: usize = 5;
const NEXT: usize = 6;
const PREVIOUS_SIBLING: usize = 7;
const NEXT_SIBLING: usize = 8;
const FIRST_CONSUMER: usize = 9;
const DESTINATION: usize = 10;
const SELF: usize = 11;
type Votes = [f32; 12];

/// How many new choices a node gets in a round.
const PROPOSALS: usize = 8;

#[derive(Debug)]
pub struct Context<'a> {
    matching: &'a Matching<'a>,
    row: u32,
    /// For each reference node: the chance that the current node's neighbours chose it.
    votes: Vec<Votes>,
    voted: Vec<u32>,
    /// For each reference node: the first target nodes that chose it, and the sum over all.
    claims: Vec<Vec<(u32, f32)>>,
    claimed: Vec<f32>,
    /// For each reference block: the mass from the current block, and from the whole target.
    from_block: Vec<f32>,
    from_all: Vec<f32>,
    /// For each target node: where the best chain passes it, and where its choices start.
    guide: Vec<u32>,
    first_pair: Vec<usize>,
    regrets: Vec<f32>,
    /// The median of what the nodes around the current one chose.
    local_centre: u32,
    tally: Vec<(u32, f32)>,
}

impl<'a> Context<'a> {
    pub fn new(matching: &'a Matching<'a>) -> Self {
        let (rows, columns) = (matching.target.size(), matching.reference.size());
        let mut claims = vec![Vec::new(); columns as usize];
        let mut claimed = vec![0.0; columns as usize];
        let mut from_all = vec![0.0; matching.reference.blocks.len()];
        let (mut pairs, mut first_pair) = (Vec::new(), Vec::new());
        for (row, choices) in (0..).zip(&matching.choices) {
            first_pair.push(pairs.len());
            let importance = importance(matching.target.node(row));
            pairs.extend(choices.iter().map(|choice| Pair {
                row,
                column: choice.column,
                weight: importance * choice.chance,
            }));
            for choice in matching.likely(row) {
                let column = choice.column as usize;
                claimed[column] += choice.chance;
                from_all[matching.reference.nodes[column].block as usize] +=
                    importance * choice.chance;
                if claims[column].len() < 16 {
                    claims[column].push((row, choice.chance));
                }
            }
        }
        let regrets = order::regrets(&pairs, columns);
        Self {
            matching,
            row: 0,
            votes: vec![Votes::default(); columns as usize],
            voted: Vec::new(),
            claims,
            claimed,
            from_block: vec![0.0; from_all.len()],
            from_all,
            guide: order::guide(&pairs, &regrets, rows, columns),
            first_pair,
            regrets,
            local_centre: 0,
            tally: Vec::new(),
        }
    }

    /// Rows must be visited in order.
    pub fn move_to(&mut self, row: u32) {
        let target = self.matching.target;
        let node = target.node(row);
        let block = &target.block_of(node).range;
        if row == block.start {
            self.count_block(self.row, |_, _| 0.0);
            self.count_block(row, |sum, mass| sum + mass);
        }
        self.row = row;
        for column in self.voted.drain(..) {
            self.votes[column as usize] = Votes::default();
        }
        self.vote(PRODUCER, &node.producers);
        self.vote(SECOND_PRODUCER, &node.second_producers);
        self.vote(CONSUMER, &node.consumers);
        self.vote(SECOND_CONSUMER, &node.second_consumers);
        self.vote(CONDITION, &node.conditions);
        self.vote(PREVIOUS, row.checked_sub(1).as_slice());
        self.vote(NEXT, Some(row + 1).filter(|&next| next < target.size()).as_slice());
        self.vote(PREVIOUS_SIBLING, node.siblings[0].as_slice());
        self.vote(NEXT_SIBLING, node.siblings[1].as_slice());
        self.vote(FIRST_CONSUMER, node.consumers.iter().find(|&&at| at > row).copied().as_slice());
        self.vote(DESTINATION, node.destination.as_slice());
        self.vote(SELF, &[row]);

        let mut around = [0; 7];
        let window = row.saturating_sub(3)..target.size().min(row + 4);
        let count = window.len();
        around
            .iter_mut()
            .zip(window)
            .for_each(|(slot, near)| *slot = self.matching.best(near).column);
        around[..count].sort_unstable();
        self.local_centre = around[count / 2];
    }

    fn count_block(&mut self, member: u32, update: impl Fn(f32, f32) -> f32) {
        let Matching { target, reference, .. } = self.matching;
        for row in target.block_of(target.node(member)).range.clone() {
            for choice in self.matching.likely(row) {
                let sum = &mut self.from_block[reference.node(choice.column).block as usize];
                *sum = update(*sum, importance(target.node(row)) * choice.chance);
            }
        }
    }

    fn vote(&mut self, relation: usize, voters: &[u32]) {
        for choice in voters.iter().flat_map(|&voter| self.matching.likely(voter)) {
            self.votes[choice.column as usize][relation] += choice.chance;
            self.voted.push(choice.column);
        }
    }

    /// The last round's choices, then the nodes that the neighbours' matches point at.
    pub fn propose(&mut self, columns: &mut Vec<u32>) {
        let Matching { target, reference, likeness, choices, is_ptx } = self.matching;
        let node = target.node(self.row);
        columns.clear();
        columns.extend(choices[self.row as usize].iter().map(|choice| choice.column));
        let tally = &mut self.tally;
        tally.clear();
        let mut suggest = |suggested: &[u32], weight: f32| {
            for &column in suggested.iter().filter(|column| !columns.contains(column)) {
                let fit = match likeness.kinship(node.class, reference.node(column).class) {
                    Kinship::Same => 1.0,
                    Kinship::Relative | Kinship::Expansion => 0.7,
                    Kinship::None if node.class.is_glue() => 0.6,
                    Kinship::None if *is_ptx => 0.15,
                    Kinship::None => continue,
                };
                match tally.iter_mut().find(|entry| entry.0 == column) {
                    Some(entry) => entry.1 += fit * weight,
                    None => tally.push((column, fit * weight)),
                }
            }
        };
        for choice in node.producers.iter().flat_map(|&at| self.matching.likely(at).take(2)) {
            let theirs = reference.node(choice.column);
            suggest(&[choice.column], choice.chance);
            suggest(&theirs.consumers, choice.chance);
            suggest(&theirs.second_consumers, 0.4 * choice.chance);
        }
        for choice in node.consumers.iter().take(3).flat_map(|&at| self.matching.likely(at).take(2))
        {
            let theirs = reference.node(choice.column);
            suggest(&[choice.column], 1.5 * choice.chance);
            suggest(&theirs.producers, choice.chance);
            suggest(&theirs.second_producers, 0.4 * choice.chance);
        }
        for near in [self.row.saturating_sub(1), (self.row + 1).min(target.size() - 1)] {
            suggest(&[self.matching.best(near).column], 0.8);
        }
        for (side, sibling) in node.siblings.into_iter().enumerate() {
            let theirs = sibling.map(|sibling| reference.node(self.matching.best(sibling).column));
            suggest(theirs.and_then(|theirs| theirs.siblings[1 - side]).as_slice(), 0.6);
        }
        let same_class = &reference.by_class[node.class as usize];
        suggest(nearest(same_class, self.local_centre, 2), 0.5);
        suggest(nearest(same_class, self.guide[self.row as usize], 1), 0.5);
        tally.sort_by(|a, b| b.1.total_cmp(&a.1));
        columns.extend(tally.iter().take(PROPOSALS).map(|entry| entry.0));
    }

    pub fn describe(&self, column: u32, evidence: &mut Evidence) {
        let ours = self.matching.target.node(self.row);
        let theirs = self.matching.reference.node(column);
        evidence.start(ours.class, theirs.class);
        self.add_looks(ours, theirs, column, evidence);
        self.add_dataflow(ours, theirs, column, evidence);
        self.add_place(ours, theirs, column, evidence);
        self.add_rivals(ours, column, evidence);
    }

    fn add_looks(&self, ours: &Node, theirs: &Node, column: u32, evidence: &mut Evidence) {
        let Matching { likeness, is_ptx, .. } = self.matching;
        let kinship = likeness.kinship(ours.class, theirs.class);
        for kind in [Kinship::Same, Kinship::Relative, Kinship::Expansion] {
            evidence.flag(kinship == kind);
        }
        evidence.flag(if *is_ptx { theirs.form == 1 } else { ours.form == theirs.form });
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

    fn votes_for(&self, columns: &[u32]) -> Votes {
        let mut sum = Votes::default();
        for &column in columns {
            sum.iter_mut().zip(&self.votes[column as usize]).for_each(|(sum, vote)| *sum += vote);
        }
        sum
    }

    fn add_dataflow(&self, ours: &Node, theirs: &Node, column: u32, evidence: &mut Evidence) {
        let itself = self.votes[column as usize];
        let producers = self.votes_for(&theirs.producers);
        let consumers = self.votes_for(&theirs.consumers);
        let share = |mass: f32, of: &[u32]| (mass / of.len().max(1) as f32).min(1.0);
        for (near, far, our_near, our_far, their_near, votes_near, votes_far) in [
            (
                PRODUCER,
                SECOND_PRODUCER,
                &ours.producers,
                &ours.second_producers,
                &theirs.producers,
                &producers,
                self.votes_for(&theirs.second_producers),
            ),
            (
                CONSUMER,
                SECOND_CONSUMER,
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
        evidence.add(consumers[PRODUCER].min(1.0));
        evidence.add(producers[CONSUMER].min(1.0));
        evidence.add(itself[FIRST_CONSUMER]);
        evidence.add(consumers[FIRST_CONSUMER]);
        evidence.add(producers[SELF]);
        evidence.add(consumers[SELF]);
        evidence.add(self.votes_for(&theirs.conditions)[CONDITION].min(1.0));
        evidence.add(producers[CONDITION].min(1.0));
        evidence.add(itself[CONDITION].min(1.0));
    }

    fn add_place(&self, ours: &Node, theirs: &Node, column: u32, evidence: &mut Evidence) {
        let Matching { target, reference, .. } = self.matching;
        let vote = |node: Option<u32>, relation: usize| {
            node.and_then(|node| self.votes.get(node as usize)).map_or(0.0, |votes| votes[relation])
        };
        for relation in [PREVIOUS, NEXT, PREVIOUS_SIBLING, NEXT_SIBLING] {
            evidence.add(vote(Some(column), relation));
        }
        evidence.add(vote(column.checked_sub(1), PREVIOUS));
        evidence.add(vote(Some(column + 1), NEXT));
        evidence.add(vote(theirs.siblings[0], PREVIOUS_SIBLING));
        evidence.add(vote(theirs.siblings[1], NEXT_SIBLING));
        let lands_alike = ours.destination.zip(theirs.destination).map(|(ours, theirs)| {
            reference.node(self.matching.best(ours).column).block == reference.node(theirs).block
        });
        evidence.flag(lands_alike == Some(true));
        evidence.add(vote(theirs.destination, DESTINATION));
        for centre in [self.guide[self.row as usize], self.local_centre] {
            evidence.add(soften(column.saturating_sub(centre) as f32 / 8.0));
            evidence.add(soften(centre.saturating_sub(column) as f32 / 8.0));
        }

        let (our_block, their_block) = (target.block_of(ours), reference.block_of(theirs));
        let in_block =
            |choice: &&super::matching::Choice| their_block.range.contains(&choice.column);
        let own: f32 = self.matching.likely(self.row).filter(in_block).map(|c| c.chance).sum();
        let own = own * importance(ours);
        let mass = (self.from_block[theirs.block as usize] - own).max(0.0);
        evidence.add(mass / our_block.range.len() as f32);
        evidence.add(mass / (self.from_all[theirs.block as usize] - own + 0.5));
        evidence.add(soften(mass));
        evidence.flag(our_block.loop_depth > their_block.loop_depth);
        evidence.flag(our_block.loop_depth < their_block.loop_depth);
        let same_class = ours.class == theirs.class;
        evidence.flag(same_class && ours.rank[0] == theirs.rank[0]);
        evidence.flag(same_class && ours.rank[1] == theirs.rank[1]);
        evidence.flag(column + 1 == their_block.range.end);
    }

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
            same_form += if rival.form == ours.form { chance } else { 0.0 };
        }
        [alike_here, alike_elsewhere, same_form, solid]
            .into_iter()
            .for_each(|mass| evidence.add(2.0 * soften(mass)));
    }
}

fn importance(node: &Node) -> f32 {
    match node.class {
        Class::Branch => 1.5,
        class if class.is_landmark() => 1.5,
        class if class.is_glue() => 0.3,
        _ => 1.0,
    }
}

/// Maps 0 and up into 0 to 1.
fn soften(value: f32) -> f32 {
    value / (1.0 + value)
}
