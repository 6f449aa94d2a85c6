//! The live threads at one moment, whatever they were read from.

mod from_dump;
mod from_transcript;
mod thread_rows;
mod transcript;

use std::collections::BTreeMap;
use std::ops::Range;
use std::path::PathBuf;

use index_vec::{IndexVec, define_index_type};
use pcmap_core::internal::{Dump, dump};
use pcmap_core::{Arch, VirtualPc};
use pcmap_logs::place::Clue;
use pcmap_logs::record::FileLine;
use xxhash_rust::xxh3::Xxh3;

pub use from_dump::of_dump;
pub use from_transcript::of_transcript;

use crate::notes::Remark;
use crate::report::volume;

pub const WARP_SIZE: u32 = 32;
const LARGEST_BLOCK: u64 = 1024;
const LARGEST_CLUSTER: u64 = 16;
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
    pub clues: Vec<Clue>,
    /// The file and line in a PC's row of a transcript's table.
    pub lines: BTreeMap<VirtualPc, FileLine>,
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
    /// How many SMs a transcript shows it on.
    pub sms: Option<u32>,
    /// The bytes of its kernel's arguments. Empty if they are not at hand.
    pub arguments: Vec<u8>,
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
    pub fn contains(self, bundle: BundleId) -> bool {
        (self.start..self.end).contains(&bundle)
    }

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
    Misaligned,
    /// The instruction itself, or its PC.
    BadInstruction,
    Other,
}

impl FaultKind {
    pub fn is_of_an_address(self) -> bool {
        matches!(self, Self::BadAddress | Self::Misaligned)
    }
}

impl Fault {
    fn stop(device: usize, pc: Option<VirtualPc>) -> Self {
        Self { device, exception: "trap".into(), error_pc: pc, sm: None, kind: FaultKind::Stop }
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

    /// The indexes of a launch's resident blocks.
    pub fn blocks_of(&self, launch: usize) -> Range<usize> {
        let before = |end: usize| self.blocks.partition_point(|block| block.launch < end);
        before(launch)..before(launch + 1)
    }

    pub fn find_block(&self, launch: usize, [x, y, z]: [u32; 3]) -> Option<usize> {
        let order = |&Block { launch, index: [x, y, z], .. }: &Block| (launch, [z, y, x]);
        self.blocks.binary_search_by_key(&(launch, [z, y, x]), order).ok()
    }

    /// `None` for a transcript, which does not show clusters.
    pub fn rank_in_cluster(&self, launch: usize, block: [u32; 3]) -> Option<u32> {
        let size = self.launches[launch].cluster_dim.or(self.dump.as_ref().map(|_| [1; 3]))?;
        linear([0, 1, 2].map(|axis| block[axis] % size[axis]), size).try_into().ok()
    }

    /// The block with some rank in the cluster of `member`.
    pub fn peer(&self, launch: usize, member: [u32; 3], rank: u32) -> Option<[u32; 3]> {
        let size = self.launches[launch].cluster_dim.unwrap_or([1; 3]);
        let within = coordinates(rank.into(), size);
        let index =
            |axis: usize| (member[axis] - member[axis] % size[axis]).saturating_add(within[axis]);
        (u64::from(rank) < volume(size).min(LARGEST_CLUSTER)).then(|| [0, 1, 2].map(index))
    }

    pub fn dumped_block(&self, block: &Block) -> Option<&dump::Block> {
        let dump = self.dump.as_ref()?;
        Some(&dump.blocks[dump.warps[self.bundles[block.bundles.start].dumped_warp?].block])
    }

    /// A word of up to 8 bytes, in the shared memory of a `block` or else in global memory.
    pub fn read(
        &self,
        launch: usize,
        block: Option<[u32; 3]>,
        address: u64,
        size: u32,
    ) -> Option<u64> {
        fn word<const N: usize>(
            dump: &Dump,
            block: Option<&dump::Block>,
            address: u64,
        ) -> Option<u64> {
            let bytes: [u8; N] =
                block.map_or_else(|| dump.global(address), |it| dump.shared(it, address))?;
            Some(bytes.iter().rev().fold(0, |word, &byte| word << 8 | u64::from(byte)))
        }
        let block = match block {
            Some(index) => Some(self.dumped_block(&self.blocks[self.find_block(launch, index)?])?),
            None => None,
        };
        let read = match size {
            1 => word::<1>,
            2 => word::<2>,
            4 => word::<4>,
            _ => word::<8>,
        };
        read(self.dump.as_ref()?, block, address)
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

    /// A block's place in the grid's linear order.
    pub fn number_of(&self, block: [u32; 3]) -> u64 {
        self.grid_dim.map_or(block[0].into(), |size| linear(block, size))
    }

    /// Each warp of a block, and the lanes that it starts with.
    pub fn lanes_by_warp(&self) -> impl Iterator<Item = (u32, u32)> + use<> {
        let threads = self.block_dim.map_or(0, volume).min(LARGEST_BLOCK) as u32;
        let lanes = move |warp| !u32::MAX.unbounded_shl(threads - warp * WARP_SIZE);
        (0..threads.div_ceil(WARP_SIZE)).map(move |warp| (warp, lanes(warp)))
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
