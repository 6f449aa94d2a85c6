//! `tests/gpu/record` must be ready when a GPU is at hand, and safe to run on a shared one.

use std::process::Command;

use pcmap_testkit::dump::{Device, Dump};
use pcmap_testkit::hang::idioms::thread_at_each_instruction;
use pcmap_testkit::hang::stage::{Stage, branch_target};
use pcmap_testkit::{Toolkit, oracle, repo, stdout_of};

use crate::idioms::spins;
use crate::{analyse, sandbox};

#[test]
#[ignore = "needs a CUDA toolkit"]
fn the_gpu_scenarios_compile_and_each_of_their_loops_watches_the_clock() {
    let (toolkit, sandbox) = (Toolkit::newest(), sandbox());
    let mut record = Command::new(repo("tests/gpu/record"));
    stdout_of(
        record.arg(sandbox.path("out")).args(["--build", "sm_90"]).env("CUDA_HOME", &toolkit.root),
    );
    let mut loops = 0;
    for function in oracle::sass(&toolkit, &sandbox.path("out/plain")) {
        // A branch to itself is the padding after the function.
        let backward =
            function.instructions.iter().filter_map(|last| Some(branch_target(last)?..last.offset));
        for body in backward.filter(|body| !body.is_empty()) {
            let mut body =
                function.instructions.iter().filter(|found| body.contains(&found.offset));
            assert!(body.any(|found| found.text.contains("SR_GLOBALTIMER")), "{}", function.name);
            loops += 1;
        }
    }
    assert!(loops >= 7);
}

#[test]
#[ignore = "needs a CUDA toolkit"]
fn the_gpu_scenarios_have_the_waits_that_the_script_expects() {
    let script = std::fs::read_to_string(repo("tests/gpu/record")).unwrap();
    let hangs = script.lines().find_map(|line| line.strip_prefix("readonly HANGS=(")).unwrap();
    let hangs = Vec::from_iter(
        hangs.trim_end_matches(')').split(' ').map(|hang| hang.split_once(':').unwrap()),
    );
    let stage = Stage::build(&Toolkit::newest(), "tests/gpu/scenarios.cu", "sm_90", "-lineinfo");
    let grids =
        hangs.iter().map(|(name, _)| thread_at_each_instruction(stage.kernel(name).unwrap()));
    let snapshot =
        analyse(&Dump::of_devices(vec![Device::new(vec![stage.module.clone()], grids.collect())]));
    for (grid, (name, wait)) in hangs.into_iter().enumerate() {
        let spins = spins(&snapshot, grid);
        assert!(!spins.is_empty() && spins.iter().all(|site| site["wait"] == wait), "{name}");
    }
}
