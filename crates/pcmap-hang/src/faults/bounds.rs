//! Whether an address is one that a thread may use.

use std::ops::Range;

use pcmap_core::internal::Dump;
use pcmap_core::internal::dump::Device;
use pcmap_sass::Space;

use super::{FaultedAccess, Pointer};
use crate::program::LoadedPc;
use crate::snapshot::{BundleId, FaultKind};
use crate::values::{LOWEST_POINTER, SHARED_ADDRESS_MASK, Values};

/// No GPU has wider virtual addresses.
const ADDRESS_BITS: u32 = 57;
/// The generic addresses that lead to one block's shared memory, or one thread's local memory.
const WINDOW_SIZE: u64 = 1 << 24;
/// No SM has more.
const MOST_SHARED_MEMORY: u64 = 1 << 20;
/// An index reaches no further from a null pointer, and no allocation lies this low.
const FARTHEST_INDEX: u64 = 1 << 32;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Fit {
    Unknown,
    InBounds,
    /// Outside the pointer's buffer and inside another, where it raises no exception.
    OtherBuffer,
    /// For a misaligned access, which says nothing of bounds.
    Aligned,
    Bad(Flaw),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Flaw {
    Null,
    Misaligned,
    /// It is too wide to be an address.
    Wild,
    OutsideShared {
        offset: u64,
        size: Option<u64>,
    },
    OutsideLocal {
        offset: u64,
        stack: Option<Range<u64>>,
    },
    /// With the nearest buffer below, where the pointer's own is not known.
    OutsideBuffers {
        below: Option<Range<u64>>,
    },
}

/// The memory that one warp's access may use.
pub struct Bounds<'a> {
    dump: &'a Dump,
    device: &'a Device,
    space: Space,
    size: u64,
    kind: FaultKind,
    pointer: Option<u64>,
    shared_size: Option<u64>,
    cluster_size: u64,
    /// The pointer's variable, or its section of the dump.
    pub buffer: Option<Range<u64>>,
    /// A dump may leave memory out, and never has the host's. So its sections count as a map only
    /// where they hold the pointer, or else some lane's address.
    has_map: bool,
}

impl<'a> Bounds<'a> {
    pub fn new(
        values: &Values<'a>,
        place: &LoadedPc,
        FaultedAccess { access, pointer, .. }: &FaultedAccess,
        kind: FaultKind,
        bundle: BundleId,
        addresses: &[Option<u64>],
    ) -> Option<Self> {
        let (scene, dump) = (values.scene, values.scene.snapshot.dump.as_ref()?);
        let launch = scene.launch_of(bundle);
        let section = |address: u64| dump.memory_ranges().find(|it| it.contains(&address));
        let buffer = match pointer {
            Pointer::Variable { name, .. } => place.image.variables.range_of(name),
            _ => pointer.value().and_then(section),
        };
        let is_in_a_section = || addresses.iter().flatten().any(|&it| section(it).is_some());
        Some(Self {
            dump,
            device: &dump.devices[launch.device],
            space: access.space,
            size: access.size.unwrap_or(1).into(),
            kind,
            pointer: pointer.value(),
            shared_size: scene.snapshot.dumped_block(scene.block_of(bundle))?.shared_size(),
            cluster_size: launch.cluster_dim.map_or(1, crate::report::volume),
            has_map: buffer.is_some() || pointer.value().is_none() && is_in_a_section(),
            buffer,
        })
    }

    /// A shared address in a cluster has its block's rank on top.
    pub fn without_rank(&self, address: u64) -> u64 {
        if self.space == Space::Shared { self.within_block(address) } else { address }
    }

    fn within_block(&self, offset: u64) -> u64 {
        let has_rank = offset / WINDOW_SIZE < self.cluster_size;
        if has_rank { offset & u64::from(SHARED_ADDRESS_MASK) } else { offset }
    }

    /// The space that an address leads into, and where in it.
    pub fn resolve(&self, address: u64) -> (Space, u64) {
        let in_window = |starts: &[u64], size: u64| {
            let mut offsets = starts.iter().filter_map(|&start| address.checked_sub(start));
            offsets.find(|&offset| offset < size)
        };
        let local = in_window(&self.device.local_windows, WINDOW_SIZE);
        let cluster = WINDOW_SIZE.saturating_mul(self.cluster_size);
        match (self.space, local, in_window(&self.device.shared_windows, cluster)) {
            (Space::Generic, Some(offset), _) => (Space::Local, offset),
            (Space::Generic, _, Some(offset)) => (Space::Shared, self.within_block(offset)),
            (Space::Generic, ..) => (Space::Global, address),
            (space, ..) => (space, address),
        }
    }

    pub fn fit(&self, address: u64, stack: Option<&Range<u64>>) -> Fit {
        let is_aligned = address.is_multiple_of(self.size);
        let fit = match self.resolve(address) {
            _ if self.kind == FaultKind::Misaligned && is_aligned => Fit::Aligned,
            _ if self.kind == FaultKind::Misaligned => Fit::Bad(Flaw::Misaligned),
            (Space::Shared, offset) => self.in_shared(offset),
            (Space::Local, offset) => self.in_local(offset, stack),
            _ => self.in_global(address),
        };
        if is_aligned || matches!(fit, Fit::Bad(_)) { fit } else { Fit::Bad(Flaw::Misaligned) }
    }

    fn holds(&self, range: &Range<u64>, address: u64) -> bool {
        range.start <= address && address.saturating_add(self.size) <= range.end
    }

    fn in_shared(&self, offset: u64) -> Fit {
        match self.shared_size {
            size if !self.holds(&(0..size.unwrap_or(MOST_SHARED_MEMORY)), offset) => {
                Fit::Bad(Flaw::OutsideShared { offset, size })
            }
            Some(_) => Fit::InBounds,
            None => Fit::Unknown,
        }
    }

    fn in_local(&self, offset: u64, stack: Option<&Range<u64>>) -> Fit {
        match stack {
            _ if !self.holds(stack.unwrap_or(&(0..WINDOW_SIZE)), offset) => {
                Fit::Bad(Flaw::OutsideLocal { offset, stack: stack.cloned() })
            }
            Some(_) => Fit::InBounds,
            None => Fit::Unknown,
        }
    }

    fn in_global(&self, address: u64) -> Fit {
        if self.buffer.as_ref().is_some_and(|buffer| self.holds(buffer, address)) {
            return Fit::InBounds;
        }
        let below = self.dump.memory_ranges().take_while(|it| it.start <= address).last();
        match &below {
            Some(section) if self.holds(section, address) && self.buffer.is_some() => {
                Fit::OtherBuffer
            }
            Some(section) if self.holds(section, address) => Fit::InBounds,
            _ if address < LOWEST_POINTER
                || self.pointer == Some(0) && address < FARTHEST_INDEX =>
            {
                Fit::Bad(Flaw::Null)
            }
            _ if self.has_map => {
                Fit::Bad(Flaw::OutsideBuffers { below: below.filter(|_| self.buffer.is_none()) })
            }
            _ if address >> ADDRESS_BITS != 0 => Fit::Bad(Flaw::Wild),
            _ => Fit::Unknown,
        }
    }
}
