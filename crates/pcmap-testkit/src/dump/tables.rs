//! Turns a [`Dump`] into the tables of the toolkit's `cudacoredump.h`.

use super::sections::{Kind, Parent, Row, Sections};
use super::{Block, Device, Driver, Dump, Grid, LOCAL_WINDOW, SHARED_WINDOW, Thread, coordinates};

const GLOBAL_MEMORY: Kind = Kind(2, ".cudbg.global");
const LOCAL_MEMORY: Kind = Kind(3, ".cudbg.local");
const SHARED_MEMORY: Kind = Kind(4, ".cudbg.shared");
const REGISTERS: Kind = Kind(5, ".cudbg.regs");
const PLAIN_IMAGE: Kind = Kind(6, ".cudbg.elfimg");
const RELOCATED_IMAGE: Kind = Kind(7, ".cudbg.relfimg");
const BACKTRACE: Kind = Kind(8, ".cudbg.bt");
const DEVICES: Kind = Kind(9, ".cudbg.devtbl");
const CONTEXTS: Kind = Kind(10, ".cudbg.ctxtbl");
const SMS: Kind = Kind(11, ".cudbg.smtbl");
const GRIDS: Kind = Kind(12, ".cudbg.gridtbl");
const BLOCKS: Kind = Kind(13, ".cudbg.ctatbl");
const WARPS: Kind = Kind(14, ".cudbg.wptbl");
const LANES: Kind = Kind(15, ".cudbg.lntbl");
const MODULES: Kind = Kind(16, ".cudbg.modtbl");
const PREDICATES: Kind = Kind(17, ".cudbg.pred");
const PARAMETERS: Kind = Kind(18, ".cudbg.param");
const UNIFORM_REGISTERS: Kind = Kind(19, ".cudbg.uregs");
const UNIFORM_PREDICATES: Kind = Kind(20, ".cudbg.upred");

const NO_PARENT: Parent = (0, 0);
/// cuda-gdb refuses any other number.
const PREDICATE_COUNT: u32 = 8;
const UNIFORM_REGISTER_COUNT: u32 = 64;
const FIRST_GRID_ID: u64 = 7;

struct Writer {
    sections: Sections,
    driver: Driver,
}

/// A resident block, its grid, and that grid's id.
type Placed<'a> = (&'a Block, &'a Grid, u64);

pub fn lay_out(dump: &Dump) -> Sections {
    let mut writer = Writer { sections: Sections::new(), driver: dump.driver };
    for (address, bytes) in &dump.memory {
        writer.sections.blob(GLOBAL_MEMORY, NO_PARENT, *address, bytes);
    }
    for &(address, size) in &dump.sparse_memory {
        writer.sections.sparse(GLOBAL_MEMORY, address, size);
    }
    let rows: Vec<Row> = (0..).zip(&dump.devices).map(|(id, d)| writer.device_row(id, d)).collect();
    let table = writer.table(DEVICES, NO_PARENT, [72, 80, 88, 88], &rows);
    for (row, device) in dump.devices.iter().enumerate() {
        writer.context((table, row), device, dump.plain_images);
        writer.grids((table, row), device);
        writer.sms((table, row), device);
    }
    writer.sections
}

fn context_id(device: usize) -> u64 {
    0x5581_c0de_1000 + ((device as u64) << 20)
}

fn module_handle(device: usize, module: usize) -> u64 {
    context_id(device) + 0x7000 + module as u64 * 0x10
}

fn register_file(count: u32, values: &[(u8, u32)]) -> Vec<u32> {
    let needed = values.iter().map(|&(number, _)| u32::from(number) + 1).max().unwrap_or(0);
    let mut file = vec![0; count.max(needed) as usize];
    values.iter().for_each(|&(number, value)| file[usize::from(number)] = value);
    file
}

fn predicate_file(bits: u8) -> [u32; PREDICATE_COUNT as usize] {
    std::array::from_fn(|number| u32::from(bits >> number & 1))
}

impl Writer {
    /// `sizes` are those of an entry under each [`Driver`].
    fn table(&mut self, kind: Kind, parent: Parent, sizes: [usize; 4], rows: &[Row]) -> u32 {
        let size = sizes.get(self.driver as usize).copied().unwrap_or(sizes[3] + 16);
        self.sections.table(kind, parent, size, rows)
    }

