//! Third set: fused kernels in Triton and Gluon.

use super::scene::{await_copies, stall, take_turns};
use super::triton::launch;
use super::{Build, Trial, Truth};
use crate::machine::{Gpu, Machine};

const FUSIONS: &str = "tests/kernels/hang/trials/triton_fusions.py";

pub const TRIALS: &[Trial] = &[
    Trial {
        name: "two_layers",
        build: Build::triton_in(FUSIONS, "two_layers", "sm_90a").with_versions(),
        has_global_memory: true,
        truth: Truth {
            bug: "The readers count the writers with their own tile size, and so wait for \
                  twice as many.",
            first: &["unanswered_wait", "exited_without_arriving"],
            overlap: Some("Every writer has arrived, and all of them are gone."),
            later: &[],
            marks: &["layer_finished"],
        },
        moment: "Every writer has arrived and exited, and the readers have not looked \
                 since.",
        launch: |scene| {
            let mut machine = Machine::new(Gpu::with_sms(132));
            let [x, hidden, out] = [(); 3].map(|()| machine.zeros(768 * 4));
            let arguments = [x, hidden, out, machine.zeros(4), 768];
            machine.launch(launch(scene, "two_layers", 9, 4, &arguments));
            machine
        },
        stop: |_, machine| take_turns(machine, 2, |block, _| block.number >= 3),
        resume: |_| {},
    },
    Trial {
        name: "split_keys",
        build: Build::triton_in(FUSIONS, "split_keys", "sm_80").with_versions(),
        has_global_memory: false,
        truth: Truth {
            bug: "A sequence is shorter than the number of splits, so its loop's step is 0.",
            first: &["self_loop", "stuck_lanes"],
            overlap: Some(
                "The exit test never changes, and the loop's threads are all that is left \
                  of the grid.",
            ),
            later: &[],
            marks: &["more_keys", "read_split", "keep_best", "next_split"],
        },
        moment: "One block is left, in its loop.",
        launch: |scene| {
            let mut machine = Machine::new(Gpu::with_sms(108));
            let lengths = machine.words(&[256, 128, 5, 64]);
            let [keys, out] = [(); 2].map(|()| machine.zeros(512 * 4));
            machine.launch(launch(scene, "split_keys", 4, 2, &[keys, lengths, out, 8]));
            machine
        },
        stop: |scene, machine| {
            let offsets = scene.kernel("split_keys").all("read_split", "LDG");
            stall(machine, &offsets, |block, _| block.number == 2);
        },
        resume: |_| {},
    },
    Trial {
        name: "scatter_rows",
        build: Build::triton_in(FUSIONS, "scatter_rows", "sm_100a").with_versions(),
        has_global_memory: true,
        truth: Truth {
            bug: "Each block unlocks the first row, whichever it has locked.",
            first: &["exited_without_arriving", "unanswered_wait"],
            overlap: Some("The lock's holder is gone, and nobody else would release it."),
            later: &[],
            marks: &["row_lock"],
        },
        moment: "The blocks that spin have not looked since their rows' holders unlocked \
                 and exited.",
        launch: |scene| {
            let mut machine = Machine::new(Gpu::with_sms(148));
            let targets = machine.words(&[0, 1, 2, 3, 2, 2, 3]);
            let [rows, out] = [(); 2].map(|()| machine.zeros(7 * 128 * 4));
            let arguments = [rows, targets, out, machine.zeros(4 * 4)];
            machine.launch(launch(scene, "scatter_rows", 7, 4, &arguments));
            machine
        },
        stop: |scene, machine| {
            stall(machine, &scene.offsets_of("scatter_rows", "STG"), |_, _| true);
            machine.settle_only(|block, _| block.number < 4);
        },
        resume: |_| {},
    },
    Trial {
        name: "gated_tile",
        build: Build::triton_in(FUSIONS, "gated_tile", "sm_120").with_versions(),
        has_global_memory: false,
        truth: Truth {
            bug: "The mbarrier's count is the number of loads, and one arrival announces \
                  both.",
            first: &["mbarrier_wait"],
            overlap: None,
            later: &[],
            marks: &["both_loaded"],
        },
        moment: "Every warp waits, with both loads in flight.",
        launch: |scene| {
            let mut machine = Machine::new(Gpu::with_sms(84));
            // A descriptor is followed by its shape and strides.
            let arguments = [0, 32, 64, 64, 1, machine.zeros(32 * 4)];
            let launch = launch(scene, "gated_tile", 4, 4, &arguments);
            machine.launch(launch.with_tensor_bytes(|_| 8 * 32 * 4));
            machine
        },
        stop: |_, machine| await_copies(machine, 0),
        resume: |_| {},
    },
    Trial {
        name: "late_epilogue",
        build: Build::triton_in(FUSIONS, "late_epilogue", "sm_100a").with_versions(),
        has_global_memory: false,
        truth: Truth {
            bug: "A partition waits for an arrival that comes only after the partitions have \
                  joined.",
            first: &["wait_cycle"],
            overlap: None,
            later: &[],
            marks: &["result_ready"],
        },
        moment: "The first partition has arrived and waits at the join, and the other has \
                 not looked since.",
        launch: |scene| {
            let mut machine = Machine::new(Gpu::with_sms(148));
            let [x, out] = [(); 2].map(|()| machine.zeros(4 * 128 * 4));
            machine.launch(launch(scene, "late_epilogue", 3, 8, &[x, out, 4]));
            machine
        },
        stop: |scene, machine| {
            stall(machine, &scene.offsets_of("late_epilogue", "LDG"), |_, _| true);
            machine.settle_only(|_, warp| warp.number < 4);
        },
        resume: |_| {},
    },
];
