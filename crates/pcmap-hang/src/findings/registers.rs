//! `setmaxnreg` requests that a block's registers can't meet. ptxas accepts them without a word.

use std::collections::HashMap;

use pcmap_core::VirtualPc;

use super::Claim;
use super::cause::{Allotment, Cause, RegisterTerms};
use crate::code::RegisterCounts;
use crate::graph::{WaitGraph, WaitId};
use crate::report::Wait;
use crate::snapshot::{BundleId, BundleRange, WARP_SIZE};

/// The warps of a warpgroup all run the same `setmaxnreg`.
const WARPS_IN_A_GROUP: usize = 4;

/// What the warps of one block hold or ask for.
#[derive(Default)]
struct Budget {
    terms: RegisterTerms,
    /// The sum, if every warp gave back all that its code ever does.
    least: u64,
    /// For each warp where paths with different counts have joined, the least and the most.
    undecided: Vec<(u32, u32)>,
}

/// Remembers the counts at each PC, which most blocks share.
#[derive(Default)]
pub struct Budgets(HashMap<VirtualPc, RegisterCounts>);

impl Budgets {
    pub fn overdrawn(&mut self, graph: &WaitGraph<'_, '_>, wait: WaitId) -> Option<Claim> {
        let (scene, node) = (graph.scene, &graph.waits[wait]);
        let at_launch = scene.registers_at_launch(graph.launch_of(wait))?;
        let warps = scene.launch_of(node.bundles[0]).warps_per_block()?;
        let threads = warps.saturating_mul(WARP_SIZE.into());
        let pool = threads.saturating_mul(at_launch.into());
        let mut budget =
            self.budget(graph, scene.block_of(node.bundles[0]).bundles, at_launch, threads)?;
        if budget.least <= pool {
            // What a waiting warp is yet to give back makes a cycle.
            node.release.awaited.is_empty().then_some(())?;
            budget.infer_grants(pool);
        }
        let has_exits =
            budget.terms.keys().any(|&(allotment, _)| allotment == Allotment::HeldAtExit);
        let (total, is_proved) = (budget.total(), budget.least > pool && !has_exits);
        let cause = Cause::RegisterBudget { terms: budget.terms, total, threads, at_launch, pool };
        (total > pool).then(|| Claim { is_proved, ..Claim::new(cause, [wait]) })
    }

    /// `None` if no warp of the block waits for registers, or if a count is not known.
    fn budget(
        &mut self,
        graph: &WaitGraph<'_, '_>,
        bundles: BundleRange,
        at_launch: u32,
        threads: u64,
    ) -> Option<Budget> {
        let (scene, counts) = (graph.scene, &mut self.0);
        let is_waiting = |&bundle: &BundleId| scene.site_of(bundle).wait == Wait::RegisterPool;
        let mut budget = Budget::default();
        let first = scene.frame(bundles.iter().find(is_waiting)?)?;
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
                Some(bundle) => (Allotment::Asked, graph.awaits_of(bundle)?.registers?),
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
