//! Starts blocks where an SM has room, and removes those that have exited.

use super::Machine;
use super::block::Block;
use super::grid::Grid;
use crate::dump::warps_per_sm;

const REGISTERS_PER_SM: u32 = 65536;

fn shared_per_sm(arch: u32) -> u32 {
    1024 * match arch {
        70 => 96,
        75 => 64,
        80 => 164,
        90..120 => 228,
        _ => 100,
    }
}

/// Blocks, warps, registers and bytes of shared memory. A block holds them until all of it ends.
fn needs(grid: &Grid) -> [u32; 4] {
    let warps = grid.block_size().div_ceil(32);
    [1, warps, warps * 32 * grid.registers.next_multiple_of(8), grid.shared_size]
}

fn add(used: &mut [u32; 4], more: [u32; 4]) {
    used.iter_mut().zip(more).for_each(|(used, more)| *used += more);
}

impl Machine {
    /// Earlier launches go first, each block to the SM that has the fewest. A cluster starts whole.
    pub(super) fn start_blocks(&mut self) {
        let mut used = vec![[0; 4]; self.gpu.sms as usize];
        for block in &self.blocks {
            add(&mut used[block.sm as usize], needs(&self.grids[block.grid]));
        }
        for (number, grid) in self.grids.iter_mut().enumerate() {
            let (arch, needs) = (grid.launch.module.arch, needs(grid));
            let limits =
                [self.gpu.blocks_per_sm, warps_per_sm(arch), REGISTERS_PER_SM, shared_per_sm(arch)];
            assert!((0..4).all(|it| needs[it] <= limits[it]), "no SM can hold {needs:?}");
            while !grid.has_started_all() {
                let has_room =
                    |sm: &usize| (0..4).all(|it| used[*sm][it] + needs[it] <= limits[it]);
                let mut free: Vec<usize> = (0..used.len()).filter(has_room).collect();
                free.sort_by_key(|sm| used[*sm][0]);
                let Some(chosen) = free.get(..grid.cluster_size() as usize) else { break };
                for (rank, &sm) in (0..).zip(chosen) {
                    add(&mut used[sm], needs);
                    self.blocks.push(Block::new(
                        number,
                        grid,
                        grid.started_clusters,
                        rank,
                        sm as u32,
                    ));
                }
                grid.started_clusters += 1;
            }
        }
    }

    pub(super) fn retire_blocks(&mut self) {
        let before = self.blocks.len();
        self.blocks.retain(|block| block.live_warps().next().is_some());
        if self.blocks.len() < before {
            self.start_blocks();
        }
    }

    pub(super) fn find_block(&self, grid: usize, cluster: u32, rank: u32) -> Option<usize> {
        self.blocks.iter().position(|it| (it.grid, it.cluster, it.rank) == (grid, cluster, rank))
    }

    pub(super) fn exit(&mut self, block: usize, warp: usize, lanes: u32) {
        let block = &mut self.blocks[block];
        block.warps[warp].live &= !lanes;
        block.warps[warp].active &= !lanes;
        (0..block.barriers.len()).for_each(|id| block.update_barrier(id));
        self.note_progress();
    }
}
