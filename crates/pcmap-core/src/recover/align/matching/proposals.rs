//! The few reference nodes that a target node is compared with in a round.

use super::choices::Matching;
use super::context::Context;
use super::seed::nearest;

/// A column that is suggested less strongly than this is not worth scoring.
const LEAST_WEIGHT: f32 = 0.12;

#[derive(Debug, Default)]
pub struct Proposals {
    columns: Vec<u32>,
    /// New columns, and how strongly each is suggested.
    tally: Vec<(u32, f32)>,
    /// For each column: one more than its index in `tally`, or `u8::MAX` if it is a choice already.
    entries: Vec<u8>,
}

impl Proposals {
    /// The last round's choices, then the nodes that its values and its neighbours' matches point at.
    pub fn of(&mut self, context: &Context) -> &[u32] {
        let Context { matching, row, .. } = *context;
        self.entries.resize(matching.reference.nodes.len(), 0);
        self.columns.clear();
        self.columns.extend(matching.choices[row as usize].iter().map(|choice| choice.column));
        self.columns.iter().for_each(|&column| self.entries[column as usize] = u8::MAX);
        self.suggest_by_dataflow(matching, row);
        self.suggest_by_place(context);
        let [results, operands, addresses, tests] = matching.values.columns(row);
        for (nodes, weight) in [(results, 1.5), (addresses, 1.5), (operands, 0.5), (tests, 1.0)] {
            self.suggest(nearest(nodes, context.local_centre, 2), weight);
            self.suggest(nearest(nodes, context.overview.guide[row as usize], 1), 0.5 * weight);
        }
        self.suggest(&results[..results.len().min(1)], 1.0);

        let Self { columns, tally, entries } = self;
        columns.iter().for_each(|&column| entries[column as usize] = 0);
        // Glue can come from any statement.
        let least_fit = if matching.target.node(row).class.is_glue() { 0.4 } else { 0.0 };
        for (column, weight) in &mut *tally {
            entries[*column as usize] = 0;
            *weight *= matching.affinity.kinship(row, *column).fit.max(least_fit);
        }
        tally.retain(|entry| entry.1 >= LEAST_WEIGHT);
        let most = matching.effort.proposals;
        if tally.len() > most {
            tally.select_nth_unstable_by(most, |a, b| b.1.total_cmp(&a.1));
        }
        columns.extend(tally.drain(..).take(most).map(|entry| entry.0));
        columns
    }

    fn suggest(&mut self, columns: &[u32], weight: f32) {
        for &column in columns {
            let entry = &mut self.entries[column as usize];
            match *entry {
                u8::MAX => {}
                0 if self.tally.len() < 250 => {
                    self.tally.push((column, weight));
                    *entry = self.tally.len() as u8;
                }
                0 => {}
                known => self.tally[usize::from(known) - 1].1 += weight,
            }
        }
    }

    fn suggest_by_dataflow(&mut self, matching: &Matching, row: u32) {
        let (node, reference) = (matching.target.node(row), matching.reference);
        for choice in node.producers.iter().take(4).flat_map(|&at| matching.likely(at).take(2)) {
            let theirs = reference.node(choice.column);
            self.suggest(&[choice.column], choice.probability);
            self.suggest(&theirs.consumers, choice.probability);
            self.suggest(&theirs.second_consumers, 0.4 * choice.probability);
            self.suggest(theirs.reader.as_slice(), 0.5 * choice.probability);
        }
        for choice in node.consumers.iter().take(3).flat_map(|&at| matching.likely(at).take(2)) {
            let theirs = reference.node(choice.column);
            self.suggest(&[choice.column], 1.5 * choice.probability);
            self.suggest(&theirs.producers, choice.probability);
            self.suggest(&theirs.second_producers, 0.4 * choice.probability);
            if node.class.is_copy() {
                let inputs = reference.inputs.of(choice.column).iter().take(16);
                for input in inputs.filter(|input| reference.node(input.writer).class.is_copy()) {
                    self.suggest(&[input.writer], 0.8 * choice.probability);
                }
            }
        }
    }

    fn suggest_by_place(&mut self, context: &Context) {
        let Context { matching, row, .. } = *context;
        let Matching { target, reference, .. } = matching;
        let node = target.node(row);
        for near in [row.saturating_sub(1), (row + 1).min(target.size() - 1)] {
            self.suggest(&[matching.best(near).column], 0.8);
        }
        let same_class = &reference.by_class[node.class as usize];
        for side in 0..2 {
            let theirs = node.siblings[side].map(|at| reference.node(matching.best(at).column));
            self.suggest(theirs.and_then(|theirs| theirs.siblings[1 - side]).as_slice(), 0.6);
            if let Some(boundary) = node.boundaries[side].map(|at| matching.best(at).column) {
                self.suggest(nearest(same_class, boundary + 1 - side as u32, 1), 0.4);
                self.suggest(&[boundary], 0.4);
            }
        }
        if node.feeds_join && node.class.is_copy() {
            let end = reference.block_of(reference.node(context.local_centre)).last();
            self.suggest(&[end], 1.5);
        }
        self.suggest(nearest(same_class, context.local_centre, 2), 0.5);
        for centre in context.sides.into_iter().chain([context.overview.guide[row as usize]]) {
            self.suggest(nearest(same_class, centre, 1), 0.4);
        }
        for &related in matching.affinity.related_classes(row) {
            self.suggest(
                nearest(&reference.by_class[related as usize], context.local_centre, 1),
                0.4,
            );
        }
    }
}
