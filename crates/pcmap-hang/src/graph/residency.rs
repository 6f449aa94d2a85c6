//! Whether the blocks that a grid lacks have ended, or have had no room to start.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use pcmap_sass::{Sm, Space};

use crate::report::volume;
use crate::scene::Scene;

/// The groups of SMs that a GPU has at most. A cluster must fit into one.
const MOST_GPCS: u64 = 8;
/// Loads of SMs that are compared with each other.
const MOST_LOADS: usize = 64;
const REGISTERS_IN_A_QUARTER: u64 = 16 << 10;
/// Shared memory is given out in larger steps than a block asks for, and each block gets 1 KiB more.
const SHARED_MARGIN: u64 = 1024 + 128;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Limit {
    Warps,
    Registers,
    SharedMemory,
    Blocks,
}

/// Whether the GPU could start another block of a grid.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Room {
    /// This many SMs have no block.
    Idle(u64),
    /// This many have fewer blocks than another one has.
    Spare(u64),
    Full(Limit),
    /// Each SM has as many blocks as any, and by their sizes it could take another.
    Computed,
    /// The same, but other grids have the SMs that this one is not on.
    HeldByOthers,
    Unknown,
}

#[derive(Clone, Debug)]
pub struct Residency {
    pub total: u64,
    /// An index range into the snapshot's blocks.
    pub resident: Range<usize>,
    /// The blocks after the last resident one.
    pub trailing: Range<u64>,
    /// Blocks start by their numbers, unless a cluster has several rows. So all others have started.
    pub starts_in_order: bool,
    pub room: Room,
    /// Some SMs are idle, and none of the others could take another block.
    pub fills_its_sms: bool,
}

/// How many blocks of each launch one SM has.
type Load = BTreeMap<usize, u64>;

impl Residency {
    /// `None` if the snapshot does not show which blocks are absent.
    pub fn of(scene: &Scene<'_>, launch: usize) -> Option<Self> {
        let snapshot = scene.snapshot;
        let total = snapshot.launches[launch].total_blocks().filter(|_| snapshot.is_complete)?;
        let resident = snapshot.blocks_of(launch);
        let started = snapshot.blocks[resident.clone()]
            .last()
            .map_or(0, |last| last.number.saturating_add(1));
        let room =
            if (resident.len() as u64) < total { room(scene, launch) } else { Room::Unknown };
        let own = &snapshot.launches[launch];
        let is_full =
            |load: &Load| load.is_empty() || limit(scene, load, launch).flatten().is_some();
        Some(Self {
            total,
            resident,
            trailing: started.min(total)..total,
            starts_in_order: own.cluster_dim.is_none_or(|size| size[1..] == [1, 1]),
            room,
            fills_its_sms: matches!(room, Room::Idle(_))
                && loads(scene, own.device).is_some_and(|loads| loads.keys().all(is_full)),
        })
    }

    pub fn may_not_have_started(&self) -> u64 {
        if self.starts_in_order { self.trailing.end - self.trailing.start } else { self.absent() }
    }

    pub fn absent(&self) -> u64 {
        self.total.saturating_sub(self.resident.len() as u64)
    }
}

fn room(scene: &Scene<'_>, launch: usize) -> Room {
    let own = &scene.snapshot.launches[launch];
    let Some(loads) = loads(scene, own.device) else { return Room::Unknown };
    let sms_with = |has_room: &dyn Fn(&Load) -> bool| {
        loads.iter().filter(|(load, _)| has_room(load)).map(|(_, sms)| sms).sum::<u64>()
    };
    let fits_beside = |load: &Load| {
        let needed = |it: &usize| load.get(it).unwrap_or(&0) + u64::from(*it == launch);
        let holds = |other: &Load| {
            load.keys().chain([&launch]).all(|it| other.get(it) >= Some(&needed(it)))
        };
        loads.keys().take(MOST_LOADS).any(holds)
    };
    let unusable =
        own.cluster_dim.map_or(0, |size| volume(size).saturating_sub(1).saturating_mul(MOST_GPCS));
    let (idle, spare) =
        (sms_with(&Load::is_empty), sms_with(&|it| it.is_empty() || fits_beside(it)));
    let limits = Vec::from_iter(loads.keys().map(|load| limit(scene, load, launch)));
    match limits.iter().flatten().flatten().min() {
        _ if idle > unusable => Room::Idle(idle),
        _ if spare > unusable => Room::Spare(spare),
        Some(&limit)
            if sms_with(&|it| self::limit(scene, it, launch).flatten().is_none()) <= unusable =>
        {
            Room::Full(limit)
        }
        _ if loads.keys().any(|load| !load.is_empty() && !load.contains_key(&launch)) => {
            Room::HeldByOthers
        }
        _ if spare == 0 && limits.contains(&Some(None)) => Room::Computed,
        _ => Room::Unknown,
    }
}

