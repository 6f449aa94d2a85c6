//! What the graph of waits suggests. Its roots and cycles are the suspects, and all else that waits
//! is a victim.
//!
//! A new finding is a variant in `cause`, the check that claims it, and its sentences in `words`.

mod absences;
mod barriers;
mod cause;
mod cycles;
mod doubts;
mod faults;
mod lanes;
mod memory;
mod registers;
mod verdict;
mod words;

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::mem::discriminant;

use foldhash::HashMap;
use index_vec::{IndexVec, index_vec};

use self::cause::{Cause, Doubt};
use crate::faults::FaultedAccess;
use crate::graph::{State, WaitGraph, WaitId};
use crate::report::{Certainty, Kind, Role, Wait};
use crate::scene::SiteId;
use crate::snapshot::BundleId;

pub struct Diagnosis<'g, 'v, 'a> {
    pub graph: &'g WaitGraph<'v, 'a>,
    pub roles: IndexVec<BundleId, Role>,
    /// Most likely first.
    pub findings: Vec<Finding>,
    pub accesses: BTreeMap<SiteId, FaultedAccess>,
}

#[derive(Debug)]
pub struct Finding {
    cause: Cause,
    certainty: Certainty,
    doubts: BTreeSet<Doubt>,
    /// The waits that it blames, with those of its example first.
    pub waits: Vec<WaitId>,
    suspects: Vec<BundleId>,
    pub sites: Vec<SiteId>,
}

/// Why one root or one cycle is stuck. Those that are alike become one finding.
#[derive(Debug)]
struct Claim {
    cause: Cause,
    waits: Vec<WaitId>,
    doubts: BTreeSet<Doubt>,
    /// The code itself rules out progress.
    is_proved: bool,
}

impl Claim {
    fn new(cause: Cause, waits: impl Into<Vec<WaitId>>) -> Self {
        Self { cause, waits: waits.into(), doubts: BTreeSet::new(), is_proved: false }
    }

    fn doubting(mut self, doubts: impl IntoIterator<Item = Doubt>) -> Self {
        self.doubts.extend(doubts);
        self
    }

    fn certainty(&self) -> Certainty {
        match self.doubts.is_empty() {
            _ if self.is_proved => Certainty::Proved,
            true => Certainty::Likely,
            false => Certainty::Possible,
        }
    }
}

impl Finding {
    fn of(cause: Cause, certainty: Certainty, suspects: Vec<BundleId>, sites: Vec<SiteId>) -> Self {
        Self { cause, certainty, doubts: BTreeSet::new(), waits: Vec::new(), suspects, sites }
    }
}

pub fn diagnose<'g, 'v, 'a>(graph: &'g WaitGraph<'v, 'a>) -> Diagnosis<'g, 'v, 'a> {
    let is_live = graph.live_waits(|bundle| graph.stall.may_move(bundle));
    let (mut claims, mut is_explained) = (Vec::new(), index_vec![false; graph.waits.len()]);
    let mut budgets = registers::Budgets::default();
    for wait in graph.waits.indices() {
        let mut own = match graph.waits[wait].kind {
            Wait::Loop => Vec::from_iter(lanes::self_loop(graph, wait)),
            Wait::RegisterPool => Vec::from_iter(budgets.overdrawn(graph, wait)),
            Wait::Barrier => Vec::from_iter(barriers::short_count(graph, wait)),
            Wait::Poll | Wait::Mbarrier if !is_live[wait] => absences::of_word(graph, wait),
            _ => Vec::new(),
        };
        own.retain(|claim| claim.is_proved || !is_live[wait]);
        is_explained[wait] = !own.is_empty();
        claims.append(&mut own);
    }
    let stuck =
        Vec::from_iter(graph.waits.indices().filter(|&it| !is_live[it] || is_explained[it]));
    for root in graph.roots(&stuck, |wait| is_explained[wait]) {
        claims.extend(match root[..] {
            [only] => lone_root(graph, only),
            _ => cycles::of(graph, &root),
        });
    }
    absences::prefer_residency(graph, &mut claims);

    let mut findings = faults::of(graph.values);
    findings.extend(merge(graph, claims));
    findings.extend((0..graph.scene.kernels.len()).filter_map(|it| lanes::stuck_lanes(graph, it)));
    if findings.is_empty() {
        findings.push(verdict::of(graph));
    }
    findings.sort_by_key(|it| {
        (
            it.cause.kind().order(it.certainty),
            it.doubts.contains(&Doubt::SomeEnded),
            it.cause.kind(),
        )
    });
    Diagnosis {
        graph,
        roles: roles(graph, &findings),
        findings,
        accesses: faults::accesses(graph.values),
    }
}

