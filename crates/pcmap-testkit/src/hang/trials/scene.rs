//! One version of a trial's kernels, and ways to stop it where it looks hung.

use std::collections::BTreeSet;
use std::sync::Arc;

use crate::hang::stage::{Kernel, Stage, branch_target};
use crate::machine::{Block, Launch, Machine, Warp};
use crate::oracle::SassInstruction;

#[derive(Debug)]
pub struct Scene {
    pub stage: Arc<Stage>,
    pub is_fixed: bool,
}

impl Scene {
    /// A Triton kernel, or this version of a CUDA one.
    pub fn kernel(&self, name: &str) -> Kernel<'_> {
        let instance = format!("{name}ILb{}E", u8::from(self.is_fixed));
        self.stage.kernel(name).unwrap_or_else(|| self.stage.kernel_like(&instance))
    }

    pub fn launch(&self, name: &str, blocks: u32, threads: u32) -> Launch {
        self.stage.launch(&self.kernel(name).function.name, blocks, threads)
    }

    /// Of the kernel's instructions whose text holds `part`.
    pub fn offsets_of(&self, name: &str, part: &str) -> Vec<u64> {
        let code = self.kernel(name).function.instructions.iter();
        code.filter(|it| it.text.contains(part)).map(|it| it.offset).collect()
    }

    /// Those of a marked line, in the kernels with these entries.
    pub fn instructions(&self, mark: &str, entries: &[u64]) -> Vec<(String, u64)> {
        let kernels = self.stage.functions.iter().filter_map(|it| self.stage.kernel(&it.name));
        let named = |kernel: Kernel| {
            let name = kernel.function.name.clone();
            marked(kernel, mark).into_iter().map(move |offset| (name.clone(), offset))
        };
        kernels.filter(|kernel| entries.contains(&kernel.entry())).flat_map(named).collect()
    }
}

/// ptxas moves an mbarrier's retry loop to the end of the function, and may give it another wait's
/// line. So where there are several, each belongs to the branch that enters it.
fn marked(kernel: Kernel, mark: &str) -> BTreeSet<u64> {
    let function = kernel.function;
    let retry_loop = |branch: &SassInstruction| {
        let start = branch_target(branch).filter(|it| *it > branch.offset)?;
        let mut rest = function.instructions.iter().filter(|it| it.offset >= start);
        let last = rest.find(|it| it.text.starts_with("BRA 0x"))?;
        let (back, body) = (branch_target(last)?, Vec::from_iter((start..last.offset).step_by(16)));
        let waits = body.iter().any(|at| function.at(*at).unwrap().text.contains("TRYWAIT"));
        (waits && back == branch.offset + 16).then_some((branch.offset, body))
    };
    let retries = Vec::from_iter(function.instructions.iter().filter_map(retry_loop));
    let mut offsets = BTreeSet::from_iter(kernel.all(mark, "*"));
    for (branch, body) in &retries {
        if offsets.contains(branch) {
            offsets.extend(body);
        } else if retries.len() > 1 {
            offsets.retain(|offset| !body.contains(offset));
        }
    }
    offsets
}

/// Every warp waits for copies that were started after `rounds`.
pub fn await_copies(machine: &mut Machine, rounds: u64) {
    machine.run(rounds);
    machine.holds_copies = true;
    machine.hang();
    assert!(!machine.in_flight.is_empty(), "no copy is in flight");
}

/// The chosen warps and the others run in turns, each side until it has to wait. What the last side
/// did has not been seen by the other.
pub fn take_turns(machine: &mut Machine, turns: u32, is_first: impl Fn(&Block, &Warp) -> bool) {
    for turn in 0..turns {
        machine.run_only(600, |block, warp| is_first(block, warp) == (turn % 2 == 0));
    }
}

/// The chosen warps stop before these instructions, and all others go as far as they can.
pub fn stall(machine: &mut Machine, offsets: &[u64], is_slow: impl Fn(&Block, &Warp) -> bool) {
    let is_stalled = |block: &Block, warp: &Warp| {
        is_slow(block, warp) && warp.next_offset().is_some_and(|next| offsets.contains(&next))
    };
    machine.run_only(1500, |block, warp| !is_stalled(block, warp));
    let has_stalled = |block: &Block| block.warps.iter().any(|warp| is_stalled(block, warp));
    assert!(machine.blocks.iter().any(has_stalled), "no warp came to {offsets:x?}");
}
