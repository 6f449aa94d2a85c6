//! Third set: numerical and communication kernels with no library.

use super::scene::{await_copies, stall};
use super::{Build, Trial, Truth};
use crate::machine::{Gpu, Machine};

const SOLVERS: &str = "tests/kernels/hang/trials/solvers.cu";
const GATHER: &str = "tests/kernels/hang/trials/gather.cu";

pub const TRIALS: &[Trial] = &[
    Trial {
        name: "receive_lines",
        build: Build::nvcc(SOLVERS, "sm_90a", "12.4"),
        has_global_memory: false,
        truth: Truth {
            bug: "The other GPU was given a shorter message, and never writes the last \
                  lines.",
            first: &["waiting_on_peer"],
            overlap: None,
            later: &[],
            marks: &["line_landed"],
        },
        moment: "The same lines are on their way.",
        launch: |scene| {
            let mut machine = Machine::new(Gpu::with_sms(132));
            let line = |i| [i, if i < 160 { 9 } else { 8 }];
            let lines = machine.words(&Vec::from_iter((0..384).flat_map(line)));
            let arguments = [lines, machine.zeros(387 * 4), 9];
            machine.launch(scene.launch("receive_lines", 3, 128).with_arguments(&arguments));
            machine
        },
        stop: |_, machine| machine.hang(),
        resume: |machine| {
            let lines = machine.dump().memory[0].0;
            machine.write(lines, &(9u64 << 32).to_le_bytes().repeat(384));
        },
    },
    Trial {
        name: "draw_samples",
        build: Build::nvcc(SOLVERS, "sm_120", "12.9").without_lines(),
        has_global_memory: true,
        truth: Truth {
            bug: "The thread whose index equals the seed has a generator that yields only 0, \
                  which is rejected.",
            first: &["stuck_lanes"],
            overlap: None,
            later: &["self_loop"],
            marks: &["next_state", "reject"],
        },
        moment: "A few lanes still draw, and the rest of the last block waits for them.",
        launch: |scene| {
            let mut machine = Machine::new(Gpu::with_sms(84));
            let arguments = [machine.zeros(384 * 4), 170, 0xc000_0000];
            machine.launch(scene.launch("draw_samples", 3, 128).with_arguments(&arguments));
            machine
        },
        stop: |scene, machine| {
            let offsets = scene.kernel("draw_samples").all("next_state", "*");
            stall(machine, &offsets, |block, warp| {
                block.number == 1 && warp.number == 1 && warp.active.count_ones() < 4
            });
        },
        resume: |_| {},
    },
    Trial {
        name: "solve_rows",
        build: Build::nvcc(SOLVERS, "sm_80", "13.2"),
        has_global_memory: true,
        truth: Truth {
            bug: "A row needs one of its own warp, whose lane waits at a warp sync before it \
                  publishes.",
            first: &["wait_cycle", "lock_in_warp"],
            overlap: Some(
                "The flag's writer waits for the lane of its own warp that polls, as a \
                  lock's holder would.",
            ),
            later: &[],
            marks: &["row_solved"],
        },
        moment: "One warp is about to publish, and later rows poll.",
        launch: |scene| {
            let mut machine = Machine::new(Gpu::with_sms(108));
            let need =
                |row: u32| if row == 50 { 41 } else { row.checked_sub(32).unwrap_or(u32::MAX) };
            let needs = machine.words(&Vec::from_iter((0..192).map(need)));
            let [x, is_solved] = [(); 2].map(|()| machine.zeros(192 * 4));
            machine
                .launch(scene.launch("solve_rows", 3, 64).with_arguments(&[needs, x, is_solved]));
            machine
        },
        stop: |scene, machine| {
            let offsets = scene.kernel("solve_rows").all("publish_row", "STG");
            stall(machine, &offsets, |block, warp| block.number == 0 && warp.number == 1);
        },
        resume: |_| {},
    },
    Trial {
        name: "look_up",
        build: Build::nvcc(SOLVERS, "sm_80", "12.4").without_lines(),
        has_global_memory: false,
        truth: Truth {
            bug: "A named barrier counts the producer's whole warp group, of which one warp \
                  arrives.",
            first: &["barrier_count", "divergent_barrier"],
            overlap: Some(
                "The count is too high, and the warps that would make it up have gone round \
                  to the block's barrier.",
            ),
            later: &["wait_cycle"],
            marks: &["table_filled"],
        },
        moment: "Warps wait at both barriers, and the producer is about to fill the table.",
        launch: |scene| {
            let mut machine = Machine::new(Gpu::with_sms(108));
            let arguments = [(); 3].map(|()| machine.zeros(2 * 256 * 4));
            machine.launch(scene.launch("look_up", 2, 256).with_arguments(&arguments));
            machine
        },
        stop: |scene, machine| {
            let offsets = scene.kernel("look_up").all("fill_table", "STS");
            stall(machine, &offsets, |_, warp| warp.number == 0);
        },
        resume: |_| {},
    },
    Trial {
        name: "gather_rows",
        build: Build::nvcc(GATHER, "sm_120", "13.2").without_lines(),
        has_global_memory: true,
        truth: Truth {
            bug: "The mbarrier counts the copies' arrivals, which lack .noinc.",
            first: &["mbarrier_wait"],
            overlap: None,
            later: &[],
            marks: &["rows_landed"],
        },
        moment: "Every thread waits, with its copy in flight.",
        launch: |scene| {
            let mut machine = Machine::new(Gpu::with_sms(84));
            let indices = machine.words(&Vec::from_iter((0..192).rev()));
            let [table, out] = [(); 2].map(|()| machine.zeros(192 * 16));
            machine
                .launch(scene.launch("gather_rows", 3, 64).with_arguments(&[table, indices, out]));
            machine
        },
        stop: |_, machine| await_copies(machine, 0),
        resume: |_| {},
    },
];
