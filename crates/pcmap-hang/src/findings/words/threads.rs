//! Who some threads are, where they are, and on what they wait.

use std::collections::{BTreeSet, HashSet};

use pcmap_core::Location;

use crate::findings::stall::Stall;
use crate::phrases::{agree, capitalized, number, plural, position, triple};
use crate::report::{Awaits, Wait};
use crate::scene::{Scene, SiteId};
use crate::snapshot::{BundleId, coordinates};

/// Sites that one finding gives a line of evidence each.
const MOST_DESCRIBED: usize = 6;

/// Where a bundle's site is. For a wait in a library's function, that is the user's call.
pub fn place(scene: &Scene<'_>, bundle: BundleId) -> String {
    let site = scene.site_of(bundle);
    let Some(location) = scene.location(site) else {
        let pc = scene.snapshot.bundles[bundle].pc;
        return pc.map_or("an unknown PC".into(), |pc| pc.to_string());
    };
    let is_own = |at: &Location| at.source.as_ref().is_none_or(|it| it.user_frame.is_some());
    let mut calls = site.callers.iter().filter(|_| !is_own(location)).map(|it| scene.locate(it));
    position(calls.find(is_own).as_ref().unwrap_or(location))
}

/// "thread (0,0,0) of block (3,0,0)".
pub fn thread(scene: &Scene<'_>, bundle: BundleId) -> String {
    let first = scene.snapshot.bundles[bundle].first_thread();
    let size = scene.launch_of(bundle).block_dim;
    let thread = size.map_or(first.to_string(), |size| triple(coordinates(first, size)));
    format!("thread {thread} of block {}", triple(scene.block_of(bundle).index))
}

/// "1056 threads in 1056 blocks", or the thread itself if there is only one.
pub fn who(scene: &Scene<'_>, bundles: &[BundleId]) -> String {
    let blocks = BTreeSet::from_iter(bundles.iter().map(|&it| scene.snapshot.bundles[it].block));
    match (scene.snapshot.threads(bundles), blocks.len()) {
        (1, _) => thread(scene, bundles[0]),
        (threads, 1) => {
            format!("{threads} threads of block {}", triple(scene.block_of(bundles[0]).index))
        }
        (threads, blocks) => format!("{threads} threads in {blocks} blocks"),
    }
}

/// A sentence for each site: who is there, and on what they wait.
pub fn describe(scene: &Scene<'_>, bundles: &[BundleId]) -> Vec<String> {
    let sites = scene.by_site(bundles);
    let sentence = |(site, bundles): &(SiteId, Vec<BundleId>)| {
        let (site, threads) = (&scene.sites[*site], scene.snapshot.threads(bundles));
        let (who, place) = (who(scene, bundles), place(scene, bundles[0]));
        let (are, wait) = (agree(threads, "is", "are"), agree(threads, "waits", "wait"));
        let what = match site.wait {
            Wait::None => are.to_owned(),
            Wait::Loop => format!("{are} in a loop"),
            other => format!("{wait} on {}", other.phrase(site.awaits.as_ref())),
        };
        let state = site.awaits.as_ref().map(state).unwrap_or_default();
        capitalized(format!("{who} {what} at {place}{state}."))
    };
    let mut lines: Vec<String> = sites.iter().take(MOST_DESCRIBED).map(sentence).collect();
    if let Some(more @ 1..) = sites.len().checked_sub(MOST_DESCRIBED) {
        lines.push(format!("The same goes for {}.", plural(more, "more site")));
    }
    lines
}

/// Where the threads are that could have ended a wait, in the cluster of its first bundle.
pub fn rest_of_cluster(scene: &Scene<'_>, stall: &Stall<'_>, waiting: &[BundleId]) -> Vec<String> {
    let (first, waiting) = (waiting[0], HashSet::<_>::from_iter(waiting));
    let cluster = &stall.clusters[stall.cluster_of(first)];
    let others = cluster.bundles.iter().filter(|bundle| !waiting.contains(bundle));
    let mut lines = describe(scene, &Vec::from_iter(others.copied()));
    let block = scene.block_of(first);
    let live = scene.snapshot.warps(block.bundles).len() as u64;
    let launched = scene.launch_of(first).warps_per_block().filter(|_| scene.snapshot.is_complete);
    if let Some(exited @ 1..) = launched.and_then(|launched| launched.checked_sub(live)) {
        let (name, have) = (triple(block.index), agree(exited, "has", "have"));
        lines.push(format!("{} of block {name} {have} exited.", plural(exited, "warp")));
    }
    lines
}

fn state(awaits: &Awaits) -> String {
    let subject = if awaits.address_varies { "the first" } else { "it" };
    let value = match (awaits.value, awaits.last_read) {
        (Some(value), _) if awaits.parity.is_some() => format!("; {subject} holds {value}"),
        (Some(value), _) => format!("; {subject} holds {}", number(value.0)),
        (None, Some(value)) => format!("; {subject} last read as {}", number(value.0)),
        (None, None) => String::new(),
    };
    awaits.parity.map_or(String::new(), |parity| format!(", with parity {parity}")) + &value
}
