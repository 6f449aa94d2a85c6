//! Turns a scene and its diagnosis into the summary that users keep.

mod waits;

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet, HashMap};

use index_vec::{IndexVec, index_vec};
use pcmap_core::Offset;
use pcmap_core::internal::names::build_independent;

use crate::findings::Diagnosis;
use crate::phrases::FlagNames;
use crate::ranges::Ranges;
use crate::report::{
    Argument, Device, Finding, Grid, Members, Role, Site, SmPattern, Summary, Wait,
};
use crate::scene::{Scene, SiteId};

/// A busy kernel has a site for each PC. Beyond these, those of a grid are taken together.
const MOST_RUNNING_SITES: usize = 8;
/// Patterns of warps that are listed for one site.
const MOST_PATTERNS: usize = 8;
/// No SM has nearly this many warps.
const MOST_SLOTS: u32 = 256;

/// The scene's sites that become one of the summary's: just one, unless they are pooled.
struct Row {
    sites: Vec<SiteId>,
    role: Role,
}

pub fn summarize(diagnosis: &Diagnosis<'_, '_, '_>, label: &str, flags: &FlagNames) -> Summary {
    let scene = diagnosis.graph.scene;
    let rows = rows(scene, diagnosis);
    let mut row_of_site = index_vec![0; scene.sites.len()];
    for (index, row) in rows.iter().enumerate() {
        row.sites.iter().for_each(|&site| row_of_site[site] = index);
    }
    let findings = diagnosis.findings.iter().map(|finding| Finding {
        labels: vec![label.to_owned()],
        sites: finding.sites.iter().map(|&site| row_of_site[site]).collect(),
        ..diagnosis.word(finding, flags)
    });
    let grids = grids(scene);
    let sites: Vec<Site> = rows.iter().map(|row| site(diagnosis, row, &row_of_site)).collect();
    let mut findings: Vec<Finding> = findings.collect();
    // A hang and a fault can look alike from the host.
    if scene.snapshot.dump.is_some()
        && scene.snapshot.is_complete
        && scene.snapshot.faults.is_empty()
    {
        findings[0].evidence.push("The dump records no exception.".into());
    }
    Summary {
        label: label.to_owned(),
        signature: signature(&grids, &sites),
        devices: devices(scene, &row_of_site),
        grids,
        sites,
        findings,
        notes: scene.notes.iter().map(|remark| remark.word(flags)).collect(),
        is_complete: scene.snapshot.is_complete,
        since: None,
    }
}

/// Suspects first, and among them those that the likeliest finding blames.
fn rows(scene: &Scene<'_>, diagnosis: &Diagnosis<'_, '_, '_>) -> Vec<Row> {
    let mut blame = HashMap::new();
    for site in diagnosis.findings.iter().flat_map(|finding| &finding.sites) {
        let rank = blame.len();
        blame.entry(*site).or_insert(rank);
    }
    let role_of = |site: SiteId| {
        let roles = scene.sites[site].bundles.iter().map(|&bundle| diagnosis.roles[bundle]);
        roles.min().unwrap_or(Role::Suspect)
    };
    let mut order: Vec<SiteId> = scene.sites.indices().collect();
    order.sort_by_cached_key(|&index| {
        let (site, role) = (&scene.sites[index], role_of(index));
        let threads = scene.snapshot.threads(&site.bundles);
        let blame = blame.get(&index).filter(|_| role == Role::Suspect).unwrap_or(&usize::MAX);
        let wait = Some(site.wait).filter(|_| role != Role::Running);
        let offset = site.anchor.as_ref().map(|anchor| anchor.offset);
        (role, *blame, site.launch, wait, Reverse(threads), offset)
    });
    let mut rows = Vec::new();
    let mut running: BTreeMap<Option<usize>, Vec<SiteId>> = BTreeMap::new();
    for index in order {
        let (site, role) = (&scene.sites[index], role_of(index));
        let is_minor = role == Role::Running
            && matches!(site.wait, Wait::None | Wait::Loop | Wait::Unknown)
            && !blame.contains_key(&index);
        if is_minor {
            let seen = running.entry(site.launch).or_default();
            seen.push(index);
            if seen.len() > MOST_RUNNING_SITES {
                continue;
            }
        }
        rows.push(Row { sites: vec![index], role });
    }
    let rests = running.values().filter_map(|sites| sites.get(MOST_RUNNING_SITES..));
    let rests = rests.filter(|rest| !rest.is_empty());
    rows.extend(rests.map(|rest| Row { sites: rest.to_vec(), role: Role::Running }));
    rows
}

