//! Who can end which wait, and what that suggests.
//!
//! By the time that anyone looks at a hung job, all that could finish has finished. So a wait is
//! blamed only if no thread is seen working to end it, or if the code proves that none can.

mod barriers;
mod faults;
mod locks;
mod loops;
mod memory;
mod polls;
mod registers;
mod stall;
mod verdict;
pub mod words;

use self::stall::{Stall, State};
use crate::report::{Certainty, Finding, Role, Wait};
use crate::scene::Scene;

#[derive(Debug)]
pub struct Diagnosis {
    /// For each bundle.
    pub roles: Vec<Role>,
    /// Most likely first. Their sites are the scene's.
    pub findings: Vec<Finding>,
}

/// The diagnosis so far.
struct Inquiry<'a> {
    scene: &'a Scene<'a>,
    stall: Stall<'a>,
    is_suspect: Vec<bool>,
    findings: Vec<Finding>,
}

/// One launch's share of a scene.
struct Grid {
    launch: usize,
    blocks: std::ops::Range<usize>,
    bundles: std::ops::Range<usize>,
}

pub fn diagnose(scene: &Scene<'_>) -> Diagnosis {
    let is_suspect = vec![false; scene.stances.len()];
    let mut inquiry = Inquiry { scene, stall: Stall::new(scene), is_suspect, findings: Vec::new() };
    inquiry.faults();
    let mut start = 0;
    for blocks in scene.snapshot.blocks.chunk_by(|a, b| a.launch == b.launch) {
        let bundles = blocks[0].bundles.start..blocks[blocks.len() - 1].bundles.end;
        let grid = Grid { launch: blocks[0].launch, blocks: start..start + blocks.len(), bundles };
        start += blocks.len();
        // A cause that is found first keeps the waits behind it from being given one too.
        inquiry.self_loops(&grid);
        inquiry.register_budget(&grid);
        inquiry.locks_in_warps(&grid);
        inquiry.barriers(&grid);
        inquiry.waits_on_memory(&grid);
    }
    let roles = inquiry.roles();
    inquiry.verdict(&roles);
    inquiry.findings.sort_by_key(Finding::order);
    Diagnosis { roles, findings: inquiry.findings }
}

impl Inquiry<'_> {
    /// Adds a finding that makes suspects of `bundles`, with a line of evidence for each site.
    fn blame(&mut self, bundles: &[usize], mut finding: Finding) {
        bundles.iter().for_each(|&bundle| self.is_suspect[bundle] = true);
        finding.evidence.splice(..0, self.describe(bundles));
        finding.sites = self.by_site(bundles).into_iter().map(|(site, _)| site).collect();
        self.findings.push(finding);
    }

    /// For a finding that rests on nobody else running: threads that the snapshot hides might be.
    fn as_far_as_seen(&self, grid: &Grid, certainty: Certainty) -> Certainty {
        let is_all_seen = self.scene.snapshot.is_complete
            && grid.bundles.clone().all(|bundle| self.stall.states[bundle] != State::Unknown);
        if is_all_seen { certainty } else { Certainty::Possible }
    }

    fn roles(&self) -> Vec<Role> {
        let (scene, stall) = (self.scene, &self.stall);
        let mut is_team_stuck = vec![false; stall.teams.len()];
        let mut is_device_stuck = vec![false; scene.snapshot.devices.len()];
        for bundle in (0..self.is_suspect.len()).filter(|&bundle| self.is_suspect[bundle]) {
            is_team_stuck[stall.team_of(bundle)] = true;
            is_device_stuck[scene.launch_of(bundle).device] = true;
        }
        // A barrier holds its threads even if its number is not known.
        let state = |bundle: usize| match stall.states[bundle] {
            State::Unknown if scene.site_of(bundle).wait == Wait::Barrier => State::Held,
            known => known,
        };
        let role = |bundle: usize| match state(bundle) {
            _ if self.is_suspect[bundle] => Role::Suspect,
            State::Held | State::Spinning if is_team_stuck[stall.team_of(bundle)] => Role::Victim,
            State::Held | State::Spinning
                if is_device_stuck[scene.launch_of(bundle).device]
                    && !stall.is_launch_working[scene.block_of(bundle).launch] =>
            {
                Role::Victim
            }
            _ => Role::Running,
        };
        (0..self.is_suspect.len()).map(role).collect()
    }
}
