//! Runs one instruction of one warp.

use super::instruction::{Instruction, Kind};
use super::operands::Thread;
use super::warp::{Warp, lanes_of};
use super::{Machine, float, integer};
use crate::dump::{SHARED_WINDOW, coordinates};

/// They only order, prefetch or wait for work that the simulator does at once.
const NO_EFFECT: &[&str] = &[
    "NOP",
    "MEMBAR",
    "ERRBAR",
    "CGAERRBAR",
    "CCTL",
    "FENCE",
    "DEPBAR",
    "LDGDEPBAR",
    "WARPGROUP",
    "ENDCOLLECTIVE",
    "PREEXIT",
    "UTMACCTL",
    "UTMACMDFLUSH",
    "UTMAPF",
    "UBLKPF",
    "UVIRTCOUNT",
];
/// Matrix products and the stores of their tiles, whose data the simulator does not have.
const NO_DATA: &[&str] = &[
    "HMMA", "IMMA", "DMMA", "QMMA", "HGMMA", "IGMMA", "QGMMA", "UTCHMMA", "UTCIMMA", "UTCQMMA",
    "UTCOMMA", "UTCCP", "STTM", "UTMASTG", "UTMAREDG",
];
const NANOSECONDS_PER_ROUND: u64 = 20;

/// An instruction, and the lanes that run it.
#[derive(Debug)]
pub struct Step<'a> {
    pub machine: &'a mut Machine,
    pub block: usize,
    pub warp: usize,
    pub instruction: &'a Instruction,
    /// The active lanes whose guard holds.
    pub lanes: u32,
}

impl Machine {
    pub(super) fn step(&mut self, block: usize, warp: usize) {
        let Some(offset) = self.blocks[block].warps[warp].next_offset() else { return };
        let code = self.grids[self.blocks[block].grid].launch.code.clone();
        let instruction = &code[offset as usize / 16];
        let lanes = self.blocks[block].warps[warp].active;
        let mut step = Step { machine: self, block, warp, instruction, lanes };
        step.warp().jump(lanes, offset + 16);
        if let Some(guard) = &instruction.guard {
            step.lanes = step.lanes_where(|thread| thread.flag(guard));
        }
        if step.lanes != 0 {
            step.execute();
        }
        if step.warp().active == 0 {
            step.warp().switch();
        }
    }
}

impl Step<'_> {
    pub fn warp(&mut self) -> &mut Warp {
        &mut self.machine.blocks[self.block].warps[self.warp]
    }

    pub fn thread(&mut self, lane: usize) -> Thread<'_> {
        let block = &mut self.machine.blocks[self.block];
        let grid = &self.machine.grids[block.grid];
        Thread { warp: &mut block.warps[self.warp], lane, grid, instruction: self.instruction }
    }

    /// The first lane, which stands for all in a uniform instruction.
    pub fn leader(&mut self) -> Thread<'_> {
        self.thread(self.lanes.trailing_zeros() as usize)
    }

    pub fn lanes_where(&mut self, test: impl Fn(&Thread) -> bool) -> u32 {
        lanes_of(self.lanes).filter(|&lane| test(&self.thread(lane))).map(|lane| 1 << lane).sum()
    }

    fn execute(&mut self) {
        let opcode = self.instruction.opcode.as_str();
        let is_done = NO_EFFECT.contains(&opcode)
            || NO_DATA.contains(&opcode)
            || self.control_flow()
            || self.synchronization()
            || self.across_lanes()
            || self.memory_access()
            || self.asynchronous();
        if is_done {
            return;
        }
        let is_uniform = opcode.starts_with('U') || opcode == "LDCU" || opcode.ends_with("2UR");
        let lanes = if is_uniform { 1 << self.lanes.trailing_zeros() } else { self.lanes };
        let opcode = match opcode {
            "UP2UR" => "P2R",
            _ => opcode.strip_prefix('U').unwrap_or(opcode),
        };
        for lane in lanes_of(lanes) {
            if matches!(opcode, "S2R" | "S2UR" | "CS2R" | "CS2UR") {
                self.read_special(lane);
                continue;
            }
            let thread = &mut self.thread(lane);
            if !integer::execute(thread, opcode) && !float::execute(thread, opcode) {
                self.instruction.unknown();
            }
        }
    }

    fn read_special(&mut self, lane: usize) {
        let i = self.instruction;
        let Kind::Name(name) = &i.data[1].kind else { i.unknown() };
        let block = &self.machine.blocks[self.block];
        let grid = &self.machine.grids[block.grid];
        let thread = coordinates((self.warp * 32 + lane) as u32, grid.launch.block_dim);
        let (name, axis) = name.split_once('.').unwrap_or((name, ""));
        let axis =
            || ["X", "Y", "Z"].iter().position(|it| *it == axis).unwrap_or_else(|| i.unknown());
        let time = self.machine.rounds * NANOSECONDS_PER_ROUND;
        let value: u64 = match name {
            // `SR_CgaSize` picks between two sets of constants. Bank 0 has the first.
            "SRZ" | "SR_CgaSize" => 0,
            "SR_TID" => thread[axis()].into(),
            "SR_CTAID" => block.index[axis()].into(),
            "SR_CgaCtaId" => block.rank.into(),
            "SR_LANEID" => lane as u64,
            "SR_EQMASK" => 1 << lane,
            "SR_LTMASK" => (1 << lane) - 1,
            "SR_LEMASK" => (2 << lane) - 1,
            "SR_GEMASK" => u64::MAX << lane,
            "SR_GTMASK" => u64::MAX << lane << 1,
            "SR_VIRTUALSMID" => block.sm.into(),
            "SR_SWINHI" => SHARED_WINDOW >> 32,
            "SR_SWINLO" => 0,
            "SR_SMEMSZ" => grid.shared_size.into(),
            "SR_CLOCKLO" | "SR_GLOBALTIMERLO" => time,
            "SR_CLOCKHI" | "SR_GLOBALTIMERHI" => time >> 32,
            _ => i.unknown(),
        };
        match i.opcode.starts_with('C') && !i.has("32") {
            true => self.thread(lane).set_pair(&i.data[0], value),
            false => self.thread(lane).set(&i.data[0], value as u32),
        }
    }
}