    fn device_row(&mut self, id: u32, device: &Device) -> Row {
        let names = ["Synthetic GPU", "synthetic", &format!("sm_{}", device.arch)];
        let instruction_size = if device.arch >= 70 { 16 } else { 8 };
        Row::default()
            .longs(&names.map(|name| self.sections.string(name)))
            .words(&[id, id + 1, 0, device.sms, device.warps_per_sm, 32, 255, PREDICATE_COUNT])
            .words(&[device.arch / 10, device.arch % 10, instruction_size, 0])
            .words(&[UNIFORM_REGISTER_COUNT, PREDICATE_COUNT, 16])
    }

    fn context(&mut self, parent: Parent, device: &Device, plain_images: bool) {
        let windows = [SHARED_WINDOW, LOCAL_WINDOW, 0];
        let row = Row::default().longs(&[context_id(parent.1)]).longs(&windows);
        let contexts = self.table(CONTEXTS, parent, [40; 4], &[row.words(&[parent.1 as u32, 1])]);
        let handle = |module| Row::default().longs(&[module_handle(parent.1, module)]);
        let rows: Vec<Row> = (0..device.modules.len()).map(handle).collect();
        let modules = self.table(MODULES, (contexts, 0), [8; 4], &rows);
        for (row, module) in device.modules.iter().enumerate() {
            self.sections.blob(RELOCATED_IMAGE, (modules, row), 0, &module.relocated);
            if plain_images {
                self.sections.blob(PLAIN_IMAGE, (modules, row), 0, &module.plain);
            }
        }
    }

    fn grids(&mut self, parent: Parent, device: &Device) {
        let row = |(id, grid): (u64, &Grid)| {
            let module = device.modules.iter().position(|m| m.addresses.contains(&grid.entry));
            let handle = module_handle(parent.1, module.unwrap_or(0));
            let status = if grid.blocks.is_empty() { 1 } else { 2 };
            Row::default()
                .longs(&[id, context_id(parent.1), grid.entry, grid.entry, handle, 0, 0])
                .words(&[2, 0, status, grid.registers])
                .words(&grid.grid_dim)
                .words(&grid.block_dim)
                .words(&[0, 1])
                .words(&grid.cluster_dim)
        };
        let rows: Vec<Row> = (FIRST_GRID_ID..).zip(&device.grids).map(row).collect();
        let table = self.table(GRIDS, parent, [104, 120, 136, 136], &rows);
        for (row, grid) in device.grids.iter().enumerate() {
            if !grid.parameters.is_empty() {
                self.sections.blob(PARAMETERS, (table, row), 0, &grid.parameters);
            }
        }
    }

    fn sms(&mut self, parent: Parent, device: &Device) {
        let row = |id| match device.sm_faults.iter().find(|fault| fault.0 == id) {
            Some(&(_, exception, pc)) => Row::default().words(&[id, 0, exception, 1]).longs(&[pc]),
            None => Row::default().words(&[id]),
        };
        let rows: Vec<Row> = (0..device.sms).map(row).collect();
        let table = self.table(SMS, parent, [8, 8, 40, 48], &rows);
        let all = (FIRST_GRID_ID..)
            .zip(&device.grids)
            .flat_map(|(id, grid)| grid.blocks.iter().map(move |block| (block, grid, id)));
        let mut by_sm: Vec<Vec<Placed>> = vec![Vec::new(); rows.len()];
        for (turn, placed) in (0..device.sms).cycle().zip(all) {
            by_sm[placed.0.sm.unwrap_or(turn) as usize].push(placed);
        }
        for (sm, blocks) in by_sm.iter().enumerate() {
            let warps = self.blocks((table, sm), blocks);
            assert!(warps <= device.warps_per_sm, "SM {sm} has no room for {warps} warps");
        }
    }

