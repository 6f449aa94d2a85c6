//! The few reference nodes that a target node is compared with in a round.

use super::affinity::ClassMatch;
use super::choices::Matching;
use super::context::Context;
use super::seed::nearest;

/// How many new choices a node gets in a round.
const PROPOSALS: usize = 8;

#[derive(Debug, Default)]
pub struct Proposals {
    columns: Vec<u32>,
    /// New columns, and how strongly each is suggested.
    tally: Vec<(u32, f32)>,
}

impl Proposals {
    /// The last round's choices, then the nodes that the neighbours' matches point at.
    pub fn of(&mut self, context: &Context) -> &[u32] {
        let Self { columns, tally } = self;
        let Context { matching, row, .. } = *context;
        let Matching { target, reference, affinity, choices, is_ptx } = matching;
        let node = target.node(row);
        columns.clear();
        columns.extend(choices[row as usize].iter().map(|choice| choice.column));
        tally.clear();
        let mut suggest = |suggested: &[u32], weight: f32| {
            for &column in suggested.iter().filter(|column| !columns.contains(column)) {
                let fit = match affinity.class_match(node.class, reference.node(column).class) {
                    ClassMatch::Same => 1.0,
                    ClassMatch::Related | ClassMatch::Expansion => 0.7,
                    ClassMatch::None if node.class.is_glue() => 0.6,
                    ClassMatch::None if *is_ptx => 0.15,
                    ClassMatch::None => continue,
                };
                match tally.iter_mut().find(|entry| entry.0 == column) {
                    Some(entry) => entry.1 += fit * weight,
                    None => tally.push((column, fit * weight)),
                }
            }
        };
        for choice in node.producers.iter().flat_map(|&at| matching.likely(at).take(2)) {
            let theirs = reference.node(choice.column);
            suggest(&[choice.column], choice.probability);
            suggest(&theirs.consumers, choice.probability);
            suggest(&theirs.second_consumers, 0.4 * choice.probability);
        }
        for choice in node.consumers.iter().take(3).flat_map(|&at| matching.likely(at).take(2)) {
            let theirs = reference.node(choice.column);
            suggest(&[choice.column], 1.5 * choice.probability);
            suggest(&theirs.producers, choice.probability);
            suggest(&theirs.second_producers, 0.4 * choice.probability);
        }
        for near in [row.saturating_sub(1), (row + 1).min(target.size() - 1)] {
            suggest(&[matching.best(near).column], 0.8);
        }
        for (side, sibling) in node.siblings.into_iter().enumerate() {
            let theirs = sibling.map(|sibling| reference.node(matching.best(sibling).column));
            suggest(theirs.and_then(|theirs| theirs.siblings[1 - side]).as_slice(), 0.6);
        }
        let same_class = &reference.by_class[node.class as usize];
        suggest(nearest(same_class, context.local_centre, 2), 0.5);
        suggest(nearest(same_class, context.guide[row as usize], 1), 0.5);
        tally.sort_by(|a, b| b.1.total_cmp(&a.1));
        columns.extend(tally.iter().take(PROPOSALS).map(|entry| entry.0));
        columns
    }
}
