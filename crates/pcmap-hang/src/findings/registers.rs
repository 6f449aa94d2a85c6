//! `setmaxnreg` requests that a block's registers can't meet. ptxas accepts them without a word.

use std::collections::HashMap;

use pcmap_core::VirtualPc;

use super::cause::{Allotment, Cause, RegisterTerms};
use super::{Diagnoser, ResidentGrid};
use crate::code::RegisterCounts;
use crate::report::{Certainty, Wait};
use crate::snapshot::{BundleId, WARP_SIZE};

/// Registers are given out in steps of this many for each thread.
const GRANULE: u32 = 8;
/// The warps of a warpgroup all run the same `setmaxnreg`.
const WARPS_IN_A_GROUP: usize = 4;

/// What the warps of one block hold or ask for.
#[derive(Default)]
struct Budget {
    terms: RegisterTerms,
    /// The sum, if every warp gave back all that its code ever does.
    least: u64,
    waiting: Vec<BundleId>,
    /// For each warp where paths with different counts have joined, the least and the most.
    undecided: Vec<(u32, u32)>,
}

impl Diagnoser<'_> {
    pub(super) fn register_budget(&mut self, grid: &ResidentGrid) {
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
            let is_stalled =
                !self.stall.clusters[self.stall.cluster_of(budget.waiting[0])].is_working;
            if is_stalled && budget.least <= pool {
                budget.infer_grants(pool);
            }
            let has_exits =
                budget.terms.keys().any(|&(allotment, _)| allotment == Allotment::HeldAtExit);
            let certainty = match budget.least > pool {
                true if !has_exits => Certainty::Proved,
                true => Certainty::Likely,
                false if is_stalled && budget.total() > pool => {
                    self.as_far_as_seen(grid, Certainty::Likely)
                }
                false => continue,
            };
            waiting.extend_from_slice(&budget.waiting);
            example.get_or_insert((certainty, budget));
        }
        let Some((certainty, budget)) = example else { return };
        let (total, terms) = (budget.total(), budget.terms);
        let cause = Cause::RegisterBudget { terms, total, threads, at_launch, pool };
        self.blame(&waiting, cause, certainty);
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
        let bundles = scene.snapshot.blocks[block].bundles;
        let is_waiting = |&bundle: &BundleId| scene.site_of(bundle).wait == Wait::RegisterPool;
        let mut budget =
            Budget { waiting: bundles.iter().filter(is_waiting).collect(), ..Budget::default() };
        let first = scene.frame(*budget.waiting.first()?)?;
        let warps = scene.snapshot.warps(bundles);
        for warp in &warps {
            let waiting = warp.iter().find(is_waiting);
            let frame = scene.frame(waiting.unwrap_or(warp.start))?;
            // `setmaxnreg` stands in the kernel itself, whatever the warp has called since.
            let place = frame.callers.last().unwrap_or(&frame.pc);
            let counts = counts
                .entry(place.address())
                .or_insert_with(|| place.code.section.register_counts_at(place.offset));
            let (allotment, registers) = match waiting {
                Some(bundle) => (Allotment::Asked, scene.operands(bundle)?.registers()?),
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
                    (Allotment::Held, recorded.unwrap_or(least))
                }
            };
            budget.add(allotment, registers, counts.least_to_come, WARP_SIZE.into());
        }
        let exited = threads.saturating_sub(warps.len() as u64 * u64::from(WARP_SIZE));
        if exited > 0 && scene.snapshot.is_complete {
            let least = first.pc.code.section.register_counts_at(Default::default()).least_to_come;
            budget.add(
                Allotment::HeldAtExit,
                least.unwrap_or(at_launch),
                None,
                exited.min(1 << 20),
            );
        }
        Some(budget)
    }
}

impl Budget {
    fn add(
        &mut self,
        allotment: Allotment,
        registers: u32,
        least_to_come: Option<u32>,
        threads: u64,
    ) {
        *self.terms.entry((allotment, registers)).or_default() += threads;
        self.least +=
            threads * u64::from(least_to_come.map_or(registers, |least| least.min(registers)));
    }

    /// A request that fits is granted at once. So of the warpgroups that may hold more than the
    /// least, as many do as it takes for it not to fit.
    fn infer_grants(&mut self, pool: u64) {
        for warpgroup in std::mem::take(&mut self.undecided).chunks(WARPS_IN_A_GROUP) {
            if self.total() > pool {
                break;
            }
            for &(least, most) in warpgroup {
                *self.terms.entry((Allotment::Held, least)).or_default() -= u64::from(WARP_SIZE);
                *self.terms.entry((Allotment::Inferred, most)).or_default() += u64::from(WARP_SIZE);
            }
        }
        self.terms.retain(|_, threads| *threads > 0);
    }

    fn total(&self) -> u64 {
        self.terms.iter().map(|(&(_, registers), threads)| u64::from(registers) * threads).sum()
    }
}