/// Each load, and the number of SMs that have it.
fn loads(scene: &Scene<'_>, device: usize) -> Option<BTreeMap<Load, u64>> {
    let snapshot = scene.snapshot;
    let blocks = snapshot.blocks.iter().filter(|it| snapshot.launches[it.launch].device == device);
    let mut by_sm: BTreeMap<u32, Load> = BTreeMap::new();
    let launches = BTreeSet::from_iter(blocks.clone().map(|block| block.launch));
    for (number, block) in (0..).zip(blocks) {
        // A table of threads has no SMs, only how many a kernel is on. They fill evenly.
        let dealt =
            || snapshot.launches[block.launch].sms.and_then(|sms| u32::checked_rem(number, sms));
        let sm = block.sm.or_else(|| dealt().filter(|_| launches.len() == 1))?;
        *by_sm.entry(sm).or_default().entry(block.launch).or_default() += 1;
    }
    let idle = snapshot.devices[device]
        .sms
        .map_or(0, |sms| u64::from(sms).saturating_sub(by_sm.len() as u64));
    let mut loads = BTreeMap::from_iter((idle > 0).then_some((Load::new(), idle)));
    by_sm.into_values().for_each(|load| *loads.entry(load).or_default() += 1);
    Some(loads)
}

/// What an SM has for its blocks: warps, blocks, and KiB of shared memory.
fn capacity(sm: Sm) -> (u64, u64, u64) {
    match sm.0 {
        ..75 => (64, 32, 96),
        75 => (32, 16, 64),
        80 => (64, 32, 164),
        87 => (48, 16, 164),
        89 | 120.. => (48, 24, 100),
        76..80 | 81..87 | 88 => (48, 16, 100),
        110 => (48, 24, 228),
        _ => (64, 32, 228),
    }
}

/// What keeps one more block of `launch` off an SM. `Some(None)` if nothing does.
fn limit(scene: &Scene<'_>, load: &Load, launch: usize) -> Option<Option<Limit>> {
    let snapshot = scene.snapshot;
    let device = &snapshot.devices[snapshot.launches[launch].device];
    let arch =
        device.arch.or_else(|| Some(scene.kernels[launch].as_ref()?.code.function().arch()))?;
    let (most_warps, most_blocks, most_shared) = capacity(arch.into());
    let (mut warps, mut blocks, mut registers, mut shared) = (0u64, 0, 0u64, Some(0u64));
    for (&launch, &count) in load.iter().chain([(&launch, &1)]) {
        let own = snapshot.launches[launch].warps_per_block()?.saturating_mul(count);
        let each = scene.registers_at_launch(launch).unwrap_or(0);
        warps = warps.saturating_add(own);
        registers = registers.saturating_add(own.saturating_mul(32 * u64::from(each)));
        let bytes = shared_size(scene, launch)
            .map(|size| size.saturating_add(SHARED_MARGIN).saturating_mul(count));
        shared = shared.zip(bytes).map(|(a, b)| a.saturating_add(b));
        blocks += count;
    }
    // Each quarter of an SM has its own registers, and some get one warp more than others.
    let in_fullest_quarter = (registers / warps.max(1)).saturating_mul(warps.div_ceil(4));
    Some(Some(match shared {
        _ if warps > device.warps_per_sm.map_or(most_warps, u64::from) => Limit::Warps,
        _ if in_fullest_quarter > REGISTERS_IN_A_QUARTER => Limit::Registers,
        _ if blocks > most_blocks => Limit::Blocks,
        Some(shared) if shared > most_shared << 10 => Limit::SharedMemory,
        _ => return shared.map(|_| None),
    }))
}

/// A kernel that touches no shared memory is taken to have been given none.
fn shared_size(scene: &Scene<'_>, launch: usize) -> Option<u64> {
    let snapshot = scene.snapshot;
    let dumped = snapshot.blocks[snapshot.blocks_of(launch)]
        .first()
        .and_then(|it| snapshot.dumped_block(it));
    dumped.and_then(|block| block.shared_size()).or_else(|| {
        let code = &scene.kernels[launch].as_ref()?.code;
        let mut signals = code.signals().all.iter();
        let uses_it = signals.any(|it| {
            it.address.is_some() && it.space != Space::Global && it.space != Space::Generic
        });
        (!uses_it).then_some(0)
    })
}
