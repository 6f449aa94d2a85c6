//! A faulted access, in a summary's terms.

use pcmap_core::Offset;
use pcmap_sass::{AccessKind, Space};

use super::{FaultedAccess, LaneAccess, Pointer, WarpAccess};
use crate::report::{self, ArgumentOffset, LaneAddress, MemorySpace};
use crate::scene::Scene;
use crate::snapshot::{WARP_SIZE, coordinates};

impl WarpAccess {
    pub fn thread(&self, scene: &Scene<'_>, lane: &LaneAccess) -> [u32; 3] {
        let warp = u64::from(scene.snapshot.bundles[self.bundle].warp);
        let size = scene.launch_of(self.bundle).block_dim.unwrap_or([u32::MAX, 1, 1]);
        coordinates(warp * u64::from(WARP_SIZE) + u64::from(lane.number), size)
    }
}

impl FaultedAccess {
    /// The argument behind the pointer, with the distance of `address` from it.
    pub fn argument(&self, address: Option<u64>) -> Option<ArgumentOffset> {
        let Pointer::Argument { index, member, value } = self.pointer else { return None };
        let offset = address.zip(value).and_then(|(address, start)| address.checked_sub(start));
        let member = member.map(|member| Offset(member.into()));
        Some(ArgumentOffset { index, offset: offset.map(Offset), member })
    }

    pub fn report(&self, scene: &Scene<'_>) -> report::Access {
        let warp = self.warp.as_ref().filter(|warp| !warp.is_latest_round);
        let culprit = warp.and_then(|warp| Some((warp, &warp.lanes[warp.culprit?])));
        let address = culprit.and_then(|(_, lane)| lane.address);
        let lanes = warp.into_iter().flat_map(|warp| {
            warp.lanes.iter().filter(|lane| lane.has_run).filter_map(|lane| {
                Some(LaneAddress {
                    thread: warp.thread(scene, lane),
                    address: Offset(lane.address?),
                })
            })
        });
        report::Access {
            kind: match self.access.kind {
                AccessKind::Store => report::AccessKind::Store,
                AccessKind::Atomic(_) => report::AccessKind::Atomic,
                AccessKind::Load | AccessKind::CacheControl => report::AccessKind::Load,
            },
            size: self.access.size,
            space: match self.space() {
                Space::Global => MemorySpace::Global,
                Space::Shared => MemorySpace::Shared,
                Space::Local => MemorySpace::Local,
                Space::Generic => MemorySpace::Generic,
                Space::Constant => MemorySpace::Constant,
                Space::Tensor => MemorySpace::Tensor,
                Space::Texture => MemorySpace::Texture,
            },
            address: address.map(Offset),
            thread: culprit.map(|(warp, lane)| warp.thread(scene, lane)),
            block: culprit.map(|(warp, _)| scene.block_of(warp.bundle).index),
            argument: self.argument(address),
            lanes: lanes.collect(),
        }
    }
}
