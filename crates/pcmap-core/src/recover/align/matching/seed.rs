//! The first guess: for each target node, a few reference nodes that look like it and lie near
//! where the order of rare tokens puts it. No step ever looks at all pairs.

use super::Choice;
use super::likeness::{Kinship, Likeness};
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

pub fn choices(target: &Graph, reference: &Graph, likeness: &Likeness) -> Vec<Vec<Choice>> {
    let (rows, columns) = (target.size(), reference.size());
    let anchors = anchors(target, reference, likeness);
    let guide = order::guide(&anchors, &order::regrets(&anchors, columns), rows, columns);
    let pairs = look_alikes(target, reference, likeness, &guide);
    let regrets = order::regrets(&pairs, columns);
    let mut all = vec![Vec::new(); rows as usize];
    let mut regrets = regrets.iter();
    for row in pairs.chunk_by(|a, b| a.row == b.row) {
        let score = |(pair, regret): (&Pair, &f32)| 3.0 * pair.weight - regret.ln_1p();
        let mut chances: Vec<f32> = row.iter().zip(&mut regrets).map(score).collect();
        softmax(&mut chances);
        let choices =
            row.iter().zip(chances).map(|(pair, chance)| Choice { column: pair.column, chance });
        let mut choices: Vec<Choice> = choices.collect();
        choices.sort_by(|a, b| b.chance.total_cmp(&a.chance));
        all[row[0].row as usize] = choices[..choices.len().min(CHOICES)].to_vec();
    }
    all
}

/// Pairs the k-th holder of each token or class with those at about the same rank.
fn anchors(target: &Graph, reference: &Graph, likeness: &Likeness) -> Vec<Pair> {
    let mut pairs = Vec::new();
    for (row, node) in (0..).zip(&target.nodes).filter(|(_, node)| !node.class.is_glue()) {
        let class = node.class as usize;
        let tokens = likeness.target[row as usize].tokens.iter();
        let holders = tokens.map(|(token, _)| likeness.holders[token].each_ref());
        let lists = holders.chain([[&target.by_class[class], &reference.by_class[class]]]);
        let Some([ours, theirs]) = lists.min_by_key(|[ours, theirs]| ours.len().max(theirs.len()))
        else {
            continue;
        };
        let rank = ours.partition_point(|&other| other < row) * theirs.len() / ours.len();
        for &column in &theirs[rank.saturating_sub(4)..theirs.len().min(rank + 5)] {
            pairs.push(Pair {
                row,
                column,
                weight: weight(target, reference, likeness, row, column),
            });
        }
    }
    pairs
}

fn look_alikes(target: &Graph, reference: &Graph, likeness: &Likeness, guide: &[u32]) -> Vec<Pair> {
    let mut pairs = Vec::new();
    let mut columns = Vec::new();
    for ((row, node), &centre) in (0..).zip(&target.nodes).zip(guide) {
        columns.clear();
        columns.push(centre);
        columns.extend(nearest(&reference.by_class[node.class as usize], centre, 8));
        for relative in related_classes(node.class) {
            columns.extend(nearest(&reference.by_class[*relative as usize], centre, 1));
        }
        for (token, _) in &likeness.target[row as usize].tokens {
            columns.extend(nearest(&likeness.holders[token][1], centre, 3));
        }
        columns.sort_unstable();
        columns.dedup();
        pairs.extend(columns.iter().map(|&column| Pair {
            row,
            column,
            weight: weight(target, reference, likeness, row, column),
        }));
    }
    pairs
}

fn weight(target: &Graph, reference: &Graph, likeness: &Likeness, row: u32, column: u32) -> f32 {
    let class = target.node(row).class;
    let kinship = match likeness.kinship(class, reference.node(column).class) {
        Kinship::Same => 1.0,
        Kinship::Relative | Kinship::Expansion => 0.5,
        Kinship::None => 0.2,
    };
    let importance = match class {
        _ if class.is_landmark() => 1.5,
        _ if class.is_glue() => 0.5,
        _ => 1.0,
    };
    let shared: f32 = likeness.overlap(row, column).shared.iter().sum();
    let [upstream, downstream] = likeness.ancestry(row, column);
    kinship * importance * (0.4 + 0.5 * shared + 0.6 * (upstream.max(0.0) + downstream.max(0.0)))
}
