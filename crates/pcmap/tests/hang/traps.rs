//! `__trap()`, which leaves a flag on its warp and no exception.

use pcmap_testkit::Toolkit;
use pcmap_testkit::dump::{Dump, cuda_gdb};
use pcmap_testkit::hang::stage::{Kernel, Stage};

use crate::{analyse, digest, findings, list, sandbox, snapshot_of};

/// Thread 37 is stopped at `offset`, and all the others wait for it.
fn stopped_at(kernel: Kernel<'_>, offset: u64) -> Dump {
    let barrier = kernel.at(kernel.next(0, "BAR"));
    let grid = kernel.grid(1, 64).resident(1, |_, thread| {
        Some(if thread == 37 { kernel.at(offset).stopped() } else { barrier.clone() })
    });
    Dump::of(kernel.stage.module.clone(), grid)
}

fn stage() -> Stage {
    Stage::build(&Toolkit::newest(), "tests/gpu/scenarios.cu", "sm_90", "-lineinfo")
}

fn timed_out(stage: &Stage) -> String {
    format!("timed out, and stopped the kernel at scenarios.cu:{}.", stage.line("timed_out"))
}

#[test]
#[ignore = "needs a CUDA toolkit"]
fn a_trap_is_a_fault_of_the_active_lanes_in_the_wait_that_they_gave_up() {
    let stage = stage();
    let kernel = stage.kernel("fault_trap").unwrap();
    let trap = kernel.next(0, "BPT");
    for reported in [trap, trap + 16] {
        let snapshot = analyse(&stopped_at(kernel, reported));
        assert_eq!(findings(&snapshot)[0], "fault proved", "{}", digest(&snapshot));
        let site = &list(&snapshot, "sites")[0];
        assert_eq!((&site["wait"], &site["threads"]), (&"poll".into(), &1.into()));
        assert_eq!(site["awaits"]["exception"], "trap");
        assert!(digest(&snapshot).contains(&timed_out(&stage)), "{}", digest(&snapshot));
    }
    // A breakpoint sets the same flag.
    let snapshot = analyse(&stopped_at(kernel, 0));
    assert_eq!(findings(&snapshot)[0], "fault possible", "{}", digest(&snapshot));
    assert!(snapshot["findings"][0]["text"].as_str().unwrap().contains("breakpoint"));
}

#[test]
#[ignore = "needs several CUDA toolkits"]
fn cuda_gdb_sees_the_same_trap_and_its_transcript_gives_the_same_site() {
    let (stage, sandbox) = (stage(), sandbox());
    let kernel = stage.kernel("fault_trap").unwrap();
    let trap = kernel.next(0, "BPT");
    stopped_at(kernel, trap + 16).write(&sandbox.path("core"));
    let commands = ["info cuda kernels", "info cuda threads kernel any", "x/i $pc"];
    let transcript = cuda_gdb(&Toolkit::newest(), &sandbox.path("core"), &commands);
    assert!(transcript.contains("SIGTRAP"), "{transcript}");
    sandbox.write("gdb.txt", &transcript);
    let with = stage.cubin.to_str().unwrap();
    let snapshot =
        snapshot_of(&sandbox.run(&["hang", "gdb.txt", "--with", with, "--json"]).exits(0));
    assert_eq!(findings(&snapshot)[0], "fault proved", "{transcript}");
    assert_eq!(list(&snapshot, "sites")[0]["wait"], "poll");
    assert!(digest(&snapshot).contains(&timed_out(&stage)), "{}", digest(&snapshot));
}
