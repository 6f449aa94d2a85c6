//! A core dump's lanes, bundled.

use std::collections::HashMap;

use pcmap_core::internal::{ArchExt, Dump, dump};
use pcmap_core::{Arch, VirtualPc};

use super::{
    Block, Bundle, BundleRange, Device, Fault, FaultKind, Launch, Snapshot, WARP_SIZE, linear,
};
use crate::notes::Remark;

const UNKNOWN_EXCEPTION: &str = "unknown exception";

pub fn of_dump(dump: Dump) -> Snapshot {
    let mut snapshot = Snapshot {
        devices: dump.devices.iter().map(device).collect(),
        launches: dump.grids.iter().map(|grid| launch(&dump, grid)).collect(),
        stacks: dump.stacks.clone(),
        is_complete: dump.has_all_threads,
        notes: dump.problems.iter().map(|it| Remark::DamagedDump(it.to_string())).collect(),
        ..Snapshot::default()
    };
    let launches = launches_of_blocks(&dump, &mut snapshot);
    let mut warps: Vec<usize> = (0..dump.warps.len()).collect();
    warps.sort_by_cached_key(|&warp| {
        let block = dump.warps[warp].block;
        let [x, y, z] = dump.blocks[block].index;
        (launches[block], [z, y, x], block)
    });
    let mut faults = Faults::default();
    for warps in warps.chunk_by(|&a, &b| dump.warps[a].block == dump.warps[b].block) {
        let dumped = dump.warps[warps[0]].block;
        add_block(&dump, warps, launches[dumped], &mut faults, &mut snapshot);
    }
    faults.add_those_of_sms(&dump);
    Snapshot { faults: faults.list, dump: Some(dump), ..snapshot }
}

fn device(device: &dump::Device) -> Device {
    Device {
        id: device.id,
        name: device.name.clone(),
        arch: Some(Arch::new(device.arch, None)),
        sms: Some(device.sms),
        warps_per_sm: Some(device.warps_per_sm),
    }
}

fn launch(dump: &Dump, grid: &dump::Grid) -> Launch {
    Launch {
        device: grid.device,
        id: Some(grid.id),
        name: None,
        entry: Some(grid.entry),
        module: grid.module,
        grid_dim: Some(grid.grid_dim),
        block_dim: Some(grid.block_dim),
        cluster_dim: grid.cluster_dim.filter(|&size| size != [1; 3]),
        registers: Some(grid.registers).filter(|&count| count > 0),
        sms: None,
        arguments: dump.parameters(grid).unwrap_or_default(),
    }
}

/// Blocks whose grid the dump has lost go to one nameless launch for each device.
fn launches_of_blocks(dump: &Dump, snapshot: &mut Snapshot) -> Vec<usize> {
    let mut nameless = HashMap::new();
    let launch_of = |block: &dump::Block| {
        block.grid.unwrap_or_else(|| {
            let device = dump.sms[block.sm].device;
            *nameless.entry(device).or_insert_with(|| {
                snapshot.launches.push(Launch { device, ..Launch::default() });
                snapshot.launches.len() - 1
            })
        })
    };
    dump.blocks.iter().map(launch_of).collect()
}

