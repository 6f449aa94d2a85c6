//! Two snapshots of one process: stuck, or only slow?

use std::collections::BTreeSet;

use pcmap_core::Note;

use super::look::{kernel_name, place, wait_at};
use crate::findings::words::count;
use crate::ranges::Ranges;
use crate::report::{Awaits, Certainty, Finding, Grid, Kind, Role, Since, Site, Summary, Wait};

/// Sentences about single grids and sites. The counts cover them all.
const MOST_CHANGES: usize = 8;

/// What became of the later snapshot's grids and sites, by index.
struct Comparison<'a> {
    earlier: &'a Summary,
    later: &'a Summary,
    since: Since,
    /// Grids that are new, or in which anything has changed.
    moving_grids: BTreeSet<usize>,
    /// Sites that hold none of the warps that they held, or whose awaited value is another.
    moving_sites: BTreeSet<usize>,
    /// Sites at which some warp is seen both times.
    lasting_sites: BTreeSet<usize>,
    /// Sites whose polled value is seen to be the same.
    same_values: BTreeSet<usize>,
}

/// Records in `later` what has changed, and strengthens or withdraws its findings.
pub fn compare_with_earlier(later: &mut Summary, earlier: &Summary) {
    if let Some(reason) = obstacle(earlier, later) {
        let text = format!("It was not compared with {}: {reason}.", earlier.label);
        return later.notes.push(Note::new("not_compared", text));
    }
    let (moving_grids, moving_sites, lasting_sites, same_values) = Default::default();
    let since = Since { label: earlier.label.clone(), ..Since::default() };
    let mut comparison = Comparison {
        earlier,
        later,
        since,
        moving_grids,
        moving_sites,
        lasting_sites,
        same_values,
    };
    comparison.grids();
    comparison.sites();
    comparison.conclude();
    let (findings, since) = (comparison.findings(), comparison.since);

    let blamed = findings.iter().filter(|it| it.kind.is_cause()).flat_map(|it| &it.sites);
    let blamed: BTreeSet<usize> = blamed.copied().collect();
    let withdrawn: BTreeSet<usize> =
        later.findings.iter().flat_map(|it| it.sites.clone()).collect();
    for (index, site) in later.sites.iter_mut().enumerate() {
        if blamed.contains(&index) {
            site.role = Role::Suspect;
        } else if blamed.is_empty() || withdrawn.contains(&index) {
            site.role = Role::Running;
        }
    }
    (later.findings, later.since) = (findings, Some(since));
    let label = later.label.clone();
    later.relabel(&label);
}

fn obstacle(earlier: &Summary, later: &Summary) -> Option<&'static str> {
    let locations = |summary: &Summary| -> Vec<_> {
        let all = summary.sites.iter().flat_map(|site| &site.location);
        let base = |it: &pcmap_core::Location| Some(it.address?.0.wrapping_sub(it.offset.0));
        all.filter_map(|it| Some(((it.image.id.clone(), it.kernel.clone()), base(it)?))).collect()
    };
    let (before, now) = (locations(earlier), locations(later));
    let is_shared = now.iter().any(|(code, _)| before.iter().any(|(other, _)| other == code));
    let newest = |summary: &Summary, device| {
        summary.grids.iter().filter(|grid| grid.device == device).filter_map(|grid| grid.id).max()
    };
    let oldest = |summary: &Summary, device| {
        summary.grids.iter().filter(|grid| grid.device == device).filter_map(|grid| grid.id).min()
    };
    let is_swapped = later.grids.iter().any(|grid| {
        let ids = newest(later, grid.device).zip(oldest(earlier, grid.device));
        earlier.is_complete && ids.is_some_and(|(now, before)| now < before)
    });
    if later.since.is_some() {
        Some("it already holds a comparison")
    } else if is_shared && !now.iter().any(|loaded| before.contains(loaded)) {
        Some("its code is loaded at another address, so it is of another process")
    } else if is_swapped {
        Some("that one's launches are the newer, so the two seem to be swapped")
    } else {
        None
    }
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

