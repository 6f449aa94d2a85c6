//! Waits that only a store, an arrival or a release by someone else can end.

use super::locks::Holders;
use super::words::count;
use super::{Grid, Inquiry};
use crate::report::{Certainty, Finding, Kind, MemorySpace, Wait};

/// Who could end a wait.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Reach {
    /// A thread of the same block or cluster.
    Team,
    /// Any thread, another GPU or the host.
    Anyone,
    /// Another kernel on the same GPU.
    Device,
}

impl Inquiry<'_> {
    fn reach(&self, bundle: usize) -> Option<Reach> {
        let site = self.scene.site_of(bundle);
        let is_shared =
            site.awaits.as_ref().and_then(|awaits| awaits.space) == Some(MemorySpace::Shared);
        match site.wait {
            Wait::Poll | Wait::Lock if !is_shared => Some(Reach::Anyone),
            Wait::Poll | Wait::Lock | Wait::Mbarrier | Wait::RegisterPool => Some(Reach::Team),
            Wait::TensorMemory | Wait::DependentLaunch => Some(Reach::Device),
            _ => None,
        }
    }

    pub(super) fn waits_on_memory(&mut self, grid: &Grid) {
        let is_working = self.stall.is_launch_working[grid.launch];
        let has_cause = grid.bundles.clone().any(|bundle| self.is_suspect[bundle]);
        // Teams that are stuck by themselves, and those that also wait for the world outside.
        let (mut alone, mut alone_teams, mut behind) = (Vec::new(), 0, Vec::new());
        for team in self.stall.stalled_teams(grid.launch) {
            let this = &*self;
            let with =
                |reach| team.bundles.iter().copied().filter(move |&b| this.reach(b) == Some(reach));
            if team.bundles.iter().any(|&bundle| self.is_suspect[bundle]) {
                continue;
            } else if with(Reach::Anyone).chain(with(Reach::Device)).next().is_some() {
                behind.extend(with(Reach::Team));
            } else {
                alone_teams += usize::from(with(Reach::Team).next().is_some());
                alone.extend(with(Reach::Team));
            }
        }
        if !self.stall.is_widespread(grid.launch, alone_teams) {
            alone.clear();
        }
        let certainty = if is_working { Certainty::Possible } else { Certainty::Likely };
        self.team_waits(grid, &alone, self.as_far_as_seen(grid, certainty));
        if is_working {
            return;
        }
        // The rest of a grid soon waits for its one stuck block.
        if !has_cause && alone.is_empty() {
            let with = |reach| {
                Vec::from_iter(grid.bundles.clone().filter(|&b| self.reach(b) == Some(reach)))
            };
            let (on_anyone, on_device) = (with(Reach::Anyone), with(Reach::Device));
            self.global_waits(grid, &on_anyone);
            self.device_waits(grid, &on_device);
            if grid.bundles.clone().any(|bundle| self.is_suspect[bundle]) {
                self.team_waits(grid, &behind, Certainty::Possible);
            }
        }
    }

    fn at(&self, bundles: &[usize], wait: Wait) -> Vec<usize> {
        bundles.iter().copied().filter(|&bundle| self.scene.site_of(bundle).wait == wait).collect()
    }

    fn team_waits(&mut self, grid: &Grid, bundles: &[usize], certainty: Certainty) {
        let is_cluster = self.scene.snapshot.launches[grid.launch].cluster_dim.is_some();
        let team = if is_cluster { "cluster" } else { "block" };
        if let waiting @ [first, ..] = &self.at(bundles, Wait::Mbarrier)[..] {
            let text =
                format!("Warps wait on an mbarrier, and no warp of their {team} is still running.");
            let finding = Finding::new(Kind::MbarrierWait, certainty, text)
                .with_evidence(self.rest_of_team(*first, waiting))
                .with_evidence(["A copy that is still in flight could yet complete the phase.".to_owned()])
                .with_fix("Check that the arrivals match the count in `mbarrier.init`, that `expect_tx` matches the bytes copied, and that the parity flips once in each round.");
            self.blame(waiting, finding);
        }
        if let waiting @ [first, ..] = &self.at(bundles, Wait::Poll)[..] {
            let text = format!(
                "Threads poll shared memory, and no warp of their {team} is still running to write it."
            );
            let finding = Finding::new(Kind::UnansweredWait, certainty, text)
                .with_evidence(self.rest_of_team(*first, waiting))
                .with_fix("Find the thread that should have written it: it has exited, or waits behind these.");
            self.blame(waiting, finding);
        }
        if let waiting @ [first, ..] = &self.at(bundles, Wait::RegisterPool)[..] {
            // The sum fits, or it would have a finding already. So they are about to get them.
            let is_sum_known = self.scene.snapshot.launches[grid.launch].block_dim.is_some();
            if !is_sum_known {
                let text = format!(
                    "Warps wait in `setmaxnreg`, and no warp of their {team} is still running."
                );
                let finding = Finding::new(Kind::RegisterBudget, Certainty::Possible, text)
                    .with_evidence(self.rest_of_team(*first, waiting))
                    .with_fix("Add `info cuda kernels` to the cuda-gdb session: the sum needs the block's size.");
                self.blame(waiting, finding);
            }
        }
        self.locks(grid, &self.at(bundles, Wait::Lock), certainty);
    }

    /// Where the threads are that could have ended the wait, in the team of `example`.
    fn rest_of_team(&self, example: usize, waiting: &[usize]) -> Vec<String> {
        let (scene, team) = (self.scene, &self.stall.teams[self.stall.team_of(example)]);
        let waiting: std::collections::HashSet<usize> = waiting.iter().copied().collect();
        let others: Vec<usize> =
            team.bundles.iter().copied().filter(|b| !waiting.contains(b)).collect();
        let mut lines = self.describe(&others);
        let block = scene.block_of(example);
        let live = super::stall::warps(scene, block.bundles.clone()).len() as u64;
        let launched =
            scene.launch_of(example).warps_per_block().filter(|_| scene.snapshot.is_complete);
        if let Some(exited @ 1..) = launched.and_then(|launched| launched.checked_sub(live)) {
            let (name, verb) =
                (super::words::triple(block.index), if exited == 1 { "has" } else { "have" });
            lines.push(format!("{} of block {name} {verb} exited.", count(exited, "warp")));
        }
        lines
    }

    fn locks(&mut self, grid: &Grid, spinners: &[usize], certainty: Certainty) {
        let sites = self.by_site(spinners);
        if sites.is_empty() {
            return;
        }
        let mut known = Holders::default();
        let holds = |&other: &usize| {
            sites.iter().any(|(_, lock)| self.may_hold(&mut known, lock[0], other) == Some(true))
        };
        let holders: Vec<usize> = grid.bundles.clone().filter(holds).collect();
        let finding = if holders.is_empty() {
            let text = "Threads spin on a lock, and no thread of the grid is seen to hold it.";
            // The holder may have let go a moment ago.
            Finding::new(Kind::UnansweredWait, Certainty::Possible, text)
                .with_fix("Look for a path that leaves without unlocking, and check that the lock starts out free.")
        } else {
            let text = "Threads spin on a lock whose holder is itself waiting.";
            let lines =
                self.describe(&holders).into_iter().map(|line| format!("Past the lock: {line}"));
            Finding::new(Kind::UnansweredWait, certainty, text).with_evidence(lines).with_fix(
                "Unlock before any barrier or other wait, and take several locks in one order.",
            )
        };
        self.blame(spinners, finding);
    }

    fn global_waits(&mut self, grid: &Grid, bundles: &[usize]) {
        self.polls(grid, &self.at(bundles, Wait::Poll));
        let certainty = self.as_far_as_seen(grid, Certainty::Likely);
        // The holder of a lock may be among those that poll.
        let is_alone = self.at(bundles, Wait::Poll).is_empty();
        self.locks(
            grid,
            &self.at(bundles, Wait::Lock),
            if is_alone { certainty } else { Certainty::Possible },
        );
    }

    fn device_waits(&mut self, grid: &Grid, bundles: &[usize]) {
        if bundles.is_empty() {
            return;
        }
        let snapshot = self.scene.snapshot;
        let device = snapshot.launches[grid.launch].device;
        let is_other =
            |launch: usize| launch != grid.launch && snapshot.launches[launch].device == device;
        let others = Vec::from_iter(snapshot.blocks.iter().filter(|block| is_other(block.launch)));
        let is_dependent = |bundle: usize| self.scene.site_of(bundle).wait == Wait::DependentLaunch;
        let has_earlier_grid = others.iter().any(|block| !block.bundles.clone().any(is_dependent));
        let is_other_working =
            others.iter().any(|block| self.stall.is_launch_working[block.launch]);
        if let (waiting @ [_, ..], false) =
            (&self.at(bundles, Wait::TensorMemory)[..], is_other_working)
        {
            let text =
                "Warps wait to allocate tensor memory, and nothing is running that could free it.";
            let finding = Finding::new(Kind::UnansweredWait, self.as_far_as_seen(grid, Certainty::Likely), text)
                .with_fix("An SM has 512 columns for all its blocks. Allocate fewer, and free them with `tcgen05.dealloc` on every path.");
            self.blame(waiting, finding);
        }
        if let (waiting @ [_, ..], false) =
            (&self.at(bundles, Wait::DependentLaunch)[..], has_earlier_grid)
        {
            let text = "Threads wait in `griddepcontrol.wait`, and no earlier grid is running on this GPU.";
            let finding = Finding::new(Kind::UnansweredWait, Certainty::Possible, text)
                .with_fix("The wait ends when the grid before has finished and its stores are flushed. Look at what that stream waits for on the host.");
            self.blame(waiting, finding);
        }
    }
}
