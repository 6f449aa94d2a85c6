//! Accesses that a GPU would refuse, and the dump that it would leave.

use super::Machine;
use super::instruction::Address;
use super::memory::LOCAL_SIZE;
use super::step::Step;
use super::warp::lanes_of;
use crate::dump::{Dump, LOCAL_WINDOW, SHARED_WINDOW};

const OUT_OF_RANGE: u32 = 5;
const MISALIGNED: u32 = 6;
const ILLEGAL_ADDRESS: u32 = 14;

#[derive(Clone, Debug)]
pub struct Fault {
    /// Indexes into [`Machine::blocks`], and into that block's warps.
    pub block: usize,
    pub warp: usize,
    /// The instruction's.
    pub offset: u64,
    pub exception: u32,
    /// Each lane that ran it, with its address.
    pub addresses: Vec<(usize, u64)>,
    /// The lanes whose access was refused.
    pub lanes: u32,
}

impl Machine {
    /// Stops after the first instruction with a bad address, which takes no effect for that lane.
    pub fn run_to_fault(&mut self) -> Fault {
        self.faults = Some(Vec::new());
        self.run_until(|machine| machine.faults.iter().flatten().next().is_some());
        self.faults.iter().flatten().next().cloned().expect("it has run to one")
    }

    /// A warp runs on before it is stopped. False if this step has ended or blocked it.
    pub fn run_on(&mut self, fault: &Fault) -> bool {
        self.step(fault.block, fault.warp);
        self.blocks[fault.block].warps[fault.warp].active != 0
    }

    /// The exception goes to the lanes that are active now, as that of a whole warp does.
    pub fn dump_with(&self, fault: &Fault) -> Dump {
        let (mut dump, own) = (self.dump(), &self.blocks[fault.block]);
        let grid = &mut dump.devices[0].grids[own.grid];
        let block =
            grid.blocks.iter_mut().find(|it| it.index == own.index).expect("it is resident");
        for thread in block.threads.iter_mut().skip(fault.warp * 32).take(32).flatten() {
            thread.fault = thread.is_active.then_some((fault.exception, grid.entry + fault.offset));
            thread.local_memory = vec![0; LOCAL_SIZE];
        }
        dump
    }
}

impl Step<'_> {
    /// The lanes that have a bad address, while the machine looks for a fault.
    pub(super) fn refused_lanes(&mut self) -> u32 {
        let (i, mut refused) = (self.instruction, 0);
        let operands = match i.opcode.as_str() {
            _ if self.machine.faults.is_none() => vec![],
            "LDS" | "STS" | "ATOMS" => vec![(i.address(0), SHARED_WINDOW)],
            "LDL" | "STL" => vec![(i.address(0), LOCAL_WINDOW)],
            "LDGSTS" => vec![(i.address(0), SHARED_WINDOW), (i.address(1), 0)],
            _ => vec![(i.address(0), 0)],
        };
        for (operand, window) in operands {
            let is_source = i.opcode == "LDGSTS" && window == 0;
            let running =
                self.lanes_where(|it| !is_source || i.flags_in.iter().all(|flag| it.flag(flag)));
            let address = |lane| (lane, self.address_of(lane, operand, window));
            let addresses = Vec::from_iter(lanes_of(running).map(address));
            let bad =
                |&(lane, address): &(usize, u64)| Some((lane, self.exception(window + address)?));
            let bad = Vec::from_iter(addresses.iter().filter_map(bad));
            let Some(&(first, exception)) = bad.first() else { continue };
            let lanes = bad.iter().map(|(lane, _)| 1 << lane).sum();
            let (block, warp, offset) =
                (self.block, self.warp, self.warp().lanes[first].offset - 16);
            let fault = Fault { block, warp, offset, exception, addresses, lanes };
            self.machine.faults.get_or_insert_default().push(fault);
            refused |= lanes;
        }
        refused
    }

    fn address_of(&mut self, lane: usize, operand: Address, window: u64) -> u64 {
        match window {
            0 => self.thread(lane).long_address(operand),
            _ => self.thread(lane).short_address(operand).into(),
        }
    }

    /// `address` is generic.
    fn exception(&self, address: u64) -> Option<u32> {
        let size = self.instruction.width();
        let is_past = |end: usize| address as u32 as usize + size > end;
        match address >> 32 << 32 {
            _ if !address.is_multiple_of(size as u64) => Some(MISALIGNED),
            SHARED_WINDOW => {
                is_past(self.machine.blocks[self.block].shared.len()).then_some(OUT_OF_RANGE)
            }
            LOCAL_WINDOW => is_past(LOCAL_SIZE).then_some(OUT_OF_RANGE),
            _ => self.machine.global.bytes(address, size).is_none().then_some(ILLEGAL_ADDRESS),
        }
    }
}
