//! Snapshots that resemble a hang of another kind, and builds that resemble the one that ran.

use pcmap_testkit::Toolkit;
use pcmap_testkit::dump::{Device, Dump, cuda_gdb};
use pcmap_testkit::hang::stage::{LIBRARY, LOOKALIKES, Stage};

use crate::{analyse, digest, findings, list, sandbox, snapshot_of};
use pcmap_testkit::hang::idioms::thread_at_each_instruction;

fn stage() -> Stage {
    Stage::build(&Toolkit::newest(), LOOKALIKES, "sm_90", "-lineinfo")
}

#[test]
#[ignore = "needs a CUDA toolkit"]
fn warps_that_may_have_passed_a_barrier_are_no_likely_cause() {
    let stage = stage();
    let k = stage.kernel("halves").unwrap();
    let [lower, upper, whole] =
        ["lower_half", "upper_half", "whole_block"].map(|it| k.find(it, "BAR"));
    for (quarters, expected) in [
        ([lower + 16, whole, whole, whole], "no_hang_evident likely"),
        ([upper + 16, lower, whole, whole], "no_hang_evident likely"),
        ([lower + 16, whole + 16, whole + 16, whole + 16], "divergent_barrier possible"),
    ] {
        let grid =
            k.grid(1, 256).resident(1, |_, thread| Some(k.at(quarters[thread as usize / 64])));
        let snapshot = analyse(&Dump::of(stage.module.clone(), grid));
        assert_eq!(findings(&snapshot), [expected], "{}", digest(&snapshot));
    }
}

#[test]
#[ignore = "needs a CUDA toolkit"]
fn a_ticket_lock_is_not_taken_for_a_grid_barrier() {
    let stage = stage();
    let k = stage.kernel("ticket").unwrap();
    let spin = k.spin("ticket", "BRA");
    let grid = k.grid(1000, 64).resident(4, |block, thread| {
        Some(if block + thread == 0 { k.syncing(*spin.end()) } else { k.spinning(&spin, 1) })
    });
    let snapshot = analyse(&Dump::of(stage.module.clone(), grid));
    assert_eq!(findings(&snapshot), ["wait_cycle possible"], "{}", digest(&snapshot));
    assert!(snapshot["findings"][0]["evidence"].to_string().contains("wait to reconverge"));
}

#[test]
#[ignore = "needs a CUDA toolkit"]
fn no_line_that_cuda_gdb_prints_refuses_the_build_that_ran() {
    let toolkit = Toolkit::newest();
    let stage = Stage::build(&toolkit, LIBRARY, "sm_90a", "-lineinfo");
    let kernels = Vec::from_iter(stage.functions.iter().map(|it| stage.kernel(&it.name).unwrap()));
    let grids = kernels.iter().map(|&k| thread_at_each_instruction(k)).collect();
    let mut device = Device::new(vec![stage.module.clone()], grids);
    device.sms = device.grids.iter().map(|grid| grid.blocks.len() as u32).sum();
    let sandbox = sandbox();
    Dump::of_devices(vec![device]).write(&sandbox.path("core"));

    let entries =
        Vec::from_iter(kernels.iter().map(|k| format!("p (void (*)()) {:#x}", k.entry())));
    let mut commands = vec!["info cuda kernels", "info cuda threads kernel any"];
    commands.extend(entries.iter().map(String::as_str));
    let transcript = cuda_gdb(&toolkit, &sandbox.path("core"), &commands);
    assert!(transcript.matches("library.cu").count() > 100, "{transcript}");
    sandbox.write("gdb.txt", &transcript);
    let cubin = stage.cubin.to_str().unwrap();
    let snapshot =
        snapshot_of(&sandbox.run(&["hang", "gdb.txt", "--json", "--no-tools", "--with", cubin]));
    let notes = &snapshot["notes"];
    assert!(list(&snapshot, "notes").iter().all(|note| note["kind"] != "other_build"), "{notes}");
    assert!(list(&snapshot, "sites").iter().any(|site| site["location"].is_object()), "{notes}");
}
