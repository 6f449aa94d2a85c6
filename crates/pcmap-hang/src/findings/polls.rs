//! A grid in which nothing runs, and threads poll global memory.

use std::collections::{HashMap, HashSet};

use super::cause::{AbsentBlocks, Cause, OtherLaunch, Residency};
use super::{Diagnoser, ResidentGrid};
use crate::report::{Certainty, Wait};
use crate::snapshot::BundleId;

impl Diagnoser<'_> {
    pub(super) fn polls(&mut self, grid: &ResidentGrid, polling: &[BundleId]) {
        let snapshot = self.scene.snapshot;
        if polling.is_empty() {
            return;
        }
        let resident = grid.blocks.len() as u64;
        let total = snapshot.launches[grid.launch].total_blocks().filter(|_| snapshot.is_complete);
        let Some(total) = total.filter(|&total| total > resident) else {
            let residency = if total.is_some() { Residency::Whole } else { Residency::Unknown };
            return self.waiting_on_peer(grid, polling, residency);
        };
        let absent = AbsentBlocks {
            count: total - resident,
            total,
            has_last_started: snapshot.blocks[grid.blocks.end - 1].number == total - 1,
            idle_sms: self.idle_sms(grid),
        };
        // Blocks start in order, so once the last has started, those that are absent have finished.
        if absent.has_last_started || absent.idle_sms >= absent.count {
            self.waiting_on_peer(grid, polling, Residency::Remainder(absent));
            return self.blame(polling, Cause::BlocksFinished(absent), Certainty::Possible);
        }
        let finished = snapshot.blocks[grid.blocks.start].number;
        let past_the_poll = self.lanes_past_their_poll(grid);
        let is_doubted = absent.idle_sms > 0 || finished > 0 || !past_the_poll.is_empty();
        let certainty = if is_doubted { Certainty::Possible } else { Certainty::Likely };
        let cause = Cause::GridNotResident { absent, finished, past_the_poll };
        self.blame(polling, cause, self.as_far_as_seen(grid, certainty));
    }

    /// Lanes that have left a poll, and wait for the rest of their warp to. At an ordinary grid
    /// barrier, the waiting lanes skipped the poll instead.
    fn lanes_past_their_poll(&self, grid: &ResidentGrid) -> Vec<BundleId> {
        let scene = self.scene;
        let mut known = HashMap::new();
        let mut is_past = |held: BundleId, poller: BundleId| {
            let Some((sync, poll)) = scene.frame(held).zip(scene.frame(poller)) else {
                return false;
            };
            let (sync, poll) = (sync.anchor(), poll.anchor());
            let is_in_poll = |at| poll.code.is_in_spin_of(poll.offset, at);
            let symbol = |at| poll.code.function().symbol_at(at);
            *known.entry((sync.address(), poll.address())).or_insert_with(|| {
                sync.base == poll.base
                    && symbol(sync.offset) == symbol(poll.offset)
                    && !is_in_poll(sync.offset)
                    && poll.code.section.always_follows(sync.offset, is_in_poll)
            })
        };
        let mut past = Vec::new();
        for warp in scene.snapshot.warps(grid.bundles) {
            let with = |wait| warp.iter().filter(move |&bundle| scene.site_of(bundle).wait == wait);
            past.extend(
                with(Wait::WarpSync).filter(|&held| with(Wait::Poll).any(|it| is_past(held, it))),
            );
        }
        past
    }

    /// A healthy kernel that talks to another GPU looks just the same, for a moment.
    fn waiting_on_peer(&mut self, grid: &ResidentGrid, polling: &[BundleId], residency: Residency) {
        let snapshot = self.scene.snapshot;
        let device = snapshot.launches[grid.launch].device;
        let resident: HashSet<usize> = snapshot.blocks.iter().map(|block| block.launch).collect();
        let others = (0..snapshot.launches.len()).filter(|&launch| launch != grid.launch);
        let others = others.filter(|&launch| snapshot.launches[launch].device == device);
        let state = |launch: usize| match self.stall.is_launch_working[launch] {
            _ if !resident.contains(&launch) => (launch, OtherLaunch::NotStarted),
            true => (launch, OtherLaunch::Running),
            false => (launch, OtherLaunch::Waiting),
        };
        let others = others.map(state).collect();
        self.blame(polling, Cause::WaitingOnPeer { residency, others }, Certainty::Possible);
    }

    fn idle_sms(&self, grid: &ResidentGrid) -> u64 {
        let snapshot = self.scene.snapshot;
        let device = snapshot.launches[grid.launch].device;
        let blocks =
            snapshot.blocks.iter().filter(|block| snapshot.launches[block.launch].device == device);
        let busy: Option<HashSet<u32>> = blocks.map(|block| block.sm).collect();
        let sms = snapshot.devices[device].sms.zip(busy);
        sms.map_or(0, |(sms, busy)| u64::from(sms).saturating_sub(busy.len() as u64))
    }
}