fn site(
    diagnosis: &Diagnosis<'_, '_, '_>,
    row: &Row,
    row_of_site: &IndexVec<SiteId, usize>,
) -> Site {
    let (graph, scene) = (diagnosis.graph, diagnosis.graph.scene);
    let indexes = row.sites.iter().flat_map(|&site| &scene.sites[site].bundles);
    let mut threads_by_pc = BTreeMap::new();
    let mut warps_by_block: BTreeMap<usize, BTreeSet<u32>> = BTreeMap::new();
    let mut threads = 0;
    for bundle in indexes.map(|&index| &scene.snapshot.bundles[index]) {
        threads += bundle.threads();
        warps_by_block.entry(bundle.block).or_default().insert(bundle.warp);
        if let Some(pc) = bundle.pc {
            *threads_by_pc.entry(pc).or_default() += bundle.threads();
        }
    }
    let first = &scene.sites[row.sites[0]];
    let only = Some(first).filter(|_| row.sites.len() == 1);
    let wait = if only.is_some() || first.wait == Wait::Unknown { first.wait } else { Wait::None };
    let id = only.map(|_| row.sites[0]);
    let example = id.and_then(|site| waits::example(diagnosis, site));
    let init = example.and_then(|wait| graph.init_of(wait));
    let unplaced =
        threads_by_pc.keys().next().filter(|_| only.is_some_and(|it| it.anchor.is_none()));
    let listed_line = unplaced.and_then(|pc| scene.snapshot.lines.get(pc)).map(ToString::to_string);
    let callers = only.into_iter().flat_map(|site| &site.callers);
    Site {
        wait,
        role: row.role,
        grid: first.launch,
        threads,
        warps: warps_by_block.values().map(|warps| warps.len() as u64).sum(),
        blocks: warps_by_block.len() as u64,
        pcs: threads_by_pc.keys().copied().collect(),
        threads_by_pc: threads_by_pc.into_values().collect(),
        location: only.and_then(|site| scene.location(site)).cloned(),
        listed_line,
        callers: callers.map(|call| scene.locate(call)).collect(),
        awaits: id.and_then(|site| waits::awaits(graph, site, example)),
        awaits_by_block: id.map(|site| waits::awaits_by_block(graph, site)).unwrap_or_default(),
        released_by: example.and_then(|wait| waits::released_by(graph, wait, row_of_site)),
        initialized_at: init.map(|init| waits::bare_location(graph, &init.place).into()),
        access: id.and_then(|site| Some(diagnosis.accesses.get(&site)?.report(scene).into())),
        members: if matches!(wait, Wait::None | Wait::Unknown) {
            Vec::new()
        } else {
            members(scene, &warps_by_block)
        },
        register_hash: only
            .filter(|_| wait == Wait::Loop)
            .and_then(|site| scene.snapshot.register_hash(&site.bundles))
            .map(|hash| Offset(hash.into())),
    }
}

fn members(scene: &Scene<'_>, warps_by_block: &BTreeMap<usize, BTreeSet<u32>>) -> Vec<Members> {
    let mut blocks_by_warps: BTreeMap<&BTreeSet<u32>, Vec<u64>> = BTreeMap::new();
    for (&block, warps) in warps_by_block {
        blocks_by_warps.entry(warps).or_default().push(scene.snapshot.blocks[block].number);
    }
    if blocks_by_warps.len() > MOST_PATTERNS {
        return Vec::new();
    }
    let members = |(warps, blocks): (&BTreeSet<u32>, Vec<u64>)| Members {
        blocks: blocks.into_iter().collect(),
        warps: warps.iter().map(|&warp| u64::from(warp)).collect(),
    };
    blocks_by_warps.into_iter().map(members).collect()
}

