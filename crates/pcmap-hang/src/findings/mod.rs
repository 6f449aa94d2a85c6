//! Who can end which wait, and what that suggests.
//!
//! By the time that anyone looks at a hung job, all that could finish has finished. So a wait is
//! blamed only if no thread is seen working to end it, or if the code proves that none can.
//!
//! A new finding is a variant in `cause`, the check that makes it, and its sentences in `words`.

mod barriers;
mod cause;
mod faults;
mod locks;
mod loops;
mod memory;
mod polls;
mod registers;
mod stall;
mod verdict;
mod words;

use index_vec::{IndexVec, index_vec};

use self::cause::Cause;
use self::stall::{Stall, State};
use crate::report::{Certainty, Role, Wait};
use crate::scene::{Scene, SiteId};
use crate::snapshot::{BundleId, BundleRange};

pub struct Diagnosis<'a> {
    pub scene: &'a Scene<'a>,
    stall: Stall<'a>,
    pub roles: IndexVec<BundleId, Role>,
    /// Most likely first.
    pub findings: Vec<Finding>,
}

#[derive(Debug)]
pub struct Finding {
    cause: Cause,
    certainty: Certainty,
    /// The waiting threads that it blames.
    suspects: Vec<BundleId>,
    pub sites: Vec<SiteId>,
}

/// The diagnosis so far.
struct Diagnoser<'a> {
    scene: &'a Scene<'a>,
    stall: Stall<'a>,
    is_suspect: IndexVec<BundleId, bool>,
    findings: Vec<Finding>,
}

/// One launch's share of a scene.
struct ResidentGrid {
    launch: usize,
    blocks: std::ops::Range<usize>,
    bundles: BundleRange,
}

pub fn diagnose<'a>(scene: &'a Scene<'a>) -> Diagnosis<'a> {
    let is_suspect = index_vec![false; scene.snapshot.bundles.len()];
    let mut diagnoser =
        Diagnoser { scene, stall: Stall::new(scene), is_suspect, findings: Vec::new() };
    diagnoser.faults();
    let mut start = 0;
    for blocks in scene.snapshot.blocks.chunk_by(|a, b| a.launch == b.launch) {
        let bundles =
            BundleRange { end: blocks[blocks.len() - 1].bundles.end, ..blocks[0].bundles };
        let grid =
            ResidentGrid { launch: blocks[0].launch, blocks: start..start + blocks.len(), bundles };
        start += blocks.len();
        // A cause that is found first keeps the waits behind it from being given one too.
        diagnoser.self_loops(&grid);
        diagnoser.register_budget(&grid);
        diagnoser.locks_in_warps(&grid);
        diagnoser.barriers(&grid);
        diagnoser.waits_on_memory(&grid);
    }
    if diagnoser.findings.is_empty() {
        diagnoser.findings.push(diagnoser.verdict());
    }
    let roles = diagnoser.roles();
    let Diagnoser { stall, mut findings, .. } = diagnoser;
    findings.sort_by_key(|finding| finding.cause.kind().order(finding.certainty));
    Diagnosis { scene, stall, roles, findings }
}

impl Diagnoser<'_> {
    /// Adds a finding that makes suspects of `bundles`, if there are any.
    fn blame(&mut self, bundles: &[BundleId], cause: Cause, certainty: Certainty) {
        if bundles.is_empty() {
            return;
        }
        bundles.iter().for_each(|&bundle| self.is_suspect[bundle] = true);
        let sites = self.scene.by_site(bundles).into_iter().map(|(site, _)| site).collect();
        self.findings.push(Finding { cause, certainty, suspects: bundles.to_vec(), sites });
    }

    /// For a finding that rests on nobody else running: threads that the snapshot hides might be.
    fn as_far_as_seen(&self, grid: &ResidentGrid, certainty: Certainty) -> Certainty {
        let is_all_seen = self.scene.snapshot.is_complete
            && grid.bundles.iter().all(|bundle| self.stall.states[bundle] != State::Unknown);
        if is_all_seen { certainty } else { Certainty::Possible }
    }

    fn roles(&self) -> IndexVec<BundleId, Role> {
        let (scene, stall) = (self.scene, &self.stall);
        let mut is_cluster_stuck = vec![false; stall.clusters.len()];
        let mut is_device_stuck = vec![false; scene.snapshot.devices.len()];
        for bundle in self.is_suspect.indices().filter(|&bundle| self.is_suspect[bundle]) {
            is_cluster_stuck[stall.cluster_of(bundle)] = true;
            is_device_stuck[scene.launch_of(bundle).device] = true;
        }
        // A barrier holds its threads even if its number is not known.
        let state = |bundle: BundleId| match stall.states[bundle] {
            State::Unknown if scene.site_of(bundle).wait == Wait::Barrier => State::Held,
            known => known,
        };
        let role = |bundle: BundleId| match state(bundle) {
            _ if self.is_suspect[bundle] => Role::Suspect,
            State::Held | State::Spinning if is_cluster_stuck[stall.cluster_of(bundle)] => {
                Role::Victim
            }
            State::Held | State::Spinning
                if is_device_stuck[scene.launch_of(bundle).device]
                    && !stall.is_launch_working[scene.block_of(bundle).launch] =>
            {
                Role::Victim
            }
            _ => Role::Running,
        };
        self.is_suspect.indices().map(role).collect()
    }
}
