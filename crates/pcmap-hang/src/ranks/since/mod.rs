//! Two snapshots of one process: stuck, or only slow?

mod awaited;
mod changes;
mod warps;
mod words;

use std::collections::BTreeSet;

use pcmap_core::internal::names::plain_name;

use self::changes::Comparison;
use crate::notes::{Obstacle, Remark};
use crate::phrases::FlagNames;
use crate::ranks::sites::by_block;
use crate::report::{Certainty, Finding, Kind, ReleaserThreads, Role, Since, Summary, Wait};

/// What a comparison says of a whole process.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Progress {
    Moving,
    /// Kernels run, and nothing in them has got further.
    Stuck,
    /// It is idle, was not compared, or shows too little.
    Unknown,
}

/// The finding of a comparison that leaves none of the later snapshot's causes.
enum Verdict {
    Moved,
    /// For a kernel that looked healthy.
    NoProgress {
        sites: Vec<usize>,
        is_computing: bool,
    },
}

/// What a comparison in which nothing moved says of the doubt in a cause.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Doubt {
    /// These bytes were pending both times, so they are not in flight.
    BytesOverdue(u32),
    /// The loop's registers are the same, so it gets nowhere.
    LoopIsStill,
    /// The loop's registers have changed, or are not seen, so it may only be long.
    LoopMayBeSlow { computes: bool },
    /// Threads that are in a loop may yet end the wait.
    ReleaserMayBeSlow,
}

impl Summary {
    /// A loop that computes gets the benefit of the doubt, unless the code proves a hang.
    pub fn progress(&self) -> Progress {
        let Some(since) = &self.since else { return Progress::Unknown };
        let is_proved = self.findings.iter().any(|it| it.certainty == Certainty::Proved);
        match since.has_moved {
            Some(true) => Progress::Moving,
            _ if since.loops_computing > 0 && !is_proved => Progress::Moving,
            Some(false) if !self.sites.is_empty() => Progress::Stuck,
            _ => Progress::Unknown,
        }
    }
}

/// Records in `later` what has changed, and strengthens or withdraws its findings.
pub fn compare_with_earlier(later: &mut Summary, earlier: &Summary) {
    if let Some(obstacle) = obstacle(earlier, later) {
        let remark = Remark::NotCompared { earlier: earlier.label.clone(), obstacle };
        // This note names no flag.
        return later.notes.push(remark.word(&FlagNames::default()));
    }
    let comparison = Comparison::of(earlier, later);
    let findings = comparison.findings();
    let since = Since { changes: words::changes(&comparison.changes), ..comparison.since };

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

fn obstacle(earlier: &Summary, later: &Summary) -> Option<Obstacle> {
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
    // Plain names, since a transcript without its binary has no mangled ones.
    let is_renamed = later.grids.iter().filter(|now| now.id.is_some()).any(|now| {
        let same_id = earlier.grids.iter().filter(|it| (it.device, it.id) == (now.device, now.id));
        let names = Vec::from_iter(same_id.filter_map(|it| it.kernel.as_deref()).map(plain_name));
        !names.is_empty()
            && now.kernel.as_deref().is_some_and(|it| !names.contains(&plain_name(it)))
    });
    if later.since.is_some() {
        Some(Obstacle::AlreadyCompared)
    } else if is_shared && !now.iter().any(|loaded| before.contains(loaded)) {
        Some(Obstacle::OtherAddress)
    } else if is_renamed {
        Some(Obstacle::OtherKernel)
    } else if is_swapped {
        Some(Obstacle::Swapped)
    } else {
        None
    }
}

impl Comparison<'_> {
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
                || finding.kind == Kind::WaitCycle && finding.sites.iter().any(has_moved)
                || finding.sites.iter().all(has_moved))
    }

    fn findings(&self) -> Vec<Finding> {
        let (causes, verdicts): (Vec<&Finding>, Vec<_>) =
            self.later.findings.iter().partition(|finding| finding.kind.is_cause());
        let (withdrawn, kept): (Vec<&Finding>, Vec<_>) =
            causes.into_iter().partition(|finding| self.is_refuted(finding));
        let mut findings: Vec<Finding> = kept.into_iter().map(|it| self.strengthened(it)).collect();
        let withdrawn = withdrawn.into_iter().map(words::withdrawn);
        match (findings.last_mut(), self.since.has_moved) {
            (Some(last), _) => last.evidence.extend(withdrawn),
            (None, Some(true)) if !self.later.sites.is_empty() => {
                let moved = words::verdict(Verdict::Moved, self.later);
                findings.push(Finding { evidence: withdrawn.collect(), ..moved });
            }
            (None, Some(false)) if !self.lasting_sites.is_empty() => {
                let mut finding = words::verdict(self.no_progress(), self.later);
                finding
                    .evidence
                    .extend(words::lacking(self.lasting_sites.iter().copied(), self.later));
                findings.push(finding);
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
        finding.evidence.push(words::waited_before(all_in(&self.same_values)));
        if self.since.has_moved != Some(false) {
            return finding;
        }
        let doubt = self.doubt(&finding);
        finding.evidence.extend(words::lacking(finding.sites.iter().copied(), self.later));
        finding.evidence.extend(doubt.map(words::doubt));
        finding.fix = doubt.and_then(words::fix).or(finding.fix);
        // Never a proof: between the two, a warp may have left and come back. And time does not
        // tell whether a grid's absent blocks have finished or not yet started.
        let is_doubted = finding.kind == Kind::GridNotResident
            || matches!(doubt, Some(Doubt::LoopMayBeSlow { .. } | Doubt::ReleaserMayBeSlow));
        if !is_doubted {
            finding.certainty = finding.certainty.min(Certainty::Likely);
        }
        finding
    }

    fn doubt(&self, finding: &Finding) -> Option<Doubt> {
        let sites = || finding.sites.iter().map(|&site| &self.later.sites[site]);
        let mut releasers = sites().flat_map(|site| &site.released_by).flatten();
        if finding.certainty != Certainty::Possible {
            None
        } else if finding.kind == Kind::StuckLanes {
            let loops = finding.sites.iter().filter(|&&it| self.later.sites[it].wait == Wait::Loop);
            match loops.filter_map(|site| self.computes.get(site)).max() {
                Some(false) => Some(Doubt::LoopIsStill),
                computes => Some(Doubt::LoopMayBeSlow { computes: computes.is_some() }),
            }
        } else if releasers.any(|releaser| releaser.threads == ReleaserThreads::Running) {
            Some(Doubt::ReleaserMayBeSlow)
        } else {
            let blocks = sites().flat_map(|site| by_block(site, self.later).into_owned());
            let bytes = blocks.filter_map(|it| it.mbarrier).map(|it| it.pending_bytes).max();
            let bytes = bytes.filter(|&bytes| bytes > 0 && finding.kind == Kind::MbarrierWait);
            bytes.map(|bytes| Doubt::BytesOverdue(bytes.unsigned_abs()))
        }
    }

    fn no_progress(&self) -> Verdict {
        let lasting = || self.lasting_sites.iter().copied();
        let mut sites: Vec<usize> =
            lasting().filter(|&site| self.later.sites[site].wait == Wait::Loop).collect();
        if sites.is_empty() {
            sites.extend(lasting().take(1));
        }
        Verdict::NoProgress { sites, is_computing: self.since.loops_computing > 0 }
    }
}
