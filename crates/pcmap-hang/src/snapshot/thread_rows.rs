//! From the rows of cuda-gdb's tables to the lanes of each warp.

use std::collections::BTreeMap;

use pcmap_core::internal::limits;
use pcmap_core::{Result, VirtualPc};
use pcmap_logs::forms::Kernel;
use pcmap_logs::record::{ThreadRow, Triple};

use super::transcript::ListedWarp;
use super::{WARP_SIZE, coordinates, linear};
use crate::report::volume;

/// One kernel's live warps, by block number and warp.
#[derive(Debug)]
pub struct Warps {
    pub by_position: BTreeMap<(u64, u32), Warp>,
    /// The launch's sizes, or else the least that fit the rows.
    pub grid_dim: Triple,
    pub block_dim: Triple,
    /// False if the rows contradict those sizes or each other.
    pub is_consistent: bool,
}

#[derive(Debug, Default)]
pub struct Warp {
    pub sm: Option<u32>,
    pub slot: Option<u32>,
    /// Lanes, by PC.
    pub lanes: Vec<(Option<VirtualPc>, u32)>,
}

fn bounds(indexes: impl Iterator<Item = Triple>) -> Triple {
    indexes.fold([1; 3], |size, index| {
        [0, 1, 2].map(|axis| size[axis].max(index[axis].saturating_add(1)))
    })
}

impl Warps {
    /// `room` is how many more threads the transcript may list.
    pub fn of(
        kernel: &Kernel,
        threads: &[ThreadRow],
        warps: &[&ListedWarp],
        room: &mut u64,
    ) -> Result<Self> {
        let ends = threads.iter().flat_map(|row| [row.first, row.last]);
        let ends = ends
            .chain(warps.iter().map(|row| row.warp.first_active).map(|it| (it.block, it.thread)));
        let is_sound = |size: &Triple| !size.contains(&0);
        let grid_dim = kernel
            .grid_dim
            .filter(is_sound)
            .unwrap_or_else(|| bounds(ends.clone().map(|end| end.0)));
        let block_dim = kernel.block_dim.filter(is_sound).unwrap_or_else(|| {
            let seen = bounds(ends.map(|end| end.1));
            let implied = threads.iter().find_map(|row| implied_block_size(row, grid_dim));
            implied
                .filter(|&size| seen[1..] == [1, 1] && size >= seen[0])
                .map_or(seen, |size| [size, 1, 1])
        });
        let mut all =
            Self { by_position: BTreeMap::new(), grid_dim, block_dim, is_consistent: true };
        for row in threads {
            let listed = (limits::DUMP_ROWS - *room).saturating_add(row.count);
            limits::check("the number of threads in the transcript", listed, limits::DUMP_ROWS)?;
            *room -= row.count;
            all.add_run(row);
        }
        warps.iter().for_each(|row| all.add_warp(row, threads.is_empty()));
        Ok(all)
    }

    /// The block's number, the warp and the lane.
    pub fn position(&self, block: Triple, thread: Triple) -> (u64, u32, u32) {
        let thread = u32::try_from(linear(thread, self.block_dim)).unwrap_or(u32::MAX);
        (linear(block, self.grid_dim), thread / WARP_SIZE, thread % WARP_SIZE)
    }

    pub fn block_index(&self, number: u64) -> Triple {
        coordinates(number, self.grid_dim)
    }

    fn add_run(&mut self, row: &ThreadRow) {
        let size = volume(self.block_dim).min(u32::MAX.into());
        let (mut block, mut thread) =
            (linear(row.first.0, self.grid_dim), linear(row.first.1, self.block_dim));
        let mut left = row.count;
        while left > 0 {
            if thread >= size {
                (block, thread) = (block.saturating_add(1), 0);
            }
            let lane = thread % u64::from(WARP_SIZE);
            let count = left.min(u64::from(WARP_SIZE) - lane).min(size - thread);
            let lanes = (((1u64 << count) - 1) << lane) as u32;
            let warp = self
                .by_position
                .entry((block, (thread / u64::from(WARP_SIZE)) as u32))
                .or_default();
            self.is_consistent &= warp.add(Some(row.pc), lanes);
            (thread, left) = (thread + count, left - count);
        }
        let last = (linear(row.last.0, self.grid_dim), linear(row.last.1, self.block_dim));
        self.is_consistent &= (block, thread.wrapping_sub(1)) == last;
    }

    /// The table of threads has every lane's PC, so this one then adds only the SM.
    fn add_warp(&mut self, ListedWarp { sm, warp: row, .. }: &ListedWarp, gives_lanes: bool) {
        let (block, number, _) = self.position(row.first_active.block, row.first_active.thread);
        if gives_lanes {
            let warp = self.by_position.entry((block, number)).or_default();
            self.is_consistent &= warp.add(Some(row.pc), row.active) & warp.add(None, row.diverged);
        }
        if let Some(warp) = self.by_position.get_mut(&(block, number)) {
            (warp.sm, warp.slot) = (*sm, Some(row.slot));
        }
    }
}

impl Warp {
    /// False if some of the lanes were there already. They keep their first PC.
    fn add(&mut self, pc: Option<VirtualPc>, lanes: u32) -> bool {
        let new = self.lanes.iter().fold(lanes, |new, (_, old)| new & !old);
        match self.lanes.iter_mut().find(|(other, _)| *other == pc) {
            Some((_, old)) => *old |= new,
            None if new != 0 => self.lanes.push((pc, new)),
            None => {}
        }
        new == lanes
    }

    pub fn pc_of(&self, lane: u32) -> Option<VirtualPc> {
        self.lanes.iter().find(|(_, lanes)| lanes >> lane & 1 == 1)?.0
    }
}

/// A run that spans one-dimensional blocks tells how large they are.
fn implied_block_size(row: &ThreadRow, grid_dim: Triple) -> Option<u32> {
    let blocks = linear(row.last.0, grid_dim).checked_sub(linear(row.first.0, grid_dim))?;
    let whole =
        row.count.checked_add(row.first.1[0].into())?.checked_sub(u64::from(row.last.1[0]) + 1)?;
    whole.checked_div(blocks)?.try_into().ok()
}
