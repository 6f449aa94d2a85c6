//! The first guess: for each target node, a few reference nodes that have its values, or that look
//! like it and lie near where such nodes put it. No step ever looks at all pairs.

use super::choices::{Choice, Choices, Matching};
use super::order::{self, Pair};
use crate::io::threads;
use crate::recover::align::graph::Graph;
use crate::recover::align::model::network::softmax;

const ANCHORS: usize = 3;

/// The `reach` nodes of a sorted list on either side of `centre`.
pub fn nearest(nodes: &[u32], centre: u32, reach: usize) -> &[u32] {
    let middle = nodes.partition_point(|&node| node < centre);
    &nodes[middle.saturating_sub(reach)..nodes.len().min(middle + reach)]
}

pub fn choices(matching: &Matching) -> Vec<Choices> {
    let (rows, columns) = (matching.target.size(), matching.reference.size());
    let anchors = best_pairs(matching, ANCHORS.min(matching.effort.seeds), |row, columns| {
        add_anchors(matching, row, columns)
    });
    let guide = order::guide(
        &anchors,
        &order::regrets(&anchors, columns, 4.0 * order::JUMP),
        rows,
        columns,
    );
    let sure = sure_pairs(matching);
    let pairs = best_pairs(matching, matching.effort.seeds, |row, columns| {
        let centre = guide[row as usize];
        add_candidates(matching, row, centre, columns);
        // The guide knows one order, and a whole branch may stand elsewhere.
        if let Some(other) = local_centre(&sure, row).filter(|it| it.abs_diff(centre) > 64) {
            add_candidates(matching, row, other, columns);
        }
    });
    let regrets = order::regrets(&pairs, columns, 4.0 * order::JUMP);
    let mut regrets = regrets.iter();
    let of_row = |row: &[Pair]| {
        let score = |(pair, regret): (&Pair, &f32)| 3.0 * pair.weight - regret.ln_1p();
        let mut probabilities: Vec<f32> = row.iter().zip(&mut regrets).map(score).collect();
        softmax(&mut probabilities);
        let choice =
            |(pair, probability): (&Pair, f32)| Choice { column: pair.column, probability };
        let mut choices: Choices = row.iter().zip(probabilities).map(choice).collect();
        choices.sort_by(|a, b| b.probability.total_cmp(&a.probability));
        choices
    };
    pairs.chunk_by(|a, b| a.row == b.row).map(of_row).collect()
}

/// For each row in order, the `count` heaviest of the columns that `suggest` adds.
fn best_pairs(
    matching: &Matching,
    count: usize,
    suggest: impl Fn(u32, &mut Vec<u32>) + Sync,
) -> Vec<Pair> {
    let parts = threads::in_parts(matching.target.size(), Graph::NODES_FOR_A_THREAD, |rows| {
        let (mut pairs, mut columns, mut weighed) = (Vec::new(), Vec::new(), Vec::new());
        for row in rows {
            suggest(row, &mut columns);
            // The first is the likeliest place, which decides among look-alikes.
            let Some(&centre) = columns.first() else { continue };
            columns.sort_unstable();
            columns.dedup();
            weighed.extend(columns.drain(..).map(|column| {
                let weight = weight(matching, row, column);
                (
                    weight - 0.03 * (column.abs_diff(centre) + 1).ilog2() as f32,
                    Pair { row, column, weight },
                )
            }));
            if weighed.len() > count {
                weighed.select_nth_unstable_by(count, |a, b| b.0.total_cmp(&a.0));
            }
            pairs.extend(weighed.drain(..).take(count).map(|(_, pair)| pair));
        }
        pairs
    });
    parts.concat()
}

/// The nodes with its values if they are few. Else the k-th occurrence of its rarest token or of its
/// class is paired with those of about the same rank.
fn add_anchors(matching: &Matching, row: u32, columns: &mut Vec<u32>) {
    let Matching { target, reference, affinity, values, .. } = matching;
    let class = target.node(row).class;
    if class.is_glue() {
        return;
    }
    let [results, _, addresses, _] = values.columns(row);
    if let Some(few) = [addresses, results].into_iter().find(|it| (1..=4).contains(&it.len())) {
        return columns.extend(few);
    }
    let tokens = affinity.target[row as usize].tokens.iter();
    let occurrences = tokens.map(|(token, _)| affinity.occurrences[token].each_ref());
    let by_class = [&target.by_class[class as usize], &reference.by_class[class as usize]];
    let lists = occurrences.chain([by_class]).filter(|[_, theirs]| !theirs.is_empty());
    if let Some([ours, theirs]) = lists.min_by_key(|[ours, theirs]| ours.len().max(theirs.len())) {
        let rank = ours.partition_point(|&other| other < row) * theirs.len() / ours.len();
        columns.push(theirs[rank]);
        columns.extend(&theirs[rank.saturating_sub(3)..theirs.len().min(rank + 4)]);
    }
}

/// The rows whose result or address only one reference node has, with that node.
fn sure_pairs(matching: &Matching) -> Vec<(u32, u32)> {
    let only = |row| match matching.values.columns(row) {
        [_, _, &[only], _] | [&[only], ..] => Some((row, only)),
        _ => None,
    };
    let rows =
        (0..matching.target.size()).filter(|&row| !matching.target.node(row).class.is_glue());
    rows.filter_map(only).collect()
}

/// The median of where the nearest sure pairs put a row.
fn local_centre(sure: &[(u32, u32)], row: u32) -> Option<u32> {
    let middle = sure.partition_point(|pair| pair.0 < row);
    let start = middle.saturating_sub(2).min(sure.len().checked_sub(5)?);
    let mut columns: [u32; 5] = std::array::from_fn(|index| sure[start + index].1);
    columns.sort_unstable();
    Some(columns[2])
}

fn add_candidates(matching: &Matching, row: u32, centre: u32, columns: &mut Vec<u32>) {
    let Matching { target, reference, affinity, values, .. } = matching;
    columns.push(centre);
    columns.extend(nearest(
        &reference.by_class[target.node(row).class as usize],
        centre,
        matching.effort.reach,
    ));
    for &related in affinity.related_classes(row) {
        columns.extend(nearest(&reference.by_class[related as usize], centre, 1));
    }
    for (token, _) in affinity.target[row as usize].tokens.iter().filter(|it| it.1 > 0.3) {
        columns.extend(nearest(&affinity.occurrences[token][1], centre, 2));
    }
    values.columns(row).into_iter().for_each(|nodes| columns.extend(nearest(nodes, centre, 2)));
}

fn weight(matching: &Matching, row: u32, column: u32) -> f32 {
    let Matching { target, affinity, values, .. } = matching;
    let importance = match target.node(row).class {
        class if class.is_landmark() => 1.5,
        class if class.is_glue() => 0.5,
        _ => 1.0,
    };
    let tokens: f32 = affinity.overlap(row, column).shared.iter().sum();
    let [upstream, downstream] = affinity.sketch_cosines(row, column);
    let shared = values.shared(row, column);
    let same_values = f32::from(shared.results.min(1) + u8::from(shared.address))
        + 0.3 * f32::from(shared.operands.min(2) + u8::from(shared.test));
    let conditions = values.conditions(row, column);
    let same_path =
        if conditions.is_opposed { 0.6 } else { 1.0 + 0.03 * f32::from(conditions.shared) };
    affinity.kinship(row, column).fit
        * importance
        * same_path
        * (0.4 + 0.5 * tokens + 0.6 * (upstream.max(0.0) + downstream.max(0.0)) + same_values)
}
