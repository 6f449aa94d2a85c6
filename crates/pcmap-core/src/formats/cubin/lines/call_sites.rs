//! Turns ptxas's numbers for call sites into rows of the table.
//!
//! ptxas can lose count: it may count a row that it dropped for having the address and line number
//! of the one before, or miss one that it added where a callee starts. Every later number then names
//! the wrong caller, or the row itself. But a call site is first used by the row after it, at the
//! same address, which shows how far off the numbers are.

use foldhash::HashMap;

use super::row::Row;

/// Stands for a call site that can't be told.
pub(super) const UNKNOWN: u32 = u32::MAX;
/// How far the count may have moved with no later call site to show it.
const MOST_UNSEEN: i64 = 2;

/// From one of ptxas's numbers on, how much too high they are.
#[derive(Clone, Copy)]
struct Drift {
    from: u32,
    by: i64,
}

/// Returns whether any number was off.
pub(super) fn renumber(rows: &mut [Row]) -> bool {
    let mut known = HashMap::default();
    let mut drifts = vec![Drift { from: 0, by: 0 }];
    let mut was_off = false;
    for (index, previous) in (0..rows.len()).zip(0u32..) {
        let Row { call_site: number, offset, line, .. } = rows[index];
        if number == 0 {
            continue;
        }
        let row = *known.entry(number).or_insert_with(|| {
            let is_newest = drifts.last().is_some_and(|latest| latest.from < number);
            if is_newest && rows[..index].last().is_some_and(|before| before.offset == offset) {
                drifts.push(Drift { from: number, by: i64::from(number) - i64::from(previous) });
                return previous;
            }
            earlier_call_site(number, line, &rows[..index], &drifts)
        });
        was_off |= row != number;
        rows[index].call_site = row;
    }
    was_off
}

/// A call site whose first use was dropped. It therefore has the `line` of the row that uses it now.
fn earlier_call_site(number: u32, line: u32, rows: &[Row], drifts: &[Drift]) -> u32 {
    let after = drifts.partition_point(|drift| drift.from <= number);
    let before = drifts[after - 1].by;
    let later = drifts.get(after).map_or(before, |drift| drift.by);
    let row_under = |drift: i64| {
        let row = u32::try_from(i64::from(number) - drift).ok()?;
        Some((row, rows.get((row as usize).checked_sub(1)?)?))
    };
    let reach = (later - before).abs().min(64) + MOST_UNSEEN;
    let nearest_first = (0..=reach).flat_map(|step| [before + step, before - step]);
    let found = nearest_first.filter_map(row_under).find(|(_, row)| row.line == line);
    found.or(row_under(before).filter(|_| before == later)).map_or(UNKNOWN, |(row, _)| row)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each row's offset, line and call site.
    fn renumbered(rows: &[(u32, u32, u32)]) -> (Vec<u32>, bool) {
        let row = |&(offset, line, call_site)| Row {
            offset,
            file: 1,
            line,
            call_site,
            true_site: 0,
            name: 0,
            is_name_stated: false,
        };
        let mut rows: Vec<_> = rows.iter().map(row).collect();
        let was_off = renumber(&mut rows);
        (rows.iter().map(|row| row.call_site).collect(), was_off)
    }

    #[test]
    fn a_sound_table_is_left_alone() {
        let rows = [(0, 9, 0), (0, 5, 1), (0, 2, 2), (16, 10, 0), (32, 2, 2), (48, 6, 1)];
        assert_eq!(renumbered(&rows), (vec![0, 1, 2, 0, 2, 1], false));
    }

    #[test]
    fn numbers_after_dropped_rows_are_moved_back() {
        // A row of line 110 is dropped after the first, and another after the fourth.
        let rows = [
            (0, 110, 0),
            (0, 606, 2),
            (0, 583, 3),
            (16, 110, 0),
            (32, 109, 0),
            (48, 110, 5),
            (64, 111, 0),
            (64, 101, 9),
            (80, 583, 3),
        ];
        assert_eq!(renumbered(&rows), (vec![0, 1, 2, 0, 0, 4, 0, 7, 2], true));
    }

    #[test]
    fn numbers_after_an_uncounted_row_are_moved_on() {
        let rows = [(0, 28, 0), (0, 28, 0), (16, 20, 0), (16, 16, 2), (16, 12, 3), (32, 16, 2)];
        assert_eq!(renumbered(&rows), (vec![0, 0, 0, 3, 4, 3], true));
    }

    #[test]
    fn a_call_site_that_fits_nothing_is_unknown() {
        assert_eq!(renumbered(&[(0, 1, 1), (16, 2, 7)]).0, [UNKNOWN, UNKNOWN]);
    }
}
