//! What a dump holds. Each table is flat, and a row names its parent by index.

use std::collections::HashMap;
use std::fmt;
use std::ops::Range;
use std::sync::OnceLock;

use super::sections::{Extent, extent_of};
use crate::io::span::Span;
use crate::{Error, VirtualPc};

/// The most that is read of each kind of section. No GPU has more.
const REGISTER_FILE_SIZE: u64 = 256 * 4;
const PARAMETERS_SIZE: u64 = 64 << 10;

#[derive(Debug)]
pub struct Dump {
    pub devices: Vec<Device>,
    pub modules: Vec<Module>,
    pub grids: Vec<Grid>,
    pub sms: Vec<Sm>,
    pub blocks: Vec<Block>,
    pub warps: Vec<Warp>,
    /// Return addresses, innermost first, with no two alike. The first is empty.
    pub stacks: Vec<Vec<VirtualPc>>,
    /// False if damage may hide blocks, warps or lanes.
    pub has_all_threads: bool,
    /// What is missing or damaged.
    pub problems: Vec<Error>,
    pub(super) lanes: Vec<Lane>,
    /// By address.
    pub(super) memory: Vec<(u64, Extent)>,
    pub(super) span: Span,
    pub(super) headers: Span,
    pub(super) faulted_lanes: OnceLock<LaneSections>,
}

#[derive(Clone, Debug)]
pub struct Device {
    pub id: u32,
    pub name: Option<String>,
    /// The 90 of `sm_90`.
    pub arch: u32,
    pub sms: u32,
    pub warps_per_sm: u32,
    /// Where each context sees shared and local memory among generic addresses.
    pub shared_windows: Vec<u64>,
    pub local_windows: Vec<u64>,
}

#[derive(Clone, Debug)]
pub struct Module {
    /// `None` for an image that was found without the tables.
    pub device: Option<usize>,
    pub handle: u64,
    pub image: Option<Span>,
    pub is_relocated: bool,
}

#[derive(Clone, Debug)]
pub struct Grid {
    pub device: usize,
    pub id: u64,
    pub entry: VirtualPc,
    pub module: Option<usize>,
    /// Launched, with no block started yet.
    pub is_pending: bool,
    /// For each thread, at launch.
    pub registers: u32,
    pub grid_dim: [u32; 3],
    pub block_dim: [u32; 3],
    pub cluster_dim: Option<[u32; 3]>,
    pub(super) parameters: Extent,
    /// Number, address and size.
    pub(super) constant_banks: Vec<(u32, u64, u32)>,
}

#[derive(Clone, Debug)]
pub struct Sm {
    pub device: usize,
    pub id: u32,
    /// All that is left of a fault whose warp has exited.
    pub exception: Option<Exception>,
    pub error_pc: Option<VirtualPc>,
}

#[derive(Clone, Debug)]
pub struct Block {
    pub sm: usize,
    pub grid: Option<usize>,
    pub index: [u32; 3],
    pub(super) shared: Extent,
    /// As its warps' entries give it, from driver 570 on.
    pub(super) declared_shared_size: Option<u32>,
}

#[derive(Clone, Debug)]
pub struct Warp {
    pub block: usize,
    /// The hardware's, within the SM.
    pub id: u32,
    /// Lanes that have not exited.
    pub valid: u32,
    /// Valid lanes outside it have diverged.
    pub active: u32,
    /// Its active lanes are at a trap or a breakpoint. Neither has an exception code.
    pub is_stopped: bool,
    pub error_pc: Option<VirtualPc>,
    /// For each thread, now. `setmaxnreg` changes it.
    pub registers: Option<u32>,
    pub(super) lanes: Range<usize>,
    pub(super) uniform_registers: Extent,
}

#[derive(Clone, Debug)]
pub struct Lane {
    pub pc: VirtualPc,
    pub number: u32,
    pub thread: [u32; 3],
    pub exception: Option<Exception>,
    /// An index into [`Dump::stacks`].
    pub stack: u32,
    pub(super) call_depth: u32,
    /// The index of its register file's section.
    pub(super) registers: Option<u32>,
}

/// By a lane's table and row.
#[derive(Debug, Default)]
pub(super) struct LaneSections {
    pub predicates: HashMap<(u32, u32), Extent>,
    pub local_memory: HashMap<(u32, u32), Range<u64>>,
}

/// A `CUDBGException_t`. It displays as a phrase.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Exception(pub u32);

