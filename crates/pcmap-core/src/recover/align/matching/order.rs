//! Order as a prior: the heaviest chain of pairs that runs forward on both sides.

/// What a chain pays to go back.
pub const JUMP: f64 = 12.0;

/// A possible match of target node `row` with reference node `column`.
#[derive(Clone, Copy, Debug)]
pub struct Pair {
    pub row: u32,
    pub column: u32,
    pub weight: f32,
}

/// For each pair, the weight that the best chain loses if it must pass through that pair.
///
/// `pairs` are in order of row, and every column is below `columns`. A chain may go back to any
/// column at the cost of a `jump`, since a whole branch can stand elsewhere on the other side.
pub fn regrets(pairs: &[Pair], columns: u32, jump: f64) -> Vec<f32> {
    let before = sweep(pairs, columns, jump);
    let mirror = |pair: &Pair| Pair { column: columns - 1 - pair.column, ..*pair };
    let after = sweep(&pairs.iter().rev().map(mirror).collect::<Vec<_>>(), columns, jump);
    let best = before.iter().copied().fold(0.0, f64::max);
    let through = pairs.iter().zip(before).zip(after.into_iter().rev());
    through
        .map(|((pair, before), after)| {
            (best - before - after + f64::from(pair.weight)).max(0.0) as f32
        })
        .collect()
}

/// The weight of the best chain that ends with each pair, by a Fenwick tree of prefix maxima.
fn sweep(pairs: &[Pair], columns: u32, jump: f64) -> Vec<f64> {
    let mut tree = vec![0.0f64; columns as usize + 1];
    let mut totals = Vec::with_capacity(pairs.len());
    let mut most = 0.0f64;
    for row in pairs.chunk_by(|a, b| a.row == b.row) {
        for pair in row {
            let (mut at, mut best) = (pair.column as usize, (most - jump).max(0.0));
            while at > 0 {
                best = if tree[at] > best { tree[at] } else { best };
                at &= at - 1;
            }
            totals.push(best + f64::from(pair.weight));
        }
        for (pair, &total) in row.iter().zip(&totals[totals.len() - row.len()..]) {
            most = most.max(total);
            let mut at = pair.column as usize + 1;
            while at < tree.len() && tree[at] < total {
                tree[at] = total;
                at += at & at.wrapping_neg();
            }
        }
    }
    totals
}

/// For each row, the column where the best chain passes it, by interpolation.
pub fn guide(pairs: &[Pair], regrets: &[f32], rows: u32, columns: u32) -> Vec<u32> {
    let mut chain = vec![(-1i64, -1i64)];
    for (pair, _) in pairs.iter().zip(regrets).filter(|(_, regret)| **regret < 1e-4) {
        let point = (i64::from(pair.row), i64::from(pair.column));
        if chain.last().is_some_and(|last| last.0 < point.0) {
            chain.push(point);
        }
    }
    chain.push((rows.into(), columns.into()));
    let mut guide = Vec::with_capacity(rows as usize);
    for step in chain.windows(2) {
        let ((row, column), (end_row, end_column)) = (step[0], step[1]);
        let between = |at: i64| match end_column > column {
            true => column + (at - row) * (end_column - column) / (end_row - row),
            false if at - row < end_row - at => column,
            false => end_column,
        };
        guide.extend(
            (row.max(0)..end_row).map(|at| between(at).clamp(0, i64::from(columns) - 1) as u32),
        );
    }
    guide
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_pair_out_of_order_costs_the_pairs_that_it_crosses() {
        let pairs = [(0, 0, 1.0), (1, 5, 0.5), (2, 2, 1.0), (4, 4, 1.0)]
            .map(|(row, column, weight)| Pair { row, column, weight });
        let regrets = regrets(&pairs, 6, f64::INFINITY);
        assert_eq!(regrets, [0.0, 1.5, 0.0, 0.0]);
        assert_eq!(guide(&pairs, &regrets, 5, 6), [0, 1, 2, 3, 4]);
    }
}
