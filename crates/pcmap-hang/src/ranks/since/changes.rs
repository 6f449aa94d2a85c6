//! What differs between two snapshots of one process.

use std::collections::{BTreeMap, BTreeSet};

use pcmap_core::Location;

use super::awaited::{self, AwaitedChange};
use super::warps::Warps;
use crate::ranges::Ranges;
use crate::report::{Grid, Since, Site, Summary, Wait};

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
    /// With the blocks, unless it is so for the whole site.
    Awaited(&'a Site, Option<Ranges>, AwaitedChange),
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
    /// For each lasting loop whose registers are seen both times, whether they have changed.
    pub computes: BTreeMap<usize, bool>,
    /// Threads are at other PCs in code that is not understood, and may be a wait.
    is_unclear: bool,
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

/// Releases may differ in what they call a wait, and in which of its instructions they name.
fn is_same_site(a: &Site, b: &Site) -> bool {
    let is_same = |a: &Location, b: &Location| (&a.kernel, a.offset) == (&b.kernel, b.offset);
    let is_at_same_place = match a.location.as_ref().zip(b.location.as_ref()) {
        Some((here, there)) => {
            let is_spin = |site: &Site| matches!(site.wait, Wait::Loop | Wait::Poll | Wait::Lock);
            let is_in_loop = |it: &Location, other: &Location| {
                it.in_loop.is_some_and(|around| (around.start..=around.end).contains(&other.offset))
            };
            // A site of the same kind elsewhere in the loop is another one.
            let is_renamed =
                a.wait != b.wait && is_spin(a) && is_spin(b) && here.kernel == there.kernel;
            let is_same_loop = match here.in_loop.zip(there.in_loop) {
                Some((own, other)) => own.start == other.start,
                None => is_in_loop(here, there) || is_in_loop(there, here),
            };
            is_same(here, there) || is_renamed && is_same_loop
        }
        None => a.wait == b.wait,
    };
    let shares_pc = || {
        a.location.is_some()
            && b.location.is_some()
            && a.pcs.iter().any(|pc| b.pcs.binary_search(pc).is_ok())
    };
    // A transcript has no call paths.
    (is_at_same_place || shares_pc())
        && a.callers.iter().zip(&b.callers).all(|(a, b)| is_same(a, b))
}

fn add(sum: &mut u64, more: u64) {
    *sum = sum.saturating_add(more);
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
            computes: BTreeMap::new(),
            is_unclear: false,
        };
        comparison.grids();
        comparison.sites();
        comparison.since.has_moved = match comparison.changes[..] {
            [] => {
                (earlier.is_whole() && later.is_whole() && !comparison.is_unclear).then_some(false)
            }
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
            for &site in before
                .iter()
                .filter(|site| !matches!(site.wait, Wait::None | Wait::Unknown | Wait::Fault))
            {
                most_left = most_left.max(self.wait(site, &now, &mut left));
            }
            add(&mut self.since.warps_left, left.count().max(most_left));
            let sides = [&before, &Vec::from_iter(now.iter().map(|it| it.1))];
            let is_any_elsewhere = |wait: Wait| {
                [(sides[0], sides[1]), (sides[1], sides[0])].iter().any(|(own, other)| {
                    let other: BTreeSet<_> = other.iter().flat_map(|site| &site.pcs).collect();
                    let own =
                        own.iter().filter(|site| site.wait == wait && site.location.is_some());
                    own.flat_map(|site| &site.pcs).any(|pc| !other.contains(pc))
                })
            };
            if is_any_elsewhere(Wait::Unknown) {
                self.is_unclear = true;
            } else if earlier.is_whole()
                && later.is_whole()
                && !before.is_empty()
                && is_any_elsewhere(Wait::None)
            {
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
            if let Some((before, now)) = hashes.filter(|_| self.lasting_sites.contains(&index)) {
                self.since.loops_computing += u64::from(before != now);
                self.computes.insert(index, before != now);
            }
        }
        // A busy grid's smaller sites are taken together, and this one may be among them.
        let is_pooled = same.is_empty() && now.iter().any(|(_, site)| site.location.is_none());
        let number = left.as_ref().map_or(at_least, Warps::count);
        let is_unknown = before.wait == Wait::Unknown
            || same.is_empty() && now.iter().any(|(_, site)| site.wait == Wait::Unknown);
        if number == 0 || !self.later.is_complete || is_pooled || is_unknown {
            return 0;
        }
        left.iter().for_each(|left| all_left.add(left));
        self.changes.push(Change::WarpsLeft { site: before, count: number, which: left });
        number
    }

    fn value(&mut self, before: &Site, index: usize, now: &'a Site) {
        let found = awaited::compare((before, self.earlier), (now, self.later));
        if let Some(change) = found.change {
            self.since.values_changed += 1;
            // Blocks that get on do not clear the ones that are stuck beside them.
            if found.blocks.is_none() {
                self.moving_sites.insert(index);
            }
            self.changes.push(Change::Awaited(now, found.blocks, change));
        } else if found.is_value_seen {
            self.same_values.insert(index);
        }
    }
}