fn add_block(
    dump: &Dump,
    warps: &[usize],
    launch: usize,
    faults: &mut Faults,
    into: &mut Snapshot,
) {
    let dumped = &dump.blocks[dump.warps[warps[0]].block];
    let sm = &dump.sms[dumped.sm];
    let Launch { grid_dim, block_dim, .. } = into.launches[launch];
    let first = into.bundles.next_idx();
    for (position, &index) in (0..).zip(warps) {
        let warp = &dump.warps[index];
        let first_of_warp = into.bundles.len();
        let names_its_lanes = dump.lanes(warp).any(|lane| lane.exception.is_some());
        for lane in dump.lanes(warp) {
            let bit = 1 << lane.number;
            let stands_for_warp = !names_its_lanes && warp.active & bit != 0;
            let exception = lane.exception.or(sm.exception);
            // An error PC with an exception on the SM says more than the warp's flag does.
            let is_stop = warp.is_stopped && (warp.error_pc.is_none() || exception.is_none());
            let fault = if stands_for_warp && is_stop {
                Some(faults.number(Fault::stop(sm.device, warp.error_pc.or(Some(lane.pc)))))
            } else if lane.exception.is_some() || stands_for_warp && warp.error_pc.is_some() {
                // The SM's error PC may be another warp's, unless this one has none of its own.
                Some(faults.of_exception(sm.device, exception, warp.error_pc.or(sm.error_pc), None))
            } else {
                None
            };
            let key = (Some(lane.pc), lane.stack, fault);
            let mut bundles = into.bundles.raw[first_of_warp..].iter_mut();
            if let Some(bundle) = bundles.find(|b| (b.pc, b.stack, b.fault) == key) {
                bundle.lanes |= bit;
                continue;
            }
            let number = block_dim.map(|size| linear(lane.thread, size) / u64::from(WARP_SIZE));
            into.bundles.push(Bundle {
                block: into.blocks.len(),
                warp: number.and_then(|number| number.try_into().ok()).unwrap_or(position),
                slot: Some(warp.id),
                lanes: bit,
                pc: Some(lane.pc),
                stack: lane.stack,
                fault,
                dumped_warp: Some(index),
            });
        }
    }
    into.bundles.raw[first.index()..].sort_by_key(Bundle::first_thread);
    if into.bundles.next_idx() > first {
        into.blocks.push(Block {
            launch,
            index: dumped.index,
            number: grid_dim.map_or(dumped.index[0].into(), |size| linear(dumped.index, size)),
            sm: Some(sm.id),
            bundles: BundleRange { start: first, end: into.bundles.next_idx() },
        });
    }
}

#[derive(Default)]
struct Faults {
    list: Vec<Fault>,
    /// Without the SM.
    numbers: HashMap<(usize, String, Option<VirtualPc>), usize>,
}

impl Faults {
    fn number(&mut self, fault: Fault) -> usize {
        let key = (fault.device, fault.exception.clone(), fault.error_pc);
        *self.numbers.entry(key).or_insert_with(|| {
            self.list.push(fault);
            self.list.len() - 1
        })
    }

    fn of_exception(
        &mut self,
        device: usize,
        exception: Option<dump::Exception>,
        error_pc: Option<VirtualPc>,
        sm: Option<u32>,
    ) -> usize {
        let kind = match exception {
            Some(dump::Exception(12)) => FaultKind::Assertion,
            Some(dump::Exception(4 | 8 | 23..=28)) => FaultKind::BadInstruction,
            Some(dump::Exception(6)) => FaultKind::Misaligned,
            Some(dump::Exception(5 | 7 | 10 | 14 | 17 | 29 | 30)) => FaultKind::BadAddress,
            _ => FaultKind::Other,
        };
        let exception = exception.map_or(UNKNOWN_EXCEPTION.into(), |known| known.to_string());
        self.number(Fault { device, exception, error_pc, sm, kind })
    }

    /// All that is left of a fault whose warp has exited.
    fn add_those_of_sms(&mut self, dump: &Dump) {
        let live: std::collections::HashSet<_> =
            self.list.iter().flat_map(|f| [(f.device, f.error_pc), (f.device, None)]).collect();
        for sm in dump.sms.iter().filter(|sm| sm.exception.is_some() || sm.error_pc.is_some()) {
            if !live.contains(&(sm.device, sm.error_pc)) {
                self.of_exception(sm.device, sm.exception, sm.error_pc, Some(sm.id));
            }
        }
        for warp in dump.warps.iter().filter(|warp| warp.error_pc.is_some()) {
            let sm = &dump.sms[dump.blocks[warp.block].sm];
            if !live.contains(&(sm.device, warp.error_pc)) {
                self.of_exception(sm.device, sm.exception, warp.error_pc, Some(sm.id));
            }
        }
    }
}
