//! What the comparisons read of a summary's sites.

use std::borrow::Cow;

use pcmap_core::Location;

use crate::ranges::Ranges;
use crate::report::{BlockAwaits, Comparison, Needs, Role, Site, Summary};

/// The instruction that waits, and the calls that lead to it.
pub fn path(site: &Site) -> impl Iterator<Item = &Location> {
    site.location.iter().chain(&site.callers)
}

pub fn suspects(summary: &Summary) -> impl Iterator<Item = &Site> {
    summary.sites.iter().filter(|site| site.role == Role::Suspect)
}

/// What each of its blocks awaits. `blocks` is empty where the summary does not list them.
pub fn by_block<'a>(site: &'a Site, summary: &Summary) -> Cow<'a, [BlockAwaits]> {
    let Some(awaits) = site.awaits.as_ref().filter(|_| site.awaits_by_block.is_empty()) else {
        return site.awaits_by_block.as_slice().into();
    };
    let grid = site.grid.and_then(|grid| summary.grids.get(grid));
    let whole_grid = grid.filter(|grid| grid.resident_blocks == site.blocks);
    let mut blocks = whole_grid.map_or_else(Ranges::default, |grid| grid.blocks.clone());
    site.members.iter().for_each(|members| blocks.add(&members.blocks));
    let all = BlockAwaits {
        blocks,
        address: awaits.address,
        value: awaits.value,
        last_read: awaits.last_read,
        needs: awaits.needs,
        parity: awaits.parity,
        stage: awaits.stage,
        mbarrier: awaits.mbarrier,
    };
    vec![all].into()
}

/// The polled word, from memory or else from a register.
pub fn seen(awaits: &BlockAwaits) -> Option<u64> {
    awaits.value.or(awaits.last_read).map(|value| value.0)
}

/// The first value at which a rising counter ends the wait: "more than 7" is "at least 8".
pub fn target(needs: Needs) -> Option<u64> {
    match needs.test {
        Comparison::Eq | Comparison::Ge => Some(needs.value.0),
        Comparison::Gt => needs.value.0.checked_add(1),
        Comparison::Ne | Comparison::Lt | Comparison::Le => None,
    }
}
