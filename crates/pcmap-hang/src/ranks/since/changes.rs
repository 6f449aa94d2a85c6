//! What differs between two snapshots of one process.

use std::collections::BTreeSet;

use super::warps::Warps;
use crate::ranges::Ranges;
use crate::report::{Awaits, Grid, Hex, Since, Site, Summary, Wait};

/// One sign that a process has moved.
pub enum Change<'a> {
    GridFinished(&'a Grid),
    GridStarted(&'a Grid),
    BlocksFinished(&'a Grid, Ranges),
    BlocksStarted(&'a Grid, Ranges),
    /// Threads in straight-line code are at other PCs.
    RanOn(&'a Grid),
    /// `which` is `None` if a summary does not list them.
    WarpsLeft {
        site: &'a Site,
        count: u64,
        which: Option<Warps>,
    },
    Awaited(&'a Site, AwaitedChange),
}

/// Each pair is from before and from now.
pub enum AwaitedChange {
    Address(Hex, Hex),
    Value(Hex, Hex),
    Phase,
}

/// What became of the later snapshot's grids and sites, by index.
pub struct Comparison<'a> {
    earlier: &'a Summary,
    pub later: &'a Summary,
    /// The counts, without the sentences.
    pub since: Since,
    pub changes: Vec<Change<'a>>,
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

fn is_same_site(a: &Site, b: &Site) -> bool {
    let offsets = |site: &Site| -> Vec<_> {
        site.location.iter().chain(&site.callers).map(|it| (it.kernel.clone(), it.offset)).collect()
    };
    // A transcript has no call paths.
    a.wait == b.wait && offsets(a).iter().zip(offsets(b)).all(|(a, b)| *a == b)
}

fn add(sum: &mut u64, more: u64) {
    *sum = sum.saturating_add(more);
}

/// How what a site awaits has changed, if it has.
fn changed(before: &Awaits, now: &Awaits) -> Option<AwaitedChange> {
    let pair = |a: Option<_>, b: Option<_>| a.zip(b).filter(|(a, b)| a != b);
    if let Some((before_at, now_at)) = pair(before.address, now.address) {
        // Which of several addresses a summary gives is chance.
        let is_informative = !before.address_varies && !now.address_varies;
        return is_informative.then_some(AwaitedChange::Address(before_at, now_at));
    }
    let values = pair(before.value, now.value).or(pair(before.last_read, now.last_read));
    let phases = before.parity.zip(now.parity).filter(|(a, b)| a != b);
    let values = values.map(|(before, now)| AwaitedChange::Value(before, now));
    values.or(phases.map(|_| AwaitedChange::Phase))
}

impl<'a> Comparison<'a> {
    pub fn of(earlier: &'a Summary, later: &'a Summary) -> Self {
        let (changes, moving_grids, moving_sites, lasting_sites, same_values) = Default::default();
        let since = Since { label: earlier.label.clone(), ..Since::default() };
        let mut comparison = Self {
            earlier,
            later,
            since,
            changes,
            moving_grids,
            moving_sites,
            lasting_sites,
            same_values,
        };
        comparison.grids();
        comparison.sites();
        comparison.since.has_moved = match comparison.changes[..] {
            [] => (earlier.is_whole() && later.is_whole()).then_some(false),
            _ => Some(true),
        };
        comparison
    }

    fn grids(&mut self) {
        let Self { earlier, later, .. } = *self;
        for before in earlier.grids.iter().filter(|_| later.is_complete) {
            if !later.grids.iter().any(|now| is_same_launch(before, now)) {
                self.since.grids_finished += 1;
                self.changes.push(Change::GridFinished(before));
            }
        }
        for (index, now) in later.grids.iter().enumerate() {
            let Some(before) = earlier.grids.iter().find(|before| is_same_launch(before, now))
            else {
                if earlier.is_complete {
                    self.since.grids_started += 1;
                    self.changes.push(Change::GridStarted(now));
                    self.moving_grids.insert(index);
                }
                continue;
            };
            let finished = before.blocks.without(&now.blocks);
            if later.is_complete && !finished.is_empty() {
                add(&mut self.since.blocks_finished, finished.len());
                self.changes.push(Change::BlocksFinished(now, finished));
                self.moving_grids.insert(index);
            }
            let started = now.blocks.without(&before.blocks);
            if earlier.is_complete && !started.is_empty() {
                add(&mut self.since.blocks_started, started.len());
                self.changes.push(Change::BlocksStarted(now, started));
                self.moving_grids.insert(index);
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
            let changes = self.changes.len();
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
                self.changes.push(Change::RanOn(launch));
            }
            if self.changes.len() > changes {
                self.moving_grids.insert(grid);
            }
            // In a grid that moves, a site with none of its earlier warps counts as moving.
            let fresh = now.iter().filter(|(index, _)| !self.lasting_sites.contains(index));
            let fresh = fresh.filter(|_| self.moving_grids.contains(&grid));
            self.moving_sites.extend(fresh.map(|(index, _)| *index));
        }
    }

    /// How many warps have left one earlier wait or loop. It adds those that it can name to
    /// `all_left`. `now` are the later sites of its grid.
    fn wait(&mut self, before: &'a Site, now: &[(usize, &'a Site)], all_left: &mut Warps) -> u64 {
        // Several sites may differ only in their callers, which a transcript lacks.
        let same: Vec<_> = now.iter().filter(|(_, site)| is_same_site(before, site)).collect();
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
        left.iter().for_each(|left| all_left.add(left));
        self.changes.push(Change::WarpsLeft { site: before, count: number, which: left });
        number
    }

    fn value(&mut self, before: &Site, index: usize, now: &'a Site) {
        let Some((was, is)) = before.awaits.as_ref().zip(now.awaits.as_ref()) else { return };
        let is_seen = was.value.and(is.value).or(was.last_read.and(is.last_read)).is_some();
        if let Some(change) = changed(was, is) {
            self.since.values_changed += 1;
            self.changes.push(Change::Awaited(now, change));
            self.moving_sites.insert(index);
        } else if is_seen && was.address == is.address {
            self.same_values.insert(index);
        }
    }
}
