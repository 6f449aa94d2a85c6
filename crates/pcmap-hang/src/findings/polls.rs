//! A grid in which nothing runs, and threads poll global memory.

use std::collections::{HashMap, HashSet};

use super::stall::warps;
use super::words::count;
use super::{Grid, Inquiry};
use crate::report::{Certainty, Finding, Kind, Wait};

impl Inquiry<'_> {
    pub(super) fn polls(&mut self, grid: &Grid, polling: &[usize]) {
        let snapshot = self.scene.snapshot;
        if polling.is_empty() {
            return;
        }
        let resident = grid.blocks.len() as u64;
        let total = snapshot.launches[grid.launch].total_blocks().filter(|_| snapshot.is_complete);
        let Some(total) = total.filter(|&total| total > resident) else {
            let lead = match total {
                Some(_) => "The whole grid is resident and none of it runs. It polls",
                None => "No thread that the snapshot shows is running. They poll",
            };
            return self.blame(polling, self.peer(grid, lead));
        };
        // Blocks start in order, so once the last has started, those that are absent have finished.
        let has_last = snapshot.blocks[grid.blocks.end - 1].number == total - 1;
        let idle = self.idle_sms(grid);
        let absent = count(total - resident, "block");
        let not_resident = |certainty| {
            let verb = if total - resident == 1 { "is" } else { "are" };
            let text = format!(
                "Every resident block waits on global memory, and {absent} {verb} not running. If those are the ones awaited, the wait never ends."
            );
            Finding::new(Kind::GridNotResident, certainty, text)
                .with_evidence([format!("{resident} of {total} blocks are resident, and no block can start before another ends.")])
                .with_fix(format!("Launch cooperatively, or with at most {}.", count(resident, "block")))
        };
        if has_last || idle >= total - resident {
            let reason = if has_last {
                "the grid's last block has started".to_owned()
            } else {
                format!(
                    "{} idle",
                    if idle == 1 { "1 SM is".to_owned() } else { format!("{idle} SMs are") }
                )
            };
            let finished = format!("{absent} of {total} seem to have finished, since {reason}.");
            let peer = self.peer(grid, "No block that is left is running. They poll");
            self.blame(polling, peer.with_evidence([finished.clone()]));
            let mut finding = not_resident(Certainty::Possible).with_fix(
                "Look for a path on which a block ends without doing what the others wait for.",
            );
            finding.evidence = vec![finished];
            return self.blame(polling, finding);
        }
        let lowest = snapshot.blocks[grid.blocks.start].number;
        let past = self.lanes_past_their_poll(grid);
        let is_doubted = idle > 0 || lowest > 0 || !past.is_empty();
        let certainty = if is_doubted { Certainty::Possible } else { Certainty::Likely };
        let mut finding = not_resident(self.as_far_as_seen(grid, certainty));
        if idle > 0 {
            finding.evidence.push(format!(
                "But there is room on {}, so the others may have finished.",
                count(idle, "idle SM")
            ));
        }
        if lowest > 0 {
            finding.evidence.push(format!(
                "But blocks start in order, so the {} before the first resident one must have finished, and this is hardly a barrier for the whole grid.",
                count(lowest, "block")
            ));
            finding = finding.with_fix(
                "If blocks wait for earlier ones, look for a path on which one ends without doing what the others wait for.",
            );
        }
        if let Some(&first) = past.first() {
            finding.evidence.push(format!(
                "Past the poll, and waiting for lanes of the same warp that still poll: {}, at {}.",
                self.who(&past),
                self.place(first)
            ));
            finding = finding.with_fix(
                "If the pollers wait for those lanes, as in a ticket lock, do the guarded work inside the loop, or let one lane wait for its warp. If they wait for other blocks, launch cooperatively.",
            );
        }
        self.blame(polling, finding);
    }

    /// Lanes that have left a poll, and wait for the rest of their warp to. At an ordinary grid
    /// barrier, the waiting lanes went round the poll instead.
    fn lanes_past_their_poll(&self, grid: &Grid) -> Vec<usize> {
        let scene = self.scene;
        let mut known = HashMap::new();
        let mut is_past = |held: usize, poller: usize| {
            let Some((sync, poll)) = scene.doing(held).zip(scene.doing(poller)) else {
                return false;
            };
            let (sync, poll) = (sync.anchor(), poll.anchor());
            let is_in_poll = |at| poll.code.is_in_spin_of(poll.offset, at);
            let symbol = |at| poll.code.function().symbol_at(at);
            *known.entry((sync.address(), poll.address())).or_insert_with(|| {
                sync.base == poll.base
                    && symbol(sync.offset) == symbol(poll.offset)
                    && !is_in_poll(sync.offset)
                    && poll.code.listing.always_follows(sync.offset, is_in_poll)
            })
        };
        let mut past = Vec::new();
        for warp in warps(scene, grid.bundles.clone()) {
            let with =
                |wait| warp.clone().filter(move |&bundle| scene.site_of(bundle).wait == wait);
            past.extend(
                with(Wait::WarpSync).filter(|&held| with(Wait::Poll).any(|it| is_past(held, it))),
            );
        }
        past
    }

    /// A healthy kernel that talks to another GPU looks just the same, for a moment.
    fn peer(&self, grid: &Grid, lead: &str) -> Finding {
        let text =
            format!("{lead} memory that the host, another kernel or another GPU must write.");
        let snapshot = self.scene.snapshot;
        let device = snapshot.launches[grid.launch].device;
        let resident: HashSet<usize> = snapshot.blocks.iter().map(|block| block.launch).collect();
        let others = (0..snapshot.launches.len()).filter(|&launch| launch != grid.launch);
        let others = others.filter(|&launch| snapshot.launches[launch].device == device);
        let remark = |launch: usize| {
            let state = match (resident.contains(&launch), self.stall.is_launch_working[launch]) {
                (false, _) => {
                    "has been launched on this GPU and has no block running: it may have no room to start"
                }
                (true, true) => "is still running on this GPU, and may yet write it",
                (true, false) => "is waiting on this GPU too",
            };
            super::words::capitalized(format!("{} {state}.", self.scene.kernel_phrase(launch)))
        };
        Finding::new(Kind::WaitingOnPeer, Certainty::Possible, text)
            .with_evidence(others.take(4).map(remark))
            .with_fix("Find out what the writer is doing. In a job with several ranks, give `pcmap hang` all their dumps: the one that differs is the place to look.")
    }

    fn idle_sms(&self, grid: &Grid) -> u64 {
        let snapshot = self.scene.snapshot;
        let device = snapshot.launches[grid.launch].device;
        let blocks =
            snapshot.blocks.iter().filter(|block| snapshot.launches[block.launch].device == device);
        let busy: Option<HashSet<u32>> = blocks.map(|block| block.sm).collect();
        let sms = snapshot.devices[device].sms.zip(busy);
        sms.map_or(0, |(sms, busy)| u64::from(sms).saturating_sub(busy.len() as u64))
    }
}