impl Dump {
    /// The warp's lanes that have not exited.
    pub fn lanes<'a>(&'a self, warp: &'a Warp) -> impl Iterator<Item = &'a Lane> {
        let is_valid =
            |lane: &&Lane| warp.valid.checked_shr(lane.number).is_some_and(|v| v & 1 == 1);
        self.lanes[warp.lanes.clone()].iter().filter(is_valid)
    }

    /// Whether it records an exception, a trap or a breakpoint.
    pub fn has_fault(&self) -> bool {
        self.sms.iter().any(|sm| sm.exception.is_some() || sm.error_pc.is_some())
            || self.warps.iter().any(|warp| warp.is_stopped || self.has_faulted(warp))
    }

    pub(super) fn has_faulted(&self, warp: &Warp) -> bool {
        warp.error_pc.is_some() || self.lanes(warp).any(|lane| lane.exception.is_some())
    }

    /// All of a lane's registers, as the dump has them.
    pub fn register_file(&self, lane: &Lane) -> Option<Vec<u8>> {
        self.read_up_to(extent_of(&self.headers, lane.registers?).ok()?, REGISTER_FILE_SIZE)
    }

    /// All of a warp's uniform registers, as the dump has them.
    pub fn uniform_register_file(&self, warp: &Warp) -> Option<Vec<u8>> {
        self.read_up_to(warp.uniform_registers, REGISTER_FILE_SIZE)
    }

    /// All of a grid's parameters, from the first.
    pub fn parameters(&self, grid: &Grid) -> Option<Vec<u8>> {
        self.read_up_to(grid.parameters, PARAMETERS_SIZE)
    }

    /// The sections of global and managed memory, by address.
    pub fn memory_ranges(&self) -> impl Iterator<Item = Range<u64>> {
        self.memory.iter().map(|&(start, extent)| start..start.saturating_add(extent.size))
    }

    pub fn shared<const N: usize>(&self, block: &Block, address: u64) -> Option<[u8; N]> {
        self.read_in(block.shared, address)
    }

    pub fn constant<const N: usize>(&self, grid: &Grid, bank: u32, offset: u64) -> Option<[u8; N]> {
        let &(_, address, size) = grid.constant_banks.iter().find(|found| found.0 == bank)?;
        (offset < u64::from(size)).then(|| self.global(address.checked_add(offset)?))?
    }

    /// Global or managed memory. `None` if the dump leaves it out.
    pub fn global<const N: usize>(&self, address: u64) -> Option<[u8; N]> {
        let after = self.memory.partition_point(|&(start, _)| start <= address);
        let &(start, extent) = self.memory[..after].last()?;
        self.read_in(extent, address - start)
    }

    fn read_in<const N: usize>(&self, extent: Extent, at: u64) -> Option<[u8; N]> {
        self.span.clamped(extent.offset, extent.size).array(at).ok()
    }

    pub(super) fn read_up_to(&self, extent: Extent, most: u64) -> Option<Vec<u8>> {
        let bytes = self.span.clamped(extent.offset, extent.size.min(most)).bytes().ok()?;
        (!bytes.is_empty()).then(|| bytes.into())
    }
}

impl Block {
    /// Its bytes of shared memory, static and dynamic. `None` if it has none or the dump doesn't say.
    pub fn shared_size(&self) -> Option<u64> {
        self.declared_shared_size.map(u64::from).or(Some(self.shared.size).filter(|&size| size > 0))
    }
}

impl Exception {
    pub(super) fn from_code(code: u32) -> Option<Self> {
        (code != 0).then_some(Self(code))
    }
}

impl fmt::Display for Exception {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self.0 {
            4 => "illegal instruction",
            5 => "out-of-range address",
            6 => "misaligned address",
            7 => "invalid address space",
            8 => "invalid PC",
            9 => "hardware stack overflow",
            10 | 14 => "illegal address",
            12 => "failed assertion",
            17 => "out-of-range address in the cluster",
            18 | 34 => "access to a block that is not present",
            19 => "overwritten stack canary",
            20 => "invalid tensor memory access",
            21 => "tensor memory leak",
            22 => "call that needs a newer driver",
            23 => "misaligned PC",
            24 => "PC overflow",
            25 => "misaligned register",
            26 => "illegal instruction encoding",
            27 => "illegal instruction parameter",
            28 => "out-of-range register",
            29 => "invalid constant address",
            30 => "MMU fault",
            31 => "invalid arrive",
            32 => "poisoned cluster data",
            33 => "API stack error",
            35 => "stack overflow",
            36 => "TMA error",
            u32::MAX => "unknown exception",
            code => return write!(f, "exception {code}"),
        })
    }
}