impl Comparison<'_> {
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
            for &site in before.iter().filter(|site| site.wait != Wait::None) {
                self.wait(site, &now);
            }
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

    /// What has become of one earlier wait or loop. `now` are the later sites of its grid.
    fn wait(&mut self, before: &Site, now: &[(usize, &Site)]) {
        let same: Vec<_> = now.iter().filter(|(_, site)| is_same_place(before, site)).collect();
        let (mut stayed, mut gone_blocks) = (0, None::<Ranges>);
        for &&(index, site) in &same {
            let pairs =
                before.members.iter().flat_map(|a| site.members.iter().map(move |b| (a, b)));
            let shared = pairs.map(|(a, b)| {
                a.blocks.shared_with(&b.blocks).saturating_mul(a.warps.shared_with(&b.warps))
            });
            let is_listed = !before.members.is_empty() && !site.members.is_empty();
            let here = if is_listed { shared.fold(0, u64::saturating_add) } else { site.warps };
            add(&mut stayed, here);
            if here > 0 {
                self.lasting_sites.insert(index);
            }
            if let ([a], [b], 1) = (&before.members[..], &site.members[..], same.len()) {
                gone_blocks = (a.warps == b.warps).then(|| a.blocks.without(&b.blocks));
            }
            // Several sites of one place differ in their callers, which one snapshot may lack.
            let awaits =
                before.awaits.as_ref().zip(site.awaits.as_ref()).filter(|_| same.len() == 1);
            let Some((was, is)) = awaits else { continue };
            if let Some(change) = changed(was, is) {
                self.since.values_changed += 1;
                self.since.changes.push(format!("The wait on {} {change}.", wait_at(site)));
                self.moving_sites.insert(index);
            } else if was.address == is.address
                && (was.value.and(is.value).or(was.last_read.and(is.last_read))).is_some()
            {
                self.same_values.insert(index);
            }
        }
        // A busy grid's smaller sites are taken together, and this one may be among them.
        let is_pooled = same.is_empty() && now.iter().any(|(_, site)| site.location.is_none());
        let left = before.warps.saturating_sub(stayed);
        if left > 0 && self.later.is_complete && !is_pooled && before.wait != Wait::Fault {
            add(&mut self.since.warps_left, left);
            if let ([only], true) = (&before.members[..], same.is_empty()) {
                gone_blocks = Some(only.blocks.clone());
            }
            let which = gone_blocks.zip(before.members.first()).map(|(blocks, members)| {
                format!(": warp {} of block {}", members.warps.abridged(0), blocks.abridged(0))
            });
            let (warps, have, which) = (count(left, "warp"), have(left), which.unwrap_or_default());
            let what = if before.wait == Wait::Loop { "" } else { "the wait on " };
            self.since
                .changes
                .push(format!("{warps} {have} left {what}{}{which}.", wait_at(before)));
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

    /// Whether the waits that a finding blames have ended, or what they wait for is on its way.
    fn is_refuted(&self, finding: &Finding) -> bool {
        // These rest on nothing running in the whole grid.
        let is_of_grid = matches!(finding.kind, Kind::GridNotResident | Kind::WaitingOnPeer);
        let in_moving_grid = |&site: &usize| {
            self.later.sites[site].grid.is_some_and(|grid| self.moving_grids.contains(&grid))
        };
        let has_moved = |site: &usize| self.moving_sites.contains(site);
        finding.certainty != Certainty::Proved
            && !finding.sites.is_empty()
            && (is_of_grid && finding.sites.iter().any(in_moving_grid)
                || finding.sites.iter().all(has_moved))
    }

    fn findings(&self) -> Vec<Finding> {
        let (causes, verdicts): (Vec<&Finding>, Vec<_>) =
            self.later.findings.iter().partition(|finding| finding.kind.is_cause());
        let (withdrawn, kept): (Vec<&Finding>, Vec<_>) =
            causes.into_iter().partition(|finding| self.is_refuted(finding));
        let mut findings: Vec<Finding> = kept.into_iter().map(|it| self.strengthened(it)).collect();
        let withdrawn = withdrawn.iter().map(|finding| format!("Withdrawn: {}", finding.text));
        match (findings.last_mut(), self.since.has_moved) {
            (Some(last), _) => last.evidence.extend(withdrawn),
            (None, Some(true)) => {
                let text = "It has moved since the earlier snapshot, so it was slow and not stuck.";
                let finding = Finding::new(Kind::NoHangEvident, Certainty::Likely, text).with_fix(
                    "If it may have stopped in between, compare a third snapshot with this one.",
                );
                findings.push(finding.with_evidence(withdrawn));
            }
            (None, Some(false)) if !self.lasting_sites.is_empty() => {
                findings.push(self.no_progress())
            }
            (None, _) => findings.extend(verdicts.into_iter().cloned()),
        }
        findings.sort_by_key(Finding::order);
        findings
    }

    fn strengthened(&self, finding: &Finding) -> Finding {
        let mut finding = finding.clone();
        let all_in =
            |sites: &BTreeSet<usize>| finding.sites.iter().all(|site| sites.contains(site));
        if finding.kind == Kind::Fault || finding.sites.is_empty() || !all_in(&self.lasting_sites) {
            return finding;
        }
        let values = if all_in(&self.same_values) { ", and saw the same value" } else { "" };
        finding.evidence.push(format!("In the earlier snapshot, warps waited here too{values}."));
        // Never a proof: between the two, a warp may have left and come back.
        let is_doubted_otherwise = finding.kind == Kind::GridNotResident;
        if self.since.has_moved == Some(false) && !is_doubted_otherwise {
            finding.certainty = finding.certainty.min(Certainty::Likely);
        }
        finding
    }

    /// For a kernel that looked healthy, and has not moved.
    fn no_progress(&self) -> Finding {
        let lasting = || self.lasting_sites.iter().copied();
        let mut sites: Vec<usize> =
            lasting().filter(|&site| self.later.sites[site].wait == Wait::Loop).collect();
        if sites.is_empty() {
            sites.extend(lasting().take(1));
        }
        let at = place(&self.later.sites[sites[0]]).map(|at| format!(", as at {at}"));
        let text = format!(
            "No block has finished since the earlier snapshot, and no warp has left its loop or wait{}.",
            at.unwrap_or_default()
        );
        let finding = Finding::new(Kind::NoProgress, Certainty::Possible, text).with_fix(
            "Check the loop's exit test. A long loop looks the same, so weigh the time between the snapshots.",
        );
        Finding { sites, ..finding }
    }
}
