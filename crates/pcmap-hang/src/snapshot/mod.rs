//! The live threads at one moment, whatever they were read from.

mod from_dump;
mod from_transcript;
mod thread_rows;
mod transcript;

use std::collections::BTreeMap;
use std::path::PathBuf;

use index_vec::{IndexVec, define_index_type};
use pcmap_core::internal::{Dump, SymbolicAddress};
use pcmap_core::{Arch, VirtualPc};
use xxhash_rust::xxh3::Xxh3;

pub use from_dump::of_dump;
pub use from_transcript::of_transcript;

use crate::notes::Remark;
use crate::report::volume;

pub const WARP_SIZE: u32 = 32;
/// Each costs a read of the dump.
const MOST_SAMPLES: usize = 64;

#[derive(Debug, Default)]
pub struct Snapshot {
    pub devices: Vec<Device>,
    pub launches: Vec<Launch>,
    /// By launch and number.
    pub blocks: Vec<Block>,
    /// By block and warp.
    pub bundles: IndexVec<BundleId, Bundle>,
    /// Return addresses, innermost first.
    pub stacks: Vec<Vec<VirtualPc>>,
    pub faults: Vec<Fault>,
    /// False if live threads may be missing, or placed in the wrong block.
    pub is_complete: bool,
    pub notes: Vec<Remark>,
    /// Registers, memory and images.
    pub dump: Option<Dump>,
    /// What a transcript says of where code was loaded.
    pub landmarks: Vec<Landmark>,
    /// The file name and line that a transcript shows beside a PC.
    pub lines: BTreeMap<VirtualPc, (String, u32)>,
    /// Relocated images that a transcript names. They exist while that cuda-gdb runs.
    pub image_files: Vec<PathBuf>,
}

#[derive(Debug, Default)]
pub struct Device {
    pub id: u32,
    pub name: Option<String>,
    pub arch: Option<Arch>,
    pub sms: Option<u32>,
    pub warps_per_sm: Option<u32>,
}

#[derive(Debug, Default)]
pub struct Launch {
    /// An index into the devices.
    pub device: usize,
    pub id: Option<u64>,
    /// As cuda-gdb prints it: demangled, and perhaps without parameters.
    pub name: Option<String>,
    pub entry: Option<VirtualPc>,
    /// An index into the dump's modules.
    pub module: Option<usize>,
    pub grid_dim: Option<[u32; 3]>,
    pub block_dim: Option<[u32; 3]>,
    pub cluster_dim: Option<[u32; 3]>,
    /// For each thread, at launch.
    pub registers: Option<u32>,
}

#[derive(Debug)]
pub struct Block {
    pub launch: usize,
    pub index: [u32; 3],
    /// In the grid's linear order.
    pub number: u64,
    pub sm: Option<u32>,
    pub bundles: BundleRange,
}

define_index_type! {
    /// An index into [`Snapshot::bundles`].
    pub struct BundleId = usize;
}

/// The bundles of one warp, block or grid.
#[derive(Clone, Copy, Debug)]
pub struct BundleRange {
    pub start: BundleId,
    pub end: BundleId,
}

impl BundleRange {
    pub fn iter(self) -> impl ExactSizeIterator<Item = BundleId> + Clone {
        (self.start.index()..self.end.index()).map(BundleId::new)
    }
}

/// The lanes of one warp that share a PC and a call stack.
#[derive(Clone, Debug, Default)]
pub struct Bundle {
    pub block: usize,
    /// Counted within the block.
    pub warp: u32,
    /// The hardware's number for the warp, within its SM.
    pub slot: Option<u32>,
    pub lanes: u32,
    /// `None` for the diverged lanes in cuda-gdb's table of warps.
    pub pc: Option<VirtualPc>,
    /// An index into the stacks.
    pub stack: u32,
    /// An index into the faults.
    pub fault: Option<usize>,
    /// An index into the dump's warps.
    pub dumped_warp: Option<usize>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Fault {
    pub device: usize,
    pub exception: String,
    pub error_pc: Option<VirtualPc>,
    /// The SM that recorded it, if no live thread did.
    pub sm: Option<u32>,
    pub kind: FaultKind,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FaultKind {
    /// A trap or a breakpoint, which only the code can tell apart. The error PC is that
    /// instruction or the next.
    Stop,
    Assertion,
    BadAddress,
    Other,
}

impl Fault {
    fn stop(device: usize, pc: Option<VirtualPc>) -> Self {
        Self { device, exception: "trap".into(), error_pc: pc, sm: None, kind: FaultKind::Stop }
    }
}

/// An address, and the symbol that cuda-gdb found for it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Landmark {
    pub address: VirtualPc,
    pub symbol: SymbolicAddress,
    /// The instruction that it showed there.
    pub instruction: Option<pcmap_sass::Instruction>,
}

impl Landmark {
    /// Where its symbol starts.
    pub fn start(&self) -> VirtualPc {
        VirtualPc(self.address.0.wrapping_sub(self.symbol.offset.0))
    }
}

impl Snapshot {
    /// Splits a run of bundles by warp.
    pub fn warps(&self, bundles: BundleRange) -> Vec<BundleRange> {
        let all = &self.bundles.raw[bundles.start.index()..bundles.end.index()];
        let mut end = bundles.start;
        let range = |warp: &[Bundle]| {
            end += warp.len();
            BundleRange { start: end - warp.len(), end }
        };
        all.chunk_by(|a, b| (a.block, a.warp) == (b.block, b.warp)).map(range).collect()
    }

    pub fn threads(&self, bundles: &[BundleId]) -> u64 {
        bundles.iter().map(|&bundle| self.bundles[bundle].threads()).sum()
    }

    /// Of the first lane in each of a sample of these bundles. `None` without their registers.
    pub fn register_hash(&self, bundles: &[BundleId]) -> Option<u32> {
        let (dump, mut hash) = (self.dump.as_ref()?, Xxh3::new());
        for &bundle in bundles.iter().step_by(bundles.len().div_ceil(MOST_SAMPLES).max(1)) {
            let Bundle { dumped_warp, lanes, .. } = self.bundles[bundle];
            let mut all = dump.lanes(&dump.warps[dumped_warp?]);
            hash.update(&dump.register_file(all.find(|it| it.number == lanes.trailing_zeros())?)?);
        }
        Some(hash.digest() as u32)
    }
}

impl Bundle {
    pub fn threads(&self) -> u64 {
        self.lanes.count_ones().into()
    }

    /// The first of its threads, in the block's linear order.
    pub fn first_thread(&self) -> u64 {
        u64::from(self.warp) * u64::from(WARP_SIZE) + u64::from(self.lanes.trailing_zeros())
    }
}

impl Launch {
    pub fn total_blocks(&self) -> Option<u64> {
        self.grid_dim.map(volume)
    }

    /// Barriers and registers count whole warps.
    pub fn warps_per_block(&self) -> Option<u64> {
        self.block_dim.map(|size| volume(size).div_ceil(WARP_SIZE.into()))
    }
}

pub fn linear([x, y, z]: [u32; 3], [width, height, _]: [u32; 3]) -> u64 {
    let row = u64::from(z) * u64::from(height) + u64::from(y);
    row.saturating_mul(width.into()).saturating_add(x.into())
}

pub fn coordinates(linear: u64, size: [u32; 3]) -> [u32; 3] {
    let [width, height, _] = size.map(|side| u64::from(side.max(1)));
    [linear % width, linear / width % height, linear / width / height].map(|part| part as u32)
}
