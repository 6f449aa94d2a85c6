//! Puts back the frames that ptxas drops where a chain passes one line twice.
//!
//! Templates often do, as in a fold over a tuple. ptxas writes a row for each call, and then names
//! the outer of the two as the call site of what the inner one calls.

use foldhash::HashMap;

use super::row::Row;

/// Sets each row's `true_site`.
pub(super) fn restore(rows: &mut [Row]) {
    // By the call site as written, and the callee's name or else its line.
    let mut by_name: HashMap<(u32, u32), u32> = HashMap::default();
    let mut by_line: HashMap<(u32, u32, u32), u32> = HashMap::default();
    let mut has_found_one = false;
    for (index, number) in (0..rows.len()).zip(0u32..) {
        let row = rows[index];
        let site = (row.call_site as usize).checked_sub(1).and_then(|at| rows[..index].get(at));
        // Of rows at one address, each is the call site of the next.
        let is_spelled_out = site.zip(rows[..index].last()).is_some_and(|(site, before)| {
            before.offset == row.offset && (before.file, before.line) == (site.file, site.line)
        });
        has_found_one |= is_spelled_out && row.call_site != number;
        let (name, line) = ((row.call_site, row.name), (row.call_site, row.file, row.line));
        rows[index].true_site = if is_spelled_out {
            by_name.insert(name, number);
            by_line.insert(line, number);
            number
        } else if has_found_one && site.is_some() {
            let (named, placed) = (by_name.get(&name), by_line.get(&line));
            let known = if row.is_name_stated { named.or(placed) } else { placed.or(named) };
            known.copied().unwrap_or(row.call_site)
        } else {
            row.call_site
        };
    }
}
