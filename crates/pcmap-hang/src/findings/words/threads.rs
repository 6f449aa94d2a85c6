//! Who some threads are, and where.

use std::collections::BTreeSet;

use pcmap_core::Location;
use pcmap_core::internal::names::plain_name;
use pcmap_core::internal::{FrameExt, SassExt};

use crate::phrases::{agree, position, triple};
use crate::program::LoadedPc;
use crate::ranges::Ranges;
use crate::scene::Scene;
use crate::snapshot::{BundleId, coordinates};

/// Where a bundle's site is.
pub fn place(scene: &Scene<'_>, bundle: BundleId) -> String {
    let site = scene.site_of(bundle);
    match &site.anchor {
        Some(anchor) => place_of(scene, anchor, &site.callers),
        None => {
            scene.snapshot.bundles[bundle].pc.map_or("an unknown PC".into(), |pc| pc.to_string())
        }
    }
}

/// For an instruction in a library's function, that is the user's call. A helper that is inlined
/// many times is told apart by the line that it is inlined at, or else by the offset.
pub fn place_of(scene: &Scene<'_>, place: &LoadedPc, callers: &[LoadedPc]) -> String {
    let is_own = |at: &Location| at.source.as_ref().is_none_or(|it| it.user_frame.is_some());
    let own = scene.locate(place);
    let call = callers.iter().filter(|_| !is_own(&own)).map(|it| scene.locate(it)).find(is_own);
    let (location, position) =
        (call.as_ref().unwrap_or(&own), position(call.as_ref().unwrap_or(&own)));
    let Some(source) = location.source.as_ref().filter(|it| !it.frames.is_empty()) else {
        return format!("{position} (`{}`)", location.sass.shown());
    };
    match source.user_frame.and_then(|first| source.frames.get(first..)) {
        Some([inner, .., outer]) if inner.file == outer.file => {
            format!("{position} < :{}", outer.line)
        }
        Some([_, .., outer]) => format!("{position} < {}", outer.position(source.basis)),
        Some(_) => position,
        None => format!("{position} (+{})", location.offset),
    }
}

/// "thread (0,0,0) of block (3,0,0)".
pub fn thread(scene: &Scene<'_>, bundle: BundleId) -> String {
    let first = scene.snapshot.bundles[bundle].first_thread();
    let size = scene.launch_of(bundle).block_dim;
    let thread = size.map_or(first.to_string(), |size| triple(coordinates(first, size)));
    format!("thread {thread} of block {}", triple(scene.block_of(bundle).index))
}

fn blocks_of(scene: &Scene<'_>, bundles: &[BundleId]) -> BTreeSet<usize> {
    bundles.iter().map(|&it| scene.snapshot.bundles[it].block).collect()
}

/// "warp 0", or "warps 4-11".
fn warps(scene: &Scene<'_>, bundles: &[BundleId]) -> String {
    let warps =
        BTreeSet::from_iter(bundles.iter().map(|&it| u64::from(scene.snapshot.bundles[it].warp)));
    let warps = Ranges::from_iter(warps);
    format!("{} {}", agree(warps.len(), "warp", "warps"), warps.abridged(0))
}

/// "1056 threads in warp 0 of 1056 blocks", or the thread itself if there is only one.
pub fn who(scene: &Scene<'_>, bundles: &[BundleId]) -> String {
    let warps = warps(scene, bundles);
    match (scene.snapshot.threads(bundles), blocks_of(scene, bundles).len()) {
        (1, _) => thread(scene, bundles[0]),
        (threads, 1) => format!(
            "{threads} threads in {warps} of block {}",
            triple(scene.block_of(bundles[0]).index)
        ),
        (threads, blocks) => format!("{threads} threads in {warps} of {blocks} blocks"),
    }
}

/// Their warps, and their blocks unless that is the one of `beside`.
pub fn warps_of(scene: &Scene<'_>, bundles: &[BundleId], beside: BundleId) -> String {
    let warps = warps(scene, bundles);
    match Vec::from_iter(blocks_of(scene, bundles))[..] {
        [only] if only == scene.snapshot.bundles[beside].block => warps,
        [only] if scene.snapshot.blocks[only].launch != scene.block_of(beside).launch => {
            let kernel = scene.kernel_name(scene.snapshot.blocks[only].launch).map(plain_name);
            format!(
                "{warps} of block {} of `{}`",
                triple(scene.snapshot.blocks[only].index),
                kernel.unwrap_or_default()
            )
        }
        [only] => format!("{warps} of block {}", triple(scene.snapshot.blocks[only].index)),
        ref blocks => format!("{warps} of {} blocks", blocks.len()),
    }
}
