//! `setmaxnreg` requests that a block's registers can't meet. ptxas accepts them without a word.

use std::collections::{BTreeMap, HashMap};

use pcmap_core::VirtualPc;

use super::stall::warps;
use super::{Grid, Inquiry};
use crate::awaits::Witness;
use crate::code::RegisterCounts;
use crate::report::{Certainty, Finding, Kind, Wait};
use crate::snapshot::WARP_SIZE;

/// Registers are given out in steps of this many for each thread.
const GRANULE: u32 = 8;
/// They all run the same `setmaxnreg`.
const WARPS_IN_A_GROUP: usize = 4;

/// What the warps of one block hold or ask for.
#[derive(Default)]
struct Budget {
    /// Threads, by their registers and by what they do with them.
    terms: BTreeMap<(Claim, u32), u64>,
    /// The sum, if every warp gave back all that its code ever does.
    least: u64,
    waiting: Vec<usize>,
    /// For each warp where paths with different counts have joined, the least and the most.
    undecided: Vec<(u32, u32)>,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Claim {
    Asked,
    Inferred,
    Held,
    HeldAtExit,
}

impl Inquiry<'_> {
    pub(super) fn register_budget(&mut self, grid: &Grid) {
        let scene = self.scene;
        let launch = &scene.snapshot.launches[grid.launch];
        let built =
            scene.kernels[grid.launch].as_ref().and_then(|kernel| kernel.code.function().registers);
        let Some((at_launch, warps)) = launch.registers.or(built).zip(launch.warps_per_block())
        else {
            return;
        };
        let at_launch = at_launch.min(256).next_multiple_of(GRANULE);
        let threads = warps.saturating_mul(WARP_SIZE.into());
        let pool = threads.saturating_mul(at_launch.into());

        let (mut counts, mut waiting, mut example) = (HashMap::new(), Vec::new(), None);
        for block in grid.blocks.clone() {
            let Some(mut budget) = self.budget(block, at_launch, threads, &mut counts) else {
                continue;
            };
            let is_stalled = !self.stall.teams[self.stall.team_of(budget.waiting[0])].is_working;
            if is_stalled && budget.least <= pool {
                budget.explain_the_wait(pool);
            }
            let has_exits = budget.terms.keys().any(|&(claim, _)| claim == Claim::HeldAtExit);
            let certainty = match budget.least > pool {
                true if !has_exits => Certainty::Proved,
                true => Certainty::Likely,
                false if is_stalled && budget.total() > pool => {
                    self.as_far_as_seen(grid, Certainty::Likely)
                }
                false => continue,
            };
            waiting.extend(&budget.waiting);
            example.get_or_insert((certainty, budget));
        }
        let Some((certainty, budget)) = example else { return };
        let term = |(&(claim, registers), threads): (&(Claim, u32), &u64)| {
            let what = match claim {
                Claim::Asked => "asked for",
                Claim::Inferred => "that seem to have been granted",
                Claim::Held => "held",
                Claim::HeldAtExit => "held by warps that have exited",
            };
            format!("{threads} x {registers} {what}")
        };
        let (total, terms) =
            (budget.total(), Vec::from_iter(budget.terms.iter().map(term)).join(" + "));
        let text = format!(
            "Warps wait in `setmaxnreg` for {total} registers in all, and their block was given {pool}."
        );
        let finding = Finding::new(Kind::RegisterBudget, certainty, text)
            .with_evidence([format!("{terms} = {total}."), format!("The launch gave {threads} x {at_launch} = {pool}.")])
            .with_fix("Ask for fewer in `setmaxnreg.inc`, or have the other warps give back more before they wait.");
        self.blame(&waiting, finding);
    }

    /// `None` if no warp of the block waits for registers, or if a count is not known.
    fn budget(
        &self,
        block: usize,
        at_launch: u32,
        threads: u64,
        counts: &mut HashMap<VirtualPc, RegisterCounts>,
    ) -> Option<Budget> {
        let scene = self.scene;
        let bundles = scene.snapshot.blocks[block].bundles.clone();
        let is_waiting = |&bundle: &usize| scene.site_of(bundle).wait == Wait::RegisterPool;
        let mut budget =
            Budget { waiting: bundles.clone().filter(is_waiting).collect(), ..Budget::default() };
        let first = scene.doing(*budget.waiting.first()?)?;
        let warps = warps(scene, bundles);
        for warp in &warps {
            let waiting = warp.clone().find(is_waiting);
            let doing = scene.doing(waiting.unwrap_or(warp.start))?;
            // `setmaxnreg` stands in the kernel itself, whatever the warp has called since.
            let place = doing.callers.last().unwrap_or(&doing.place);
            let counts = counts
                .entry(place.address())
                .or_insert_with(|| place.code.listing.register_counts_at(place.offset));
            let (claim, registers) = match waiting {
                Some(bundle) => (Claim::Asked, Witness::new(scene, bundle)?.registers()?),
                None => {
                    let possible = || counts.so_far.iter().map(|count| count.unwrap_or(at_launch));
                    let dumped = scene
                        .snapshot
                        .dump
                        .as_ref()
                        .zip(scene.snapshot.bundles[warp.start].dumped_warp);
                    let recorded = dumped.and_then(|(dump, warp)| dump.warps[warp].registers);
                    let recorded = recorded.filter(|&count| possible().any(|other| other == count));
                    let (least, most) = (possible().min()?, possible().max()?);
                    budget
                        .undecided
                        .extend((recorded.is_none() && least < most).then_some((least, most)));
                    (Claim::Held, recorded.unwrap_or(least))
                }
            };
            budget.add(claim, registers, counts.least_to_come, WARP_SIZE.into());
        }
        let exited = threads.saturating_sub(warps.len() as u64 * u64::from(WARP_SIZE));
        if exited > 0 && scene.snapshot.is_complete {
            let least =
                first.place.code.listing.register_counts_at(Default::default()).least_to_come;
            budget.add(Claim::HeldAtExit, least.unwrap_or(at_launch), None, exited.min(1 << 20));
        }
        Some(budget)
    }
}

impl Budget {
    fn add(&mut self, claim: Claim, registers: u32, least_to_come: Option<u32>, threads: u64) {
        *self.terms.entry((claim, registers)).or_default() += threads;
        self.least +=
            threads * u64::from(least_to_come.map_or(registers, |least| least.min(registers)));
    }

    /// A request that fits is granted at once. So of the warpgroups that may hold more than the
    /// least, as many do as it takes for it not to fit.
    fn explain_the_wait(&mut self, pool: u64) {
        for warpgroup in std::mem::take(&mut self.undecided).chunks(WARPS_IN_A_GROUP) {
            if self.total() > pool {
                break;
            }
            for &(least, most) in warpgroup {
                *self.terms.entry((Claim::Held, least)).or_default() -= u64::from(WARP_SIZE);
                *self.terms.entry((Claim::Inferred, most)).or_default() += u64::from(WARP_SIZE);
            }
        }
        self.terms.retain(|_, threads| *threads > 0);
    }

    fn total(&self) -> u64 {
        self.terms.iter().map(|(&(_, registers), threads)| u64::from(registers) * threads).sum()
    }
}
