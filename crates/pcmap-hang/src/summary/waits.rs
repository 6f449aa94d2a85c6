//! A site's part of the graph: what its blocks await, and who would release them.

use std::collections::{BTreeMap, BTreeSet};

use index_vec::IndexVec;
use pcmap_core::Location;

use crate::findings::Diagnosis;
use crate::graph::{Fate, Releaser, WaitGraph, WaitId};
use crate::program::LoadedPc;
use crate::report::{self, Awaits, BlockAwaits, ReleaserThreads, Wait};
use crate::scene::SiteId;
use crate::snapshot::BundleId;

/// A location can take kilobytes, and unrolling makes many of one line.
const MOST_RELEASERS: usize = 8;
/// A block for each SM of the largest GPU.
const MOST_TARGETS: usize = 192;

/// The wait that stands for a site: the one that a finding blames, or else the first.
pub fn example(diagnosis: &Diagnosis<'_, '_, '_>, site: SiteId) -> Option<WaitId> {
    let graph = diagnosis.graph;
    let mut blamed =
        diagnosis.findings.iter().filter(|it| it.sites.contains(&site)).flat_map(|it| &it.waits);
    let first = || graph.scene.sites[site].bundles.iter().find_map(|&bundle| graph.wait_of[bundle]);
    blamed.find(|&&wait| graph.waits[wait].site == site).copied().or_else(first)
}

pub fn awaits(graph: &WaitGraph<'_, '_>, site: SiteId, example: Option<WaitId>) -> Option<Awaits> {
    let site = &graph.scene.sites[site];
    let exception = site.fault.map(|fault| graph.scene.snapshot.faults[fault].exception.clone());
    if site.wait == Wait::Fault {
        return Some(Awaits { exception, ..Awaits::default() });
    }
    let first = example.map_or(*site.bundles.first()?, |wait| graph.waits[wait].bundles[0]);
    let mut awaits = Awaits { exception, ..graph.awaits_of(first)? };
    let barrier = |bundle| graph.stall.barriers.get(bundle);
    site.bundles.iter().all(|bundle| barrier(bundle) == barrier(&first)).then_some(())?;
    if let Some(own) = &graph.waiters[first] {
        let others = || site.bundles.iter().filter_map(|&bundle| graph.waiters[bundle].as_ref());
        let mut beside = others().filter(|it| it.awaited == own.awaited);
        awaits.last_read =
            awaits.last_read.or_else(|| beside.find_map(|it| it.last_read).map(pcmap_core::Offset));
        awaits.address_varies = others()
            .any(|it| it.awaited.address.is_some() && it.awaited.address != own.awaited.address);
    }
    Some(awaits)
}

/// By the first bundle of each block.
pub fn awaits_by_block(graph: &WaitGraph<'_, '_>, site: SiteId) -> Vec<BlockAwaits> {
    let (scene, mut groups) = (graph.scene, BTreeMap::new());
    let bundles = &scene.sites[site].bundles;
    for block in bundles
        .chunk_by(|&a, &b| scene.snapshot.bundles[a].block == scene.snapshot.bundles[b].block)
    {
        let Some(waiter) = &graph.waiters[block[0]] else { continue };
        // Memory and the last reads of one word differ only by when they were looked at.
        let key = (waiter.awaited.address, waiter.needs(), waiter.parity, waiter.value);
        let (_, last_read, blocks) = groups.entry(key).or_insert((block[0], None, Vec::new()));
        *last_read = waiter.last_read.max(*last_read);
        blocks.push(scene.block_of(block[0]).number);
    }
    let mut groups = Vec::from_iter(groups.into_values());
    groups.sort_by_key(|group| group.0);
    let entry = |(bundle, last_read, blocks): (BundleId, Option<u64>, Vec<u64>)| {
        let Awaits { address, value, needs, parity, stage, mbarrier, .. } =
            graph.awaits_of(bundle)?;
        Some(BlockAwaits {
            blocks: blocks.into_iter().collect(),
            address,
            value,
            last_read: last_read.map(pcmap_core::Offset),
            needs,
            parity,
            stage,
            mbarrier,
        })
    };
    let count = if groups.len() > 1 { MOST_TARGETS } else { 0 };
    groups.into_iter().take(count).filter_map(entry).collect()
}

/// Without the instructions around it, which only a site's own location has.
pub fn bare_location(graph: &WaitGraph<'_, '_>, place: &LoadedPc) -> Location {
    let mut location = graph.scene.locate(place);
    location.context = Vec::new();
    location
}

pub fn released_by(
    graph: &WaitGraph<'_, '_>,
    wait: WaitId,
    row_of_site: &IndexVec<SiteId, usize>,
) -> Option<Vec<report::Releaser>> {
    let (node, scene) = (&graph.waits[wait], graph.scene);
    let by = |bundles: &[BundleId]| match bundles.iter().any(|&it| graph.stall.may_move(it)) {
        true => Some((ReleaserThreads::Running, None)),
        // Lanes that wait to reconverge are behind others of their warp.
        false => {
            let waiting = bundles.iter().filter(|&&it| graph.wait_of[it].is_some());
            let first = waiting.min_by_key(|&&it| scene.site_of(it).wait == Wait::WarpSync)?;
            Some((ReleaserThreads::Waiting, Some(row_of_site[scene.site_id(*first)])))
        }
    };
    let mut is_undecided = false;
    let status = |releaser: &Releaser| {
        let has = |fate| releaser.absent.iter().any(|it| it.fate == fate);
        is_undecided |= releaser.live.is_empty() && has(Fate::Undecided);
        let absent = [
            (Fate::NotStarted, ReleaserThreads::NotStarted),
            (Fate::Ended, ReleaserThreads::Exited),
        ];
        let absent = absent.into_iter().find(|it| has(it.0)).map(|it| (it.1, None));
        let own =
            releaser.is_own.then_some((ReleaserThreads::Waiting, Some(row_of_site[node.site])));
        (
            by(&releaser.live).or(absent).or(own).unwrap_or((ReleaserThreads::Exited, None)),
            releaser.place.clone(),
        )
    };
    let mut found: Vec<_> = match node.kind {
        Wait::Loop => return None,
        Wait::WarpSync => {
            vec![(by(&node.release.awaited)?, scene.frame(node.bundles[0])?.anchor())]
        }
        Wait::Barrier if node.release.releasers.is_empty() => {
            graph.barrier_releasers(wait).iter().map(status).collect()
        }
        _ => node.release.releasers.iter().map(status).collect(),
    };
    // A barrier with no count also opens when the others exit.
    let may_be_other =
        node.release.has_unresolved || node.release.is_hopeful || !node.release.awaited.is_empty();
    if is_undecided || found.is_empty() && may_be_other {
        return None;
    }
    found.sort_by_key(|((threads, _), _)| *threads);
    let mut lines = BTreeSet::new();
    found.retain(|(status, place)| {
        let table = place.code.function().source.as_ref().filter(|table| table.basis.is_exact());
        let chain = table.and_then(|table| table.chain_at(place.offset));
        chain.is_none_or(|chain| lines.insert((*status, place.base, format!("{chain:?}"))))
    });
    let releaser = |((threads, site), place)| report::Releaser {
        location: bare_location(graph, &place),
        threads,
        site,
    };
    Some(found.into_iter().take(MOST_RELEASERS).map(releaser).collect())
}
