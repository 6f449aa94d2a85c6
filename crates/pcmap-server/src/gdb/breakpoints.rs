//! Where to stop for a source line.

use pcmap_core::{Location, Result};

use super::locator::{Located, base_of};

/// The first of a line's instructions in each basic block. Optimized code scatters and copies a
/// line, so that with fewer a thread could run it and not stop. `line` is by address.
pub fn block_starts(line: &[Located]) -> Result<Vec<&Location>> {
    let mut starts = Vec::new();
    for own in line.chunk_by(|a, b| base_of(&a.location) == base_of(&b.location)) {
        let code = own[0].function()?.analyze();
        let block = |found: &Located| code.flow.block_at(found.location.offset);
        // Where some branches are not known, any gap may hide a block's start.
        let is_near = |a: &Located, b: &Located| {
            !code.has_hidden_edges() || b.location.offset.0 - a.location.offset.0 <= 16
        };
        let runs = own.chunk_by(|a, b| block(a) == block(b) && is_near(a, b));
        starts.extend(runs.map(|run| &run[0].location));
    }
    Ok(starts)
}
