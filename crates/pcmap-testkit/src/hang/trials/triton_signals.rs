//! Second set: flags and mbarriers in Triton and Gluon.

use super::scene::{await_copies, stall, take_turns};
use super::triton::launch;
use super::{Build, Trial, Truth};
use crate::machine::{Gpu, Machine};

const SIGNALS: &str = "tests/kernels/hang/trials/triton_signals.py";

pub const TRIALS: &[Trial] = &[
    Trial {
        name: "running_total",
        build: Build::triton_in(SIGNALS, "running_total", "sm_80").with_versions(),
        has_global_memory: true,
        truth: Truth {
            bug: "A negative total's sign spreads over the flag that is packed above it.",
            first: &["unanswered_wait", "exited_without_arriving"],
            overlap: Some("The block that should end the wait wrote a wrong value, and is gone."),
            later: &[],
            marks: &["is_published", "read_state"],
        },
        moment: "Two blocks have exited, and the rest poll but the third, which is about to \
                 publish.",
        launch: |scene| {
            let mut machine = Machine::new(Gpu::with_sms(108));
            let value = |i| if i / 128 == 2 { -5i32 } else { 1 }.cast_unsigned();
            let x = machine.words(&Vec::from_iter((0..7 * 128).map(value)));
            let (out, states) = (machine.zeros(7 * 128 * 4), machine.zeros(7 * 8));
            machine.launch(launch(scene, "running_total", 7, 4, &[x, out, states]));
            machine
        },
        stop: |scene, machine| {
            let stores = scene.kernel("running_total").all("publish", "ATOMG|ATOM");
            stall(machine, &stores, |block, warp| block.number == 2 && warp.number == 0);
        },
        resume: |_| {},
    },
    Trial {
        name: "task_graph",
        build: Build::triton_in(SIGNALS, "task_graph", "sm_120"),
        has_global_memory: true,
        truth: Truth {
            bug: "The queues are not in the graph's order: each of two blocks waits for a task \
                  that is later in the other's queue.",
            first: &["wait_cycle"],
            overlap: None,
            later: &[],
            marks: &["input_done"],
        },
        moment: "All blocks poll, and the flag that one of them needs has just been set.",
        launch: |scene| {
            const NONE: u32 = u32::MAX;
            let mut machine = Machine::new(Gpu::with_sms(84));
            let second = if scene.is_fixed { [3, 5, 4] } else { [3, 4, 5] };
            let queues = machine.words(&[[0, 1, 2], second, [6, 7, 8]].concat());
            let needs = machine.words(&[NONE, 5, 1, NONE, 2, 0, NONE, 4, 7]);
            let arguments = [queues, needs, machine.zeros(9 * 4), machine.zeros(9 * 64 * 4), 3];
            machine.launch(launch(scene, "task_graph", 3, 2, &arguments));
            machine
        },
        stop: |_, machine| take_turns(machine, 2, |block, _| block.number == 0),
        resume: |_| {},
    },
    Trial {
        name: "gathered_sum",
        build: Build::triton_in(SIGNALS, "gathered_sum", "sm_100a"),
        has_global_memory: false,
        truth: Truth {
            bug: "The copy of the third shard, and its flag, are queued behind this kernel.",
            first: &["waiting_on_peer"],
            overlap: None,
            later: &[],
            marks: &["shard_landed"],
        },
        moment: "Every block polls for the third shard, which is being copied.",
        launch: |scene| {
            let mut machine = Machine::new(Gpu::with_sms(148));
            let has_landed = machine.words(&[0, 1, 1, 0]);
            let (shards, out) = (machine.zeros(4 * 512 * 4), machine.zeros(512 * 4));
            machine.launch(launch(scene, "gathered_sum", 4, 4, &[shards, has_landed, out, 1, 4]));
            machine
        },
        stop: |_, machine| machine.hang(),
        resume: |machine| {
            let has_landed = machine.dump().memory[0].0;
            machine.write(has_landed, &1u32.to_le_bytes().repeat(4));
        },
    },
    Trial {
        name: "short_k",
        build: Build::triton_in(SIGNALS, "short_k", "sm_90a").with_versions(),
        has_global_memory: false,
        truth: Truth {
            bug: "The problem has one step, and the epilogue drains two loads.",
            first: &["mbarrier_wait", "unanswered_wait"],
            overlap: Some("The wait is on an mbarrier that nothing has armed or will."),
            later: &[],
            marks: &["drain"],
        },
        moment: "Every warp is in the drain, and the only load is in flight.",
        launch: |scene| {
            let mut machine = Machine::new(Gpu::with_sms(132));
            // A descriptor is followed by its shape and strides.
            let arguments = [0, 24, 32, 32, 1, machine.zeros(24 * 4), 1];
            let launch = launch(scene, "short_k", 3, 4, &arguments);
            machine.launch(launch.with_tensor_bytes(|_| 8 * 32 * 4));
            machine
        },
        stop: |_, machine| await_copies(machine, 0),
        resume: |_| {},
    },
    Trial {
        name: "three_roles",
        build: Build::triton_in(SIGNALS, "three_roles", "sm_100a").with_versions(),
        has_global_memory: true,
        truth: Truth {
            bug: "The middle partition waits for a free output slot with a consumer's parity, so \
                  it never fills the first.",
            first: &["wait_cycle"],
            overlap: None,
            later: &[],
            marks: &["output_free"],
        },
        moment: "All three partitions are in mbarrier waits, and the middle one's have just \
                 opened.",
        launch: |scene| {
            let mut machine = Machine::new(Gpu::with_sms(148));
            let [x, out] = [(); 2].map(|()| machine.words(&[1f32.to_bits(); 2 * 12 * 128]));
            machine.launch(launch(scene, "three_roles", 2, 8, &[x, out, 12]));
            machine
        },
        stop: |_, machine| {
            machine.run(300);
            take_turns(machine, 2, |_, warp| warp.number < 4);
        },
        resume: |_| {},
    },
];
