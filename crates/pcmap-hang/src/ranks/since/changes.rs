//! What differs between two snapshots of one process.

use std::collections::BTreeSet;

use super::warps::Warps;
use crate::findings::words::count;
use crate::ranks::look::{kernel_name, wait_at};
use crate::report::{Awaits, Grid, Since, Site, Summary, Wait};

/// Sentences about single grids and sites. The counts cover them all.
const MOST_CHANGES: usize = 8;

/// What became of the later snapshot's grids and sites, by index.
pub struct Comparison<'a> {
    earlier: &'a Summary,
    pub later: &'a Summary,
    pub since: Since,
    /// Grids that are new, or in which anything has changed.
    pub moving_grids: BTreeSet<usize>,
    /// Sites that hold none of the warps that they held, or whose awaited value is another.
    pub moving_sites: BTreeSet<usize>,
    /// Sites at which some warp is seen both times.
    pub lasting_sites: BTreeSet<usize>,
    /// Sites whose polled value is seen to be the same.
    pub same_values: BTreeSet<usize>,
}

fn is_same_launch(a: &Grid, b: &Grid) -> bool {
    fn agree<T: PartialEq>(a: &Option<T>, b: &Option<T>) -> bool {
        a.is_none() || b.is_none() || a == b
    }
    a.device == b.device
        && agree(&a.id, &b.id)
        && agree(&a.kernel, &b.kernel)
        && agree(&a.grid_dim, &b.grid_dim)
}

fn is_same_place(a: &Site, b: &Site) -> bool {
    let offsets = |site: &Site| -> Vec<_> {
        site.location.iter().chain(&site.callers).map(|it| (it.kernel.clone(), it.offset)).collect()
    };
    // A transcript has no call paths.
    a.wait == b.wait && offsets(a).iter().zip(offsets(b)).all(|(a, b)| *a == b)
}

fn name(grid: &Grid) -> String {
    kernel_name(grid.kernel.as_deref().unwrap_or_default())
}

fn have(number: u64) -> &'static str {
    if number == 1 { "has" } else { "have" }
}

fn add(sum: &mut u64, more: u64) {
    *sum = sum.saturating_add(more);
}

/// How what a site awaits has changed, if it has.
fn changed(before: &Awaits, now: &Awaits) -> Option<String> {
    let pair = |a: Option<_>, b: Option<_>| a.zip(b).filter(|(a, b)| a != b);
    if let Some((before_at, now_at)) = pair(before.address, now.address) {
        // Which of several addresses a summary gives is chance.
        let is_telling = !before.address_varies && !now.address_varies;
        return is_telling.then(|| format!("has moved on from {before_at} to {now_at}"));
    }
    let values = pair(before.value, now.value).or(pair(before.last_read, now.last_read));
    let phases = before.parity.zip(now.parity).filter(|(a, b)| a != b);
    let values = values.map(|(before, now)| format!("saw {}, and now sees {}", before.0, now.0));
    values.or(phases.map(|_| "is for another phase".to_owned()))
}

impl<'a> Comparison<'a> {
    pub fn of(earlier: &'a Summary, later: &'a Summary) -> Self {
        let (moving_grids, moving_sites, lasting_sites, same_values) = Default::default();
        let since = Since { label: earlier.label.clone(), ..Since::default() };
        let mut comparison =
            Self { earlier, later, since, moving_grids, moving_sites, lasting_sites, same_values };
        comparison.grids();
        comparison.sites();
        comparison.conclude();
        comparison
    }

    fn grids(&mut self) {
        let Self { earlier, later, .. } = *self;
        for before in earlier.grids.iter().filter(|_| later.is_complete) {
            if !later.grids.iter().any(|now| is_same_launch(before, now)) {
                self.since.grids_finished += 1;
                self.since.changes.push(format!("A launch of {} has finished.", name(before)));
            }
        }
        for (index, now) in later.grids.iter().enumerate() {
            let Some(before) = earlier.grids.iter().find(|before| is_same_launch(before, now))
            else {
                if earlier.is_complete {
                    self.since.grids_started += 1;
                    self.since.changes.push(format!("A launch of {} is new.", name(now)));
                    self.moving_grids.insert(index);
                }
                continue;
            };
            let Since { blocks_finished, blocks_started, changes, .. } = &mut self.since;
            for (is_seen, blocks, sum, verb) in [
                (
                    later.is_complete,
                    before.blocks.without(&now.blocks),
                    blocks_finished,
                    "finished",
                ),
                (
                    earlier.is_complete,
                    now.blocks.without(&before.blocks),
                    blocks_started,
                    "started",
                ),
            ] {
                if is_seen && !blocks.is_empty() {
                    let (number, which) = (blocks.len(), blocks.abridged(0));
                    add(sum, number);
                    let (blocks, have) = (count(number, "block"), have(number));
                    changes.push(format!("{blocks} of {} {have} {verb}: {which}.", name(now)));
                    self.moving_grids.insert(index);
                }
            }
        }
    }