fn grids(scene: &Scene<'_>) -> Vec<Grid> {
    let snapshot = scene.snapshot;
    let mut resident = vec![Vec::new(); snapshot.launches.len()];
    snapshot.blocks.iter().for_each(|block| resident[block.launch].push(block.number));
    let launches = snapshot.launches.iter().zip(resident).enumerate();
    launches
        .map(|(index, (launch, resident))| Grid {
            device: snapshot.devices[launch.device].id,
            id: launch.id,
            kernel: scene.kernel_name(index).map(str::to_owned),
            grid_dim: launch.grid_dim,
            block_dim: launch.block_dim,
            cluster_dim: launch.cluster_dim,
            resident_blocks: resident.len() as u64,
            blocks: resident.into_iter().collect(),
            arguments: scene.kernels[index]
                .as_ref()
                .and_then(|kernel| Argument::all(kernel.code.function(), &launch.arguments)),
        })
        .collect()
}

fn devices(scene: &Scene<'_>, row_of_site: &IndexVec<SiteId, usize>) -> Vec<Device> {
    let snapshot = scene.snapshot;
    let mut slots: Vec<BTreeMap<u32, BTreeMap<u32, usize>>> =
        vec![BTreeMap::new(); snapshot.devices.len()];
    for (index, bundle) in snapshot.bundles.iter_enumerated() {
        if let (Some(sm), Some(slot @ ..MOST_SLOTS)) = (scene.block_of(index).sm, bundle.slot) {
            let row = row_of_site[scene.site_id(index)];
            let first = slots[scene.launch_of(index).device]
                .entry(sm)
                .or_default()
                .entry(slot)
                .or_insert(row);
            *first = row.min(*first);
        }
    }
    let device =
        |(device, sms): (&crate::snapshot::Device, BTreeMap<u32, BTreeMap<u32, usize>>)| {
            let mut ids_by_pattern: BTreeMap<String, Vec<u64>> = BTreeMap::new();
            let used = sms
                .values()
                .filter_map(|slots| slots.keys().last())
                .max()
                .map_or(0, |last| last + 1);
            let width = device.warps_per_sm.unwrap_or(0).min(MOST_SLOTS).max(used);
            let idle = (0..device.sms.unwrap_or(0).min(1 << 12)).filter(|sm| !sms.contains_key(sm));
            for id in sms.keys().copied().chain(idle) {
                let mark = |slot| match sms.get(&id).and_then(|slots| slots.get(&slot)) {
                    Some(&row) => char::from_digit(row as u32, 36).unwrap_or('+'),
                    None => '.',
                };
                ids_by_pattern.entry((0..width).map(mark).collect()).or_default().push(id.into());
            }
            let pattern =
                |(warps, ids): (String, Vec<u64>)| SmPattern { ids: Ranges::from_iter(ids), warps };
            Device {
                id: device.id,
                name: device.name.clone(),
                sms: ids_by_pattern.into_iter().map(pattern).collect(),
            }
        };
    snapshot.devices.iter().zip(slots).map(device).collect()
}

/// Counts, addresses, devices and the victims' exact places differ from day to day.
fn signature(grids: &[Grid], sites: &[Site]) -> String {
    let kernel = |grid: &Grid| grid.kernel.as_deref().map(build_independent).unwrap_or_default();
    let mut parts: BTreeSet<String> =
        grids.iter().filter(|grid| grid.resident_blocks > 0).map(kernel).collect();
    for site in sites.iter().filter(|site| site.role == Role::Suspect) {
        let kernel = site.grid.map(|grid| kernel(&grids[grid])).unwrap_or_default();
        parts.insert(format!("{kernel} {}", serde_json::json!(site.wait)));
    }
    let text = Vec::from_iter(parts).join("\n");
    format!("{:08x}", xxhash_rust::xxh3::xxh3_64(text.as_bytes()) >> 32)
}
