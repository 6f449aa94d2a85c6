//! The first guess: for each target node, a few reference nodes that look like it and lie near
//! where the order of rare tokens puts it. No step ever looks at all pairs.

use super::affinity::{Affinity, ClassMatch};
use super::choices::Choice;
use super::order::{self, Pair};
use crate::recover::align::graph::Graph;
use crate::recover::align::network::softmax;
use crate::recover::align::related::related_classes;

/// How many choices a node starts with.
const CHOICES: usize = 14;

/// The `reach` nodes of a sorted list on either side of `centre`.
pub fn nearest(nodes: &[u32], centre: u32, reach: usize) -> &[u32] {
    let middle = nodes.partition_point(|&node| node < centre);
    &nodes[middle.saturating_sub(reach)..nodes.len().min(middle + reach)]
}

pub fn choices(target: &Graph, reference: &Graph, affinity: &Affinity) -> Vec<Vec<Choice>> {
    let (rows, columns) = (target.size(), reference.size());
    let anchors = anchors(target, reference, affinity);
    let guide = order::guide(&anchors, &order::regrets(&anchors, columns), rows, columns);
    let pairs = candidates(target, reference, affinity, &guide);
    let regrets = order::regrets(&pairs, columns);
    let mut all = vec![Vec::new(); rows as usize];
    let mut regrets = regrets.iter();
    for row in pairs.chunk_by(|a, b| a.row == b.row) {
        let score = |(pair, regret): (&Pair, &f32)| 3.0 * pair.weight - regret.ln_1p();
        let mut probabilities: Vec<f32> = row.iter().zip(&mut regrets).map(score).collect();
        softmax(&mut probabilities);
        let choices = row
            .iter()
            .zip(probabilities)
            .map(|(pair, probability)| Choice { column: pair.column, probability });
        let mut choices: Vec<Choice> = choices.collect();
        choices.sort_by(|a, b| b.probability.total_cmp(&a.probability));
        all[row[0].row as usize] = choices[..choices.len().min(CHOICES)].to_vec();
    }
    all
}

/// Pairs the k-th occurrence of each token or class with those of about the same rank.
fn anchors(target: &Graph, reference: &Graph, affinity: &Affinity) -> Vec<Pair> {
    let mut pairs = Vec::new();
    for (row, node) in (0..).zip(&target.nodes).filter(|(_, node)| !node.class.is_glue()) {
        let class = node.class as usize;
        let tokens = affinity.target[row as usize].tokens.iter();
        let occurrences = tokens.map(|(token, _)| affinity.occurrences[token].each_ref());
        let lists = occurrences.chain([[&target.by_class[class], &reference.by_class[class]]]);
        let Some([ours, theirs]) = lists.min_by_key(|[ours, theirs]| ours.len().max(theirs.len()))
        else {
            continue;
        };
        let rank = ours.partition_point(|&other| other < row) * theirs.len() / ours.len();
        for &column in &theirs[rank.saturating_sub(4)..theirs.len().min(rank + 5)] {
            pairs.push(Pair {
                row,
                column,
                weight: weight(target, reference, affinity, row, column),
            });
        }
    }
    pairs
}

fn candidates(target: &Graph, reference: &Graph, affinity: &Affinity, guide: &[u32]) -> Vec<Pair> {
    let mut pairs = Vec::new();
    let mut columns = Vec::new();
    for ((row, node), &centre) in (0..).zip(&target.nodes).zip(guide) {
        columns.clear();
        columns.push(centre);
        columns.extend(nearest(&reference.by_class[node.class as usize], centre, 8));
        for related in related_classes(node.class) {
            columns.extend(nearest(&reference.by_class[*related as usize], centre, 1));
        }
        for (token, _) in &affinity.target[row as usize].tokens {
            columns.extend(nearest(&affinity.occurrences[token][1], centre, 3));
        }
        columns.sort_unstable();
        columns.dedup();
        pairs.extend(columns.iter().map(|&column| Pair {
            row,
            column,
            weight: weight(target, reference, affinity, row, column),
        }));
    }
    pairs
}

fn weight(target: &Graph, reference: &Graph, affinity: &Affinity, row: u32, column: u32) -> f32 {
    let class = target.node(row).class;
    let class_match = match affinity.class_match(class, reference.node(column).class) {
        ClassMatch::Same => 1.0,
        ClassMatch::Related | ClassMatch::Expansion => 0.5,
        ClassMatch::None => 0.2,
    };
    let importance = match class {
        _ if class.is_landmark() => 1.5,
        _ if class.is_glue() => 0.5,
        _ => 1.0,
    };
    let shared: f32 = affinity.overlap(row, column).shared.iter().sum();
    let [upstream, downstream] = affinity.sketch_cosines(row, column);
    class_match
        * importance
        * (0.4 + 0.5 * shared + 0.6 * (upstream.max(0.0) + downstream.max(0.0)))
}