    fn sites(&mut self) {
        let Self { earlier, later, .. } = *self;
        for (grid, launch) in later.grids.iter().enumerate() {
            let is_of_it = |site: &&Site| {
                site.grid.is_some_and(|grid| is_same_launch(&earlier.grids[grid], launch))
            };
            let before: Vec<&Site> = earlier.sites.iter().filter(is_of_it).collect();
            let now = later.sites.iter().enumerate().filter(|(_, site)| site.grid == Some(grid));
            let now: Vec<(usize, &Site)> = now.collect();
            let changes = self.since.changes.len();
            // A diverged warp leaves several sites at once, and counts once.
            let (mut left, mut most_left) = (Warps::default(), 0);
            for &site in before.iter().filter(|site| !matches!(site.wait, Wait::None | Wait::Fault))
            {
                most_left = most_left.max(self.wait(site, &now, &mut left));
            }
            add(&mut self.since.warps_left, left.count().max(most_left));
            let straight = |site: &&Site| site.wait == Wait::None && site.location.is_some();
            let pcs = |site: &Site| site.pcs.clone();
            let before_at: BTreeSet<_> =
                before.iter().copied().filter(straight).flat_map(pcs).collect();
            let now_at: BTreeSet<_> =
                now.iter().map(|it| it.1).filter(straight).flat_map(pcs).collect();
            if earlier.is_whole() && later.is_whole() && !before.is_empty() && before_at != now_at {
                self.since.changes.push(format!("Threads of {} have run on.", name(launch)));
            }
            if self.since.changes.len() > changes {
                self.moving_grids.insert(grid);
            }
            // A wait that was not there before has not lasted.
            let fresh = now.iter().filter(|(index, _)| !self.lasting_sites.contains(index));
            let fresh = fresh.filter(|_| self.moving_grids.contains(&grid));
            self.moving_sites.extend(fresh.map(|(index, _)| *index));
        }
    }

    /// How many warps have left one earlier wait or loop. It adds those that it can name to
    /// `all_left`. `now` are the later sites of its grid.
    fn wait(&mut self, before: &Site, now: &[(usize, &Site)], all_left: &mut Warps) -> u64 {
        // Several sites may differ only in their callers, which a transcript lacks.
        let same: Vec<_> = now.iter().filter(|(_, site)| is_same_place(before, site)).collect();
        let (mut left, mut at_least) = (Warps::of(before), before.warps);
        for &&(index, site) in &same {
            let rest = left.as_ref().zip(Warps::of(site)).map(|(left, here)| left.without(&here));
            if rest.as_ref().zip(left).is_none_or(|(rest, left)| rest.count() < left.count()) {
                self.lasting_sites.insert(index);
            }
            (left, at_least) = (rest, at_least.saturating_sub(site.warps));
        }
        if let [&(index, site)] = same[..] {
            self.value(before, index, site);
            let hashes = before.register_hash.zip(site.register_hash);
            let is_computing = hashes.is_some_and(|(before, now)| before != now);
            self.since.loops_computing +=
                u64::from(is_computing && self.lasting_sites.contains(&index));
        }
        // A busy grid's smaller sites are taken together, and this one may be among them.
        let is_pooled = same.is_empty() && now.iter().any(|(_, site)| site.location.is_none());
        let number = left.as_ref().map_or(at_least, Warps::count);
        if number == 0 || !self.later.is_complete || is_pooled {
            return 0;
        }
        let which = left.as_ref().map(|left| format!(": {}", left.phrase())).unwrap_or_default();
        let (warps, have) = (count(number, "warp"), have(number));
        let what = if before.wait == Wait::Loop { "" } else { "the wait on " };
        self.since.changes.push(format!("{warps} {have} left {what}{}{which}.", wait_at(before)));
        all_left.add(&left.unwrap_or_default());
        number
    }

    fn value(&mut self, before: &Site, index: usize, now: &Site) {
        let Some((was, is)) = before.awaits.as_ref().zip(now.awaits.as_ref()) else { return };
        let is_seen = was.value.and(is.value).or(was.last_read.and(is.last_read)).is_some();
        if let Some(change) = changed(was, is) {
            self.since.values_changed += 1;
            self.since.changes.push(format!("The wait on {} {change}.", wait_at(now)));
            self.moving_sites.insert(index);
        } else if is_seen && was.address == is.address {
            self.same_values.insert(index);
        }
    }

    fn conclude(&mut self) {
        let since = &mut self.since;
        let is_all_seen = self.earlier.is_whole() && self.later.is_whole();
        since.has_moved =
            if since.changes.is_empty() { is_all_seen.then_some(false) } else { Some(true) };
        if let Some(more @ 2..) = since.changes.len().checked_sub(MOST_CHANGES - 1) {
            since.changes.splice(MOST_CHANGES - 1.., [format!("There are {more} more changes.")]);
        }
    }
}