/// A wait that no live thread outside it could end, and that nothing else explains.
fn lone_root(graph: &WaitGraph<'_, '_>, wait: WaitId) -> Option<Claim> {
    let node = &graph.waits[wait];
    let claim = |cause| Claim::new(cause, [wait]);
    match node.kind {
        Wait::Poll => memory::unanswered_poll(graph, wait),
        Wait::Lock => Some(memory::abandoned_lock(graph, wait)),
        Wait::Mbarrier => Some(memory::unanswered_mbarrier(graph, wait)),
        Wait::RegisterPool => Some(claim(Cause::RegisterWait).doubting([Doubt::OneSnapshot])),
        // A block that held it may have freed it and ended a moment ago.
        Wait::TensorMemory => {
            let has_holder = node
                .release
                .releasers
                .iter()
                .any(|it| !it.passed.is_empty() || !it.live.is_empty());
            Some(claim(Cause::TensorMemory).doubting((!has_holder).then_some(Doubt::OneSnapshot)))
        }
        Wait::DependentLaunch if node.release.awaited.is_empty() => {
            Some(claim(Cause::NoEarlierGrid).doubting([Doubt::OneSnapshot]))
        }
        _ => None,
    }
}

/// One finding for each cause and launch.
fn merge(graph: &WaitGraph<'_, '_>, claims: Vec<Claim>) -> Vec<Finding> {
    let (mut groups, mut numbers) = (Vec::<Vec<Claim>>::new(), HashMap::default());
    for claim in claims {
        let key = (graph.launch_of(claim.waits[0]), discriminant(&claim.cause));
        let number = *numbers.entry(key).or_insert(groups.len());
        groups.resize_with(groups.len().max(number + 1), Vec::new);
        groups[number].push(claim);
    }
    let finding = |mut claims: Vec<Claim>| {
        weigh(graph, &mut claims);
        let sizes =
            BTreeSet::from_iter(claims.iter().map(|claim| graph.waits[claim.waits[0]].site));
        let size =
            |site: SiteId| (site, graph.scene.snapshot.threads(&graph.scene.sites[site].bundles));
        let sizes = HashMap::from_iter(sizes.into_iter().map(size));
        claims.sort_by_key(|it| (it.certainty(), Reverse(sizes[&graph.waits[it.waits[0]].site])));
        let waits = Vec::from_iter(claims.iter().flat_map(|claim| &claim.waits).copied());
        let mut suspects =
            Vec::from_iter(waits.iter().flat_map(|&it| &graph.waits[it].bundles).copied());
        suspects.sort_unstable();
        suspects.dedup();
        let mut sites = Vec::new();
        for site in waits.iter().map(|&wait| graph.waits[wait].site) {
            sites.extend((!sites.contains(&site)).then_some(site));
        }
        let mut claims = claims.into_iter();
        let first = claims.next()?;
        let (certainty, mut cause) = (first.certainty(), first.cause);
        if let Cause::Exited { absent, .. } = &mut cause {
            absent.extend(claims.flat_map(|it| match it.cause {
                Cause::Exited { absent, .. } => absent,
                _ => Vec::new(),
            }));
        }
        Some(Finding { cause, certainty, doubts: first.doubts, waits, suspects, sites })
    };
    groups.into_iter().filter_map(finding).collect()
}