    /// Returns the number of warp ids used.
    fn blocks(&mut self, parent: Parent, blocks: &[Placed]) -> u32 {
        let row = |&(block, grid, id): &Placed| {
            let cluster =
                [0, 1, 2].map(|i| block.index[i].checked_div(grid.cluster_dim[i]).unwrap_or(0));
            let row = Row::default().longs(&[id]).words(&block.index).words(&[0]);
            row.words(&cluster).words(&[0]).words(&grid.cluster_dim)
        };
        let rows: Vec<Row> = blocks.iter().map(row).collect();
        let table = self.table(BLOCKS, parent, [24, 40, 56, 56], &rows);
        let mut first_warp = 0;
        for (row, &(block, grid, _)) in blocks.iter().enumerate() {
            if !block.shared.is_empty() {
                self.sections.blob(SHARED_MEMORY, (table, row), 0, &block.shared);
            }
            self.warps((table, row), block, grid, first_warp);
            first_warp += block.threads.len().div_ceil(32) as u32;
        }
        first_warp
    }

    fn warps(&mut self, parent: Parent, block: &Block, grid: &Grid, first_id: u32) {
        let live: Vec<(u32, Vec<(u32, &Thread)>)> = (0..)
            .zip(block.threads.chunks(32))
            .map(|(warp, threads)| {
                let lanes = (0..).zip(threads).filter_map(|(lane, t)| Some((lane, t.as_ref()?)));
                (warp, lanes.collect::<Vec<_>>())
            })
            .filter(|(_, lanes)| !lanes.is_empty())
            .collect();
        let row = |(warp, lanes): &(u32, Vec<(u32, &Thread)>)| {
            let valid = lanes.iter().map(|(lane, _)| 1 << lane).sum();
            let stopped = lanes.iter().find(|(_, thread)| thread.is_stopped);
            let marked = lanes.iter().find(|(_, thread)| thread.is_active);
            let pc = stopped.or(marked).unwrap_or(&lanes[0]).1.pc;
            let together = lanes.iter().filter(|(_, thread)| thread.pc == pc);
            let active = together.map(|(lane, _)| 1 << lane).sum();
            let error_pc = lanes.iter().find_map(|(_, thread)| thread.fault).map(|fault| fault.1);
            Row::default()
                .longs(&[error_pc.unwrap_or(0)])
                .words(&[first_id + warp, valid, active])
                .words(&[stopped.is_some().into(), error_pc.is_some().into(), 0])
                .words(&[grid.registers, 0, block.shared.len() as u32, 0, 0, active, !valid])
        };
        let rows: Vec<Row> = live.iter().map(row).collect();
        let table = self.table(WARPS, parent, [32, 40, 64, 80], &rows);
        for (row, (warp, lanes)) in live.iter().enumerate() {
            if self.driver >= Driver::R525 {
                let file = register_file(UNIFORM_REGISTER_COUNT, &lanes[0].1.uniform_registers);
                self.sections.words(UNIFORM_REGISTERS, (table, row), &file);
                let file = predicate_file(lanes[0].1.uniform_predicates);
                self.sections.words(UNIFORM_PREDICATES, (table, row), &file);
            }
            self.lanes((table, row), grid, *warp, lanes);
        }
    }

    fn lanes(&mut self, parent: Parent, grid: &Grid, warp: u32, lanes: &[(u32, &Thread)]) {
        const READY: u32 = 1;
        let row = |&(lane, thread): &(u32, &Thread)| {
            let exception = thread.fault.map_or(0, |fault| fault.0);
            Row::default()
                .longs(&[thread.pc, thread.pc.wrapping_sub(grid.entry)])
                .words(&[lane])
                .words(&coordinates(warp * 32 + lane, grid.block_dim))
                .words(&[exception, thread.returns.len() as u32, 0, 0, READY])
        };
        let rows: Vec<Row> = lanes.iter().map(row).collect();
        let table = self.table(LANES, parent, [48, 48, 56, 56], &rows);
        for (row, (_, thread)) in lanes.iter().enumerate() {
            let parent = (table, row);
            self.sections.words(
                REGISTERS,
                parent,
                &register_file(grid.registers, &thread.registers),
            );
            self.sections.words(PREDICATES, parent, &predicate_file(thread.predicates));
            if !thread.local_memory.is_empty() {
                self.sections.blob(LOCAL_MEMORY, parent, 0, &thread.local_memory);
            }
            let frame = |(level, &address): (u32, &u64)| {
                Row::default().longs(&[address.wrapping_sub(grid.entry), address]).words(&[level])
            };
            let frames: Vec<Row> = (0..).zip(&thread.returns).map(frame).collect();
            self.table(BACKTRACE, parent, [24; 4], &frames);
        }
    }
}
