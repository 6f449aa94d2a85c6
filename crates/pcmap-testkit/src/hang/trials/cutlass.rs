//! Trials on CUTLASS's pipelines, barriers and semaphore.

use super::scene::{await_copies, stall, take_turns};
use super::{Build, Trial, Truth};
use crate::machine::{Gpu, Machine};

const PIPELINES: &str = "tests/kernels/hang/trials/cutlass_pipelines.cu";
const HOPPER: Build = Build::nvcc(PIPELINES, "sm_90a", "12.4");
const BLACKWELL: Build = Build::nvcc(PIPELINES, "sm_100a", "13.2");

pub const TRIALS: &[Trial] = &[
    Trial {
        name: "row_sums",
        build: HOPPER,
        has_global_memory: true,
        truth: Truth {
            bug: "The producer rounds the number of tiles down and the consumers round it up, so \
                  it exits a tile early.",
            first: &["exited_without_arriving"],
            overlap: None,
            later: &[],
            marks: &["row_full"],
        },
        moment: "The producer and the consumers all wait, with every stage's copy in flight.",
        launch: |scene| {
            let mut machine = Machine::new(Gpu::with_sms(132));
            let (rows, sums) = (machine.zeros(3 * 1024 * 4), machine.zeros(3 * 128 * 4));
            machine
                .launch(scene.launch("row_sums", 3, 256).with_arguments(&[rows, sums, 1000, 1024]));
            machine
        },
        stop: |_, machine| await_copies(machine, 220),
        resume: |_| {},
    },
    Trial {
        name: "dequantize",
        build: BLACKWELL,
        has_global_memory: false,
        truth: Truth {
            bug: "The transaction bytes count the zero points, which are not loaded when there \
                  are none.",
            first: &["mbarrier_wait", "wait_cycle"],
            overlap: Some(
                "The bytes are wrong, and the only warp that could copy more waits for the \
                 consumers.",
            ),
            later: &[],
            marks: &["weights_full"],
        },
        moment: "The pipeline is primed, and no copy has landed.",
        launch: |scene| {
            let mut machine = Machine::new(Gpu::with_sms(148));
            let (weights, out) = (machine.words(&[3; 1280]), machine.zeros(2 * 1280 * 4));
            machine
                .launch(scene.launch("dequantize", 2, 256).with_arguments(&[weights, 0, out, 10]));
            machine
        },
        stop: |_, machine| await_copies(machine, 0),
        resume: |_| {},
    },
    Trial {
        name: "alternate",
        build: HOPPER,
        has_global_memory: false,
        truth: Truth {
            bug: "No warp group makes the first arrival, so each waits at its named barrier for \
                  the other's turn.",
            first: &["wait_cycle"],
            overlap: None,
            later: &[],
            marks: &["turn"],
        },
        moment: "The first warp group has been given its turn and has not run since. All others \
                 wait.",
        launch: |scene| {
            let mut machine = Machine::new(Gpu::with_sms(132));
            let (keys, out) =
                (machine.words(&[1f32.to_bits(); 12 * 32]), machine.zeros(2 * 256 * 4));
            machine.launch(scene.launch("alternate", 2, 288).with_arguments(&[keys, out, 12]));
            machine
        },
        stop: |_, machine| take_turns(machine, 4, |_, warp| warp.number < 4),
        resume: |_| {},
    },
    Trial {
        name: "sparse_tiles",
        build: BLACKWELL,
        has_global_memory: true,
        truth: Truth {
            bug: "A warp group skips an absent tile without passing the turn on, and waits at the \
                  batch's end for the group that needs it.",
            first: &["wait_cycle"],
            overlap: None,
            later: &[],
            marks: &["order", "batch_end"],
        },
        moment: "Both warp groups are in the ordered barrier's wait, and one's phase has just \
                 flipped.",
        launch: |scene| {
            let mut machine = Machine::new(Gpu::with_sms(148));
            let is_present =
                machine.words(&Vec::from_iter((0..18).map(|tile| u32::from(tile != 8))));
            let out = machine.zeros(18 * 128 * 4);
            machine.launch(
                scene.launch("sparse_tiles", 1, 256).with_arguments(&[is_present, out, 3, 6]),
            );
            machine
        },
        stop: |_, machine| take_turns(machine, 4, |_, warp| warp.number < 4),
        resume: |_| {},
    },
    Trial {
        name: "split_k",
        build: Build::nvcc("tests/kernels/hang/trials/split_k.cu", "sm_80", "12.4"),
        has_global_memory: true,
        truth: Truth {
            bug: "The blocks of an empty slice return without passing the semaphore on.",
            first: &["exited_without_arriving"],
            overlap: None,
            later: &[],
            marks: &["slice_turn"],
        },
        moment: "Slice 0 has exited, and slice 1 is about to release the semaphore that the \
                 others poll.",
        launch: |scene| {
            let mut machine = Machine::new(Gpu::with_sms(108));
            let (rows, starts) = (machine.zeros(8 * 256 * 4), machine.words(&[0, 3, 3, 5, 8]));
            let (out, locks) = (machine.zeros(256 * 4), machine.zeros(8));
            let mut launch =
                scene.launch("split_k", 2, 128).with_arguments(&[rows, starts, out, locks]);
            launch.grid_dim[1] = 4;
            machine.launch(launch);
            machine
        },
        stop: |scene, machine| {
            let releases = scene.kernel("split_k").all("slice_done", "STG");
            stall(machine, &releases, |block, warp| block.index[1] == 1 && warp.number == 0);
        },
        resume: |_| {},
    },
];