/// By the time that anyone looks at a hung job, all that could finish has finished. So while some
/// of a grid works, a stuck part of it is more likely to be a passing moment.
fn weigh(graph: &WaitGraph<'_, '_>, claims: &mut Vec<Claim>) {
    let (stall, launch) = (&graph.stall, graph.launch_of(claims[0].waits[0]));
    let cluster_of = |claim: &Claim| stall.cluster_of(graph.waits[claim.waits[0]].bundles[0]);
    let stalled = claims.iter().map(cluster_of).filter(|&it| !stall.clusters[it].may_move);
    let is_widespread = 2 * BTreeSet::from_iter(stalled).len() >= stall.clusters_of(launch).len();
    let mut bundles = stall.clusters_of(launch).iter().flat_map(|cluster| &cluster.bundles);
    let is_all_seen = graph.scene.snapshot.is_complete
        && bundles.all(|&it| !matches!(stall.states[it], State::Unknown | State::Hidden));
    claims.retain_mut(|claim| {
        if claim.is_proved {
            return true;
        }
        let kinds = || claim.waits.iter().map(|&wait| graph.waits[wait].kind);
        let is_of_barriers =
            kinds().all(|it| matches!(it, Wait::Barrier | Wait::WarpSync | Wait::ClusterBarrier));
        let is_stalled = !stall.clusters[cluster_of(claim)].may_move;
        if is_of_barriers && !(is_stalled && graph.scene.snapshot.is_complete) {
            return false;
        }
        if stall.may_launch_move[launch] && !(is_of_barriers && claim.doubts.is_empty()) {
            let is_firm = claim.doubts.is_empty()
                && matches!(claim.cause.kind(), Kind::WaitCycle | Kind::ExitedWithoutArriving);
            let looks_outside = claim.waits.iter().any(|&it| graph.is_global(it))
                || kinds().any(|it| {
                    matches!(it, Wait::Loop | Wait::TensorMemory | Wait::DependentLaunch)
                });
            if looks_outside || !(is_firm || is_widespread && is_stalled) {
                return false;
            }
            claim.doubts.insert(Doubt::OthersWork);
        }
        claim.doubts.extend((!is_all_seen).then_some(Doubt::Incomplete));
        true
    });
}

fn roles(graph: &WaitGraph<'_, '_>, findings: &[Finding]) -> IndexVec<BundleId, Role> {
    let (scene, stall) = (graph.scene, &graph.stall);
    let mut roles = index_vec![Role::Running; scene.snapshot.bundles.len()];
    let mut is_cluster_stuck = vec![false; stall.clusters.len()];
    let mut is_device_stuck = vec![false; scene.snapshot.devices.len()];
    let faulted = stall.states.indices().filter(|&it| stall.states[it] == State::Faulted);
    for bundle in findings.iter().flat_map(|it| &it.suspects).copied().chain(faulted) {
        roles[bundle] = Role::Suspect;
        is_cluster_stuck[stall.cluster_of(bundle)] = true;
        is_device_stuck[scene.launch_of(bundle).device] = true;
    }
    let works = |bundle| stall.states[bundle] == State::Working && roles[bundle] != Role::Suspect;
    let mut is_launch_working = vec![false; scene.kernels.len()];
    roles
        .indices()
        .filter(|&it| works(it))
        .for_each(|it| is_launch_working[scene.block_of(it).launch] = true);
    let is_live = graph.live_waits(works);
    for (id, wait) in graph.waits.iter_enumerated() {
        for &bundle in &wait.bundles {
            // A barrier needs every thread, so those that work can't make up for a suspect.
            let is_behind = is_cluster_stuck[stall.cluster_of(bundle)]
                && (!is_live[id] || stall.states[bundle] == State::Held);
            let is_left = is_device_stuck[scene.launch_of(bundle).device]
                && !is_launch_working[graph.launch_of(id)];
            if roles[bundle] != Role::Suspect && (is_behind || is_left) {
                roles[bundle] = Role::Victim;
            }
        }
    }
    roles
}
