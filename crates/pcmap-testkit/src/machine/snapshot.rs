//! Turns the machine's state into a synthetic dump.

use super::Machine;
use super::block::Block;
use super::grid::Grid;
use super::warp::{Hold, Warp};
use crate::dump::{self, Device, Dump, Module};

fn nonzero(file: &[u32]) -> Vec<(u8, u32)> {
    (0..=u8::MAX).zip(file.iter().copied()).filter(|(_, value)| *value != 0).collect()
}

impl Machine {
    /// With global memory. [`Dump::without_global_memory`] leaves that out.
    pub fn dump(&self) -> Dump {
        let mut modules: Vec<Module> =
            self.grids.iter().map(|it| it.launch.module.clone()).collect();
        modules.sort_by_key(|module| module.addresses.start);
        modules.dedup_by_key(|module| module.addresses.start);
        let grids = self.grids.iter().enumerate().filter_map(|(number, grid)| {
            let resident = self.blocks.iter().filter(|block| block.grid == number);
            let blocks: Vec<_> = resident.map(|block| self.dump_block(grid, block)).collect();
            let has_ended = blocks.is_empty() && grid.has_started_all();
            (!has_ended).then(|| dump::Grid {
                entry: grid.entry,
                grid_dim: grid.launch.grid_dim,
                block_dim: grid.launch.block_dim,
                cluster_dim: grid.launch.cluster_dim,
                registers: grid.registers,
                parameters: grid.parameters.clone(),
                blocks,
            })
        });
        let device = Device { sms: self.gpu.sms, ..Device::new(modules, grids.collect()) };
        let buffers = self.global.buffers.clone().into_iter();
        let memory = buffers.filter(|(_, bytes)| !bytes.is_empty()).collect();
        Dump { memory, ..Dump::of_devices(vec![device]) }
    }

    fn dump_block(&self, grid: &Grid, block: &Block) -> dump::Block {
        let thread = |at: usize| self.dump_thread(grid, &block.warps[at / 32], at % 32);
        dump::Block {
            index: block.index,
            threads: (0..grid.block_size() as usize).map(thread).collect(),
            shared: block.shared.clone(),
            sm: Some(block.sm),
        }
    }

    fn dump_thread(&self, grid: &Grid, warp: &Warp, number: usize) -> Option<dump::Thread> {
        let lane = Some(&warp.lanes[number]).filter(|_| warp.live >> number & 1 == 1)?;
        let opcode = grid.launch.code[lane.offset as usize / 16].opcode.as_str();
        let is_past = lane.hold.is_some() && self.reports_next.contains(&opcode);
        Some(dump::Thread {
            pc: grid.entry + lane.offset + if is_past { 16 } else { 0 },
            returns: lane.calls.iter().rev().map(|offset| grid.entry + offset).collect(),
            registers: nonzero(&lane.registers),
            uniform_registers: nonzero(&warp.uniform_registers),
            predicates: lane.predicates,
            uniform_predicates: warp.uniform_predicates,
            local_memory: Vec::new(),
            fault: None,
            is_stopped: lane.hold == Some(Hold::Trap),
            is_active: warp.active >> number & 1 == 1,
        })
    }
}
