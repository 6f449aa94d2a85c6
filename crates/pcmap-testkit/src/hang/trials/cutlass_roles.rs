//! Second set: CUTLASS's multicast and accumulator pipelines, tensor memory and stream-K barrier.

use super::scene::{await_copies, stall, take_turns};
use super::{Build, Trial, Truth};
use crate::machine::{Gpu, Machine};

const HOPPER: Build = Build::nvcc("tests/kernels/hang/trials/cutlass_hopper.cu", "sm_90a", "12.9");
const BLACKWELL: Build =
    Build::nvcc("tests/kernels/hang/trials/cutlass_blackwell.cu", "sm_100a", "13.2");

pub const TRIALS: &[Trial] = &[
    Trial {
        name: "causal_pair",
        build: HOPPER,
        has_global_memory: false,
        truth: Truth {
            bug: "The blocks of a multicast pair stop at their own diagonals, so half of the \
                  longer one's last tile is never loaded.",
            first: &["mbarrier_wait", "wait_cycle"],
            overlap: Some(
                "Bytes are missing, and the peer that should have sent them waits for this block \
                 at the cluster's barrier.",
            ),
            later: &[],
            marks: &["keys_full"],
        },
        moment: "One pair has finished, and the other waits for half tiles that are in flight.",
        launch: |scene| {
            let mut machine = Machine::new(Gpu::with_sms(132));
            let (keys, out) = (machine.zeros(8 * 128 * 4), machine.zeros(4 * 128 * 4));
            let launch = scene.launch("causal_pair", 4, 256).with_arguments(&[keys, out, 3]);
            machine.launch(launch.with_cluster(2));
            machine
        },
        stop: |_, machine| await_copies(machine, 330),
        resume: |_| {},
    },
    Trial {
        name: "fused_norm",
        build: HOPPER,
        has_global_memory: true,
        truth: Truth {
            bug: "The consumers call a helper with __syncthreads(), which the producer never \
                  reaches, as it waits for them.",
            first: &["wait_cycle", "divergent_barrier"],
            overlap: Some("One of the cycle's waits is a block's barrier in one role's branch."),
            later: &[],
            marks: &["block_meets", "row_free"],
        },
        moment: "The producer waits for a stage, and three consumer warps for the fourth, which \
                 is about to join them.",
        launch: |scene| {
            let mut machine = Machine::new(Gpu::with_sms(132));
            let [input, out] = [(); 2].map(|()| machine.words(&[1f32.to_bits(); 12 * 128]));
            machine.launch(scene.launch("fused_norm", 2, 160).with_arguments(&[input, out, 6]));
            machine
        },
        stop: |scene, machine| {
            let barriers = scene.offsets_of("fused_norm", "BAR.SYNC.DEFER_BLOCKING 0x8");
            stall(machine, &barriers, |_, warp| warp.number == 3);
        },
        resume: |_| {},
    },
    Trial {
        name: "ragged_experts",
        build: BLACKWELL.without_lines(),
        has_global_memory: false,
        truth: Truth {
            bug: "An epilogue warp with no rows to store skips the accumulator's release.",
            first: &["wait_cycle", "mbarrier_wait"],
            overlap: Some("Each side waits for the other, and one phase is 32 arrivals short."),
            later: &[],
            marks: &["accumulator_free", "accumulator_full"],
        },
        moment: "Both sides wait, with both accumulators' commits in flight.",
        launch: |scene| {
            let mut machine = Machine::new(Gpu::with_sms(148));
            let rows = |expert| if expert == 10 { 70 } else { 128 };
            let tokens = machine.words(&Vec::from_iter((0..24).map(rows)));
            let arguments = [tokens, machine.zeros(24 * 128 * 4), 8];
            machine.launch(scene.launch("ragged_experts", 3, 160).with_arguments(&arguments));
            machine
        },
        stop: |_, machine| {
            machine.settle_only(|block, _| block.number != 1);
            await_copies(machine, 160);
        },
        resume: |_| {},
    },
    Trial {
        name: "persistent_tiles",
        build: BLACKWELL,
        has_global_memory: true,
        truth: Truth {
            bug: "Each tile allocates half of tensor memory, which is freed only after the loop.",
            first: &["unanswered_wait", "wait_cycle"],
            overlap: Some("Only the warp that waits for columns could free any."),
            later: &[],
            marks: &["allocate"],
        },
        moment: "Each block is allocating for its third tile, and its other warps wait.",
        launch: |scene| {
            let mut machine = Machine::new(Gpu::with_sms(148));
            let out = machine.zeros(12 * 128 * 4);
            machine.launch(scene.launch("persistent_tiles", 4, 128).with_arguments(&[out, 12]));
            machine
        },
        stop: |scene, machine| {
            let allocations = scene.offsets_of("persistent_tiles", "FIND_AND_SET");
            for _ in 0..2 {
                stall(machine, &allocations, |_, _| true);
                machine.run(1);
            }
            stall(machine, &allocations, |_, _| true);
        },
        resume: |_| {},
    },
    Trial {
        name: "frame_deltas",
        build: Build::nvcc("tests/kernels/hang/trials/cutlass_tail.cu", "sm_120", "13.2"),
        has_global_memory: false,
        truth: Truth {
            bug: "The consumers release each stage a step late, and exit with the last one held.",
            first: &["exited_without_arriving"],
            overlap: None,
            later: &[],
            marks: &["drained"],
        },
        moment: "The producer is in its tail. Three consumer warps have exited, and the fourth is \
                 about to release the last stage.",
        launch: |scene| {
            let mut machine = Machine::new(Gpu::with_sms(84));
            let [frames, out] = [(); 2].map(|()| machine.zeros(3 * 7 * 128 * 4));
            machine.launch(scene.launch("frame_deltas", 3, 160).with_arguments(&[frames, out, 7]));
            machine
        },
        stop: |scene, machine| {
            let releases = scene.kernel("frame_deltas").all("last_release", "SYNCS");
            stall(machine, &releases, |_, warp| warp.number == 4);
        },
        resume: |_| {},
    },
    Trial {
        name: "stream_k",
        build: Build::nvcc("tests/kernels/hang/trials/stream_k.cu", "sm_80", "12.9"),
        has_global_memory: true,
        truth: Truth {
            bug: "The first launch leaves its counters at 3, so in the second they pass the value \
                  that is awaited. Every peer has arrived.",
            first: &["unanswered_wait"],
            overlap: None,
            later: &[],
            marks: &["partials_stored"],
        },
        moment: "Every peer has arrived and exited, and the blocks that poll have not looked \
                 since.",
        launch: |scene| {
            let mut machine = Machine::new(Gpu::with_sms(108));
            let [input, partials, out] = [(); 3].map(|()| machine.zeros(12 * 128 * 4));
            let arguments = [input, partials, out, machine.zeros(3 * 4)];
            let launch = scene.launch("stream_k", 12, 128).with_arguments(&arguments);
            machine.launch(launch.clone());
            machine.run_until(Machine::has_finished);
            machine.launch(launch);
            if !scene.is_fixed {
                machine.settle_only(|block, _| block.number % 4 < 3);
            }
            machine
        },
        stop: |_, machine| take_turns(machine, 2, |block, _| block.number % 4 == 3),
        resume: |_| {},
    },
];
