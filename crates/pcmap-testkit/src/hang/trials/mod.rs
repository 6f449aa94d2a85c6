//! Blind trials of `pcmap hang`: three sets of 20 hangs, and a healthy look-alike of each hang.
//!
//! The truth is model-labelled from the kernels' source, before pcmap saw any of them. Don't change
//! it to fit a result. Every state is simulated from its launch, and none is edited.

mod build;
mod collectives;
mod cutlass;
mod cutlass_roles;
mod cutlass_schedules;
mod handwritten;
mod libraries;
mod primitives;
mod scene;
pub mod score;
mod solvers;
mod triton;
mod triton_fusions;
mod triton_signals;
mod warps;

use std::collections::BTreeSet;

pub use build::Build;
use scene::Scene;

use crate::dump::Dump;
use crate::machine::Machine;

/// The rounds that a hang gets to set in.
const ROUNDS: u64 = 3000;

#[derive(Debug)]
pub struct Trial {
    pub name: &'static str,
    pub build: Build,
    pub has_global_memory: bool,
    pub truth: Truth,
    /// When the corrected run is stopped.
    pub moment: &'static str,
    /// Launches the faulty version or the corrected one, as the scene says.
    launch: fn(&Scene) -> Machine,
    /// Takes the corrected run to its moment.
    stop: fn(&Scene, &mut Machine),
    /// What the world outside the GPU does after that.
    resume: fn(&mut Machine),
}

#[derive(Debug)]
pub struct Truth {
    pub bug: &'static str,
    /// The kinds that are right as the first finding.
    pub first: &'static [&'static str],
    /// Why there are two of those.
    pub overlap: Option<&'static str>,
    /// Further kinds that are true as later findings.
    pub later: &'static [&'static str],
    /// The first finding must blame the wait on one of these marked lines.
    pub marks: &'static [&'static str],
}

/// The waits on a truth's marked lines.
#[derive(Debug, Default)]
pub struct Culprits {
    /// The source's file name.
    pub file: String,
    pub lines: BTreeSet<u64>,
    /// Mangled kernels, and offsets in them.
    pub instructions: BTreeSet<(String, u64)>,
}

/// Each is scored by itself. They are numbered from 1.
const SETS: [&[&[Trial]]; 3] = [
    &[cutlass::TRIALS, triton::TRIALS, libraries::TRIALS, handwritten::TRIALS],
    &[cutlass_roles::TRIALS, triton_signals::TRIALS, primitives::TRIALS, warps::TRIALS],
    &[cutlass_schedules::TRIALS, triton_fusions::TRIALS, collectives::TRIALS, solvers::TRIALS],
];

/// Each set's number and trials.
pub fn sets() -> impl Iterator<Item = (u32, Vec<&'static Trial>)> {
    (1..).zip(SETS.map(|groups| groups.iter().copied().flatten().collect()))
}

/// The set in `PCMAP_TEST_SET` and the trials whose name holds `PCMAP_TEST_TRIAL`, where those are
/// given. Never empty, and neither is any of its sets.
pub fn chosen() -> Vec<(u32, Vec<&'static Trial>)> {
    let part = std::env::var("PCMAP_TEST_TRIAL").unwrap_or_default();
    let only = std::env::var("PCMAP_TEST_SET").ok();
    let mut chosen = Vec::from_iter(sets());
    chosen.retain_mut(|(number, trials)| {
        trials.retain(|trial| trial.name.contains(&part));
        !trials.is_empty() && only.as_ref().is_none_or(|only| *only == number.to_string())
    });
    assert!(!chosen.is_empty(), "no trial of the chosen sets is named like {part}");
    chosen
}

fn live_threads(machine: &Machine) -> u32 {
    machine.blocks.iter().flat_map(|block| &block.warps).map(|warp| warp.live.count_ones()).sum()
}

impl Trial {
    /// Panics unless the kernel stays hung, with a thread on each marked line.
    pub fn hang(&self) -> (Dump, Culprits) {
        let scene = Scene { stage: self.build.stage(false), is_fixed: false };
        let mut machine = (self.launch)(&scene);
        machine.run(ROUNDS);
        machine.stagger();
        assert!(!machine.has_finished(), "{} ended", self.name);
        let (dump, threads) = (machine.dump(), live_threads(&machine));

        let mut visited = BTreeSet::new();
        for _ in 0..ROUNDS / 10 {
            machine.run(1);
            for warp in machine.blocks.iter().flat_map(|block| &block.warps) {
                let lanes = warp.lanes.iter().enumerate().filter(|it| warp.live >> it.0 & 1 == 1);
                visited.extend(lanes.map(|(_, lane)| lane.offset));
            }
        }
        machine.run(ROUNDS / 2);
        let is_still = live_threads(&machine) == threads && machine.dump().memory == dump.memory;
        assert!(is_still && machine.in_flight.is_empty(), "{} still moves", self.name);

        let file = self.build.source.rsplit('/').next().expect("a file name").to_owned();
        let mut culprits = Culprits { file, ..Culprits::default() };
        let entries: Vec<u64> = dump.devices[0].grids.iter().map(|grid| grid.entry).collect();
        for mark in self.truth.marks {
            let marked = scene.instructions(mark, &entries);
            let is_visited = marked.iter().any(|(_, offset)| visited.contains(offset));
            assert!(is_visited, "{}: no thread is at {mark}", self.name);
            culprits.lines.insert(scene.stage.line(mark));
            culprits.instructions.extend(marked);
        }
        (self.trimmed(dump), culprits)
    }

    /// Panics unless the run is unfinished at its moment, and finishes from there.
    pub fn look_alike(&self) -> Dump {
        let scene = Scene { stage: self.build.stage(true), is_fixed: true };
        let mut machine = (self.launch)(&scene);
        machine.patience = 300;
        (self.stop)(&scene, &mut machine);
        assert!(!machine.has_finished(), "{} ended before its moment", self.name);
        let dump = machine.dump();
        (machine.holds_copies, machine.patience) = (false, ROUNDS);
        (self.resume)(&mut machine);
        machine.run_until(Machine::has_finished);
        self.trimmed(dump)
    }

    fn trimmed(&self, dump: Dump) -> Dump {
        if self.has_global_memory { dump } else { dump.without_global_memory() }
    }
}
