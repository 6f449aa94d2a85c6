//! Second set: CUB's look-back, libcu++'s semaphores, pipeline and atomics, and a grid's barrier.

use super::scene::{await_copies, stall, take_turns};
use super::{Build, Trial, Truth};
use crate::machine::{Gpu, Machine};

const GRIDS: &str = "tests/kernels/hang/trials/grids.cu";

pub const TRIALS: &[Trial] = &[
    Trial {
        name: "strided_scan",
        build: Build::nvcc("tests/kernels/hang/trials/look_back.cu", "sm_80", "12.9"),
        has_global_memory: false,
        truth: Truth {
            bug: "The grid is sized without its dynamic shared memory, so second tiles look back \
                  at the first tiles of blocks that have no room.",
            first: &["grid_not_resident"],
            overlap: None,
            later: &[],
            marks: &["look_back"],
        },
        moment: "The GPU is full, and all blocks look back but the first, which is about to \
                 publish.",
        launch: |scene| {
            let mut machine = Machine::new(Gpu::with_sms(3));
            let state = machine.zeros((32 + 24) * 8);
            let [input, out] = [(); 2].map(|()| machine.words(&[1; 24 * 128]));
            machine.launch(scene.launch("clear_tiles", 1, 32).with_arguments(&[state, 24]));
            machine.run_until(Machine::has_finished);
            let launch = scene.launch("strided_scan", if scene.is_fixed { 6 } else { 9 }, 128);
            let launch = launch.with_arguments(&[state, input, out, 24]);
            machine.launch(launch.with_dynamic_shared(64 << 10));
            machine
        },
        stop: |scene, machine| {
            let stores = scene.kernel("strided_scan").all("first_tile_done", "STG|ST");
            stall(machine, &stores, |block, warp| block.number == 0 && warp.number == 0);
        },
        resume: |_| {},
    },
    Trial {
        name: "merge_runs",
        build: Build::nvcc("tests/kernels/hang/trials/semaphores.cu", "sm_80", "12.4"),
        has_global_memory: true,
        truth: Truth {
            bug: "Each of four warps holds one of four permits, and waits for a second.",
            first: &["wait_cycle"],
            overlap: None,
            later: &[],
            marks: &["second_buffer"],
        },
        moment: "Two warps hold all permits and are about to store, and the others wait.",
        launch: |scene| {
            let mut machine = Machine::new(Gpu::with_sms(108));
            let (runs, out) = (machine.words(&[1; 2 * 256]), machine.zeros(256 * 4));
            machine.launch(scene.launch("merge_runs", 2, 128).with_arguments(&[runs, out]));
            if !scene.is_fixed {
                // The load between the two permits is slow.
                stall(&mut machine, &scene.offsets_of("merge_runs", "LDG"), |_, _| true);
            }
            machine
        },
        stop: |scene, machine| {
            stall(machine, &scene.kernel("merge_runs").all("merged", "STG"), |_, _| true);
        },
        resume: |_| {},
    },
    Trial {
        name: "prefetch_ring",
        build: Build::nvcc("tests/kernels/hang/trials/prefetch.cu", "sm_120", "12.9"),
        has_global_memory: false,
        truth: Truth {
            bug: "Three batches are fetched ahead into two stages, by the threads that would \
                  release them.",
            first: &["wait_cycle", "mbarrier_wait"],
            overlap: Some("There is one wait, which only its own threads could end."),
            later: &[],
            marks: &["stage_free"],
        },
        moment: "Every thread waits for the first stage, with both stages' copies in flight.",
        launch: |scene| {
            let mut machine = Machine::new(Gpu::with_sms(84));
            let (input, out) = (machine.zeros(6 * 64 * 4), machine.zeros(3 * 64 * 4));
            machine.launch(scene.launch("prefetch_ring", 3, 64).with_arguments(&[input, out, 6]));
            machine
        },
        stop: |_, machine| await_copies(machine, 0),
        resume: |_| {},
    },
    Trial {
        name: "shift_cells",
        build: Build::nvcc(GRIDS, "sm_100a", "12.9").without_lines(),
        has_global_memory: true,
        truth: Truth {
            bug: "A function that is not inlined syncs the grid from a grid-stride loop, and four \
                  of six blocks make one trip fewer.",
            first: &["exited_without_arriving"],
            overlap: None,
            later: &[],
            marks: &["all_read"],
        },
        moment: "Four blocks have passed the last barrier and exited, and two have not noticed \
                 that it is open.",
        launch: |scene| {
            let mut machine = Machine::new(Gpu::with_sms(148));
            let cells = machine.words(&Vec::from_iter(0..8 * 64));
            let launch = scene.launch("shift_cells", 6, 64).with_arguments(&[cells, 8 * 64]);
            machine.launch(launch.cooperative());
            machine
        },
        stop: |_, machine| take_turns(machine, 3, |block, _| block.number >= 2),
        resume: |_| {},
    },
    Trial {
        name: "dependent_launch",
        build: Build::nvcc(GRIDS, "sm_90a", "13.2"),
        has_global_memory: false,
        truth: Truth {
            bug: "A kernel polls a flag that its dependent sets only after griddepcontrol.wait.",
            first: &["wait_cycle"],
            overlap: None,
            later: &[],
            marks: &["bins_cleared", "routed"],
        },
        moment: "The dependent has set the flag and waits for the first kernel, which has not \
                 looked since.",
        launch: |scene| {
            let mut machine = Machine::new(Gpu::with_sms(132));
            let experts = machine.words(&Vec::from_iter((0..3 * 64).map(|token| token % 64)));
            let [bins, is_cleared, out] = [64 * 4, 4, 64 * 4].map(|size| machine.zeros(size));
            machine
                .launch(scene.launch("route", 3, 64).with_arguments(&[experts, bins, is_cleared]));
            machine.launch(scene.launch("expand", 1, 64).with_arguments(&[bins, is_cleared, out]));
            machine
        },
        stop: |_, machine| take_turns(machine, 2, |block, _| block.grid == 0),
        resume: |_| {},
    },
];
