//! A healthy kernel must never be given a cause.

use pcmap_testkit::Toolkit;
use pcmap_testkit::dump::{Device, Dump, Grid};
use pcmap_testkit::hang::idioms::thread_at_each_instruction;
use pcmap_testkit::hang::moments::MOMENTS;
use pcmap_testkit::hang::stage::{Kernel, LIBRARY, Stage, WAITS, branch_target};
use pcmap_testkit::oracle::SassInstruction;
use serde_json::Value;

use crate::idioms::spins;
use crate::{analyse, digest, findings, list};

const CORPUS: &str = "tests/kernels/corpus/tune/kernels.cu";
/// The corpus's kernels whose source has a lock, a flag, a pipeline or a grid-wide barrier.
const THAT_WAIT: [&str; 10] = [
    "bulk_pipeline",
    "chained_scan",
    "flagged_all_reduce",
    "power_iteration",
    "relax_persistent",
    "ring_reduce",
    "run_task_graph",
    "staged_smooth",
    "transfer_funds",
    "update_records",
];

fn analyse_all(stage: &Stage, grids: Vec<Grid>) -> Value {
    let mut device = Device::new(vec![stage.module.clone()], grids);
    device.sms = device.grids.iter().map(|grid| grid.blocks.len() as u32).sum();
    analyse(&Dump::of_devices(vec![device]))
}

#[track_caller]
fn assert_no_cause(stage: &Stage, snapshot: &Value) {
    let (found, about) = (findings(snapshot), format!("{}\n{}", stage.name, digest(snapshot)));
    assert!(found.len() == 1 && found[0].starts_with("no_hang_evident"), "{about}");
    assert!(list(snapshot, "sites").iter().all(|site| site["role"] == "running"), "{about}");
}

fn corpus() -> impl Iterator<Item = Stage> {
    let builds = Toolkit::all().into_iter().rev().zip(["sm_90a", "sm_120"]);
    builds.map(|(toolkit, arch)| Stage::build(&toolkit, CORPUS, arch, "-lineinfo"))
}

fn kernels(stage: &Stage) -> Vec<Kernel<'_>> {
    stage.functions.iter().map(|function| stage.kernel(&function.name).unwrap()).collect()
}

/// Each warp is at an instruction of its own, picked by a hash. No thread reaches the padding.
fn scattered(k: Kernel<'_>, seed: u32) -> Grid {
    let code = k
        .function
        .instructions
        .iter()
        .take_while(|found| branch_target(found) != Some(found.offset));
    let length = code.count() as u32;
    let grid = k.grid(100, 128).resident(3, |block, thread| {
        let hash = (seed * 64 + block * 4 + thread / 32 + 1).wrapping_mul(0x9e37_79b9);
        Some(k.at(u64::from((hash >> 8) % length) * 16))
    });
    Grid { registers: 8, ..grid }
}

#[test]
#[ignore = "needs a CUDA toolkit"]
fn the_corpus_has_waits_only_where_its_source_does_and_never_a_cause() {
    for stage in corpus() {
        let kernels = kernels(&stage);
        assert!(kernels.len() > 40);
        let snapshot =
            analyse_all(&stage, kernels.iter().map(|&k| thread_at_each_instruction(k)).collect());
        for (grid, k) in kernels.iter().enumerate() {
            let waits = THAT_WAIT.iter().any(|name| k.function.name.contains(name));
            assert_eq!(
                !spins(&snapshot, grid).is_empty(),
                waits,
                "{} {}",
                stage.name,
                k.function.name
            );
        }

        let scattered = (0..8).flat_map(|seed| kernels.iter().map(move |&k| scattered(k, seed)));
        assert_no_cause(&stage, &analyse_all(&stage, scattered.collect()));

        // The hardest state: every thread is at one barrier, just past it, or in one loop.
        let mut together = Vec::new();
        for k in
            kernels.iter().filter(|k| !THAT_WAIT.iter().any(|name| k.function.name.contains(name)))
        {
            let syncs = k
                .function
                .instructions
                .iter()
                .filter(|found| ["BAR", "WARPSYNC"].contains(&found.opcode()));
            let goes_back = |last: &&SassInstruction| {
                branch_target(last).is_some_and(|target| target < last.offset)
            };
            let loops = k.function.instructions.iter().filter(goes_back).map(|last| last.offset);
            for offset in syncs.flat_map(|sync| [sync.offset, sync.offset + 16]).chain(loops) {
                together.push(Grid {
                    registers: 8,
                    ..k.grid(100, 64).resident(1, |_, _| Some(k.at(offset)))
                });
            }
        }
        assert_no_cause(&stage, &analyse_all(&stage, together));
    }
}

#[test]
#[ignore = "needs a CUDA toolkit"]
fn a_passing_wait_is_no_cause() {
    let toolkit = Toolkit::newest();
    for arch in
        ["sm_80", "sm_90a", "sm_100a", "sm_120"].into_iter().filter(|arch| toolkit.supports(arch))
    {
        let stage = Stage::build(&toolkit, WAITS, arch, "-lineinfo");
        for reports_next in [false, true] {
            let grids = MOMENTS.iter().filter_map(|(name, grid)| {
                Some(grid(Kernel { reports_next, ..stage.kernel(name)? }))
            });
            assert_no_cause(&stage, &analyse_all(&stage, grids.collect()));
        }
    }
}

#[test]
#[ignore = "needs a CUDA toolkit"]
fn a_dependent_grid_is_never_blamed_for_the_one_before() {
    let stage = Stage::build(&Toolkit::newest(), WAITS, "sm_90a", "-lineinfo");
    let [earlier, later] = ["acquire_poll", "dependent"].map(|name| stage.kernel(name).unwrap());
    let waiting = later.grid(1, 32).resident(1, |_, _| Some(later.held("dependent", "ACQBULK")));
    let at = |offset| {
        vec![earlier.grid(1, 32).resident(1, |_, _| Some(earlier.at(offset))), waiting.clone()]
    };
    assert_no_cause(&stage, &analyse_all(&stage, at(0)));
    let stuck = analyse_all(&stage, at(*earlier.spin("acquire_poll", "LDG").start()));
    assert_eq!(findings(&stuck), ["waiting_on_peer possible"]);
    assert_eq!(
        (&stuck["sites"][1]["wait"], &stuck["sites"][1]["role"]),
        (&"dependent_launch".into(), &"victim".into())
    );
}

#[test]
#[ignore = "needs a CUDA toolkit"]
fn a_lock_whose_work_is_inside_its_loop_is_no_cause() {
    let stage = Stage::build(&Toolkit::newest(), LIBRARY, "sm_90a", "-lineinfo");
    let k = stage.kernel("lock_inside").unwrap();
    let attempt = k.find("lock_inside", "ATOMG");
    let work = k.next(attempt, "STG");
    assert!(k.spin("lock_inside", "ATOMG").contains(&work));
    let grid =
        k.grid(1, 32).resident(1, |_, thread| Some(k.at(if thread == 0 { work } else { attempt })));
    assert_no_cause(&stage, &analyse_all(&stage, vec![grid]));
}
