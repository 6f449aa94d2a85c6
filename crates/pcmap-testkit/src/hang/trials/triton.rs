//! Trials in Triton and Gluon, whose bugs are in the launch.

use super::scene::{Scene, stall, take_turns};
use super::{Build, Trial, Truth};
use crate::machine::{Gpu, Launch, Machine};

const EPOCH: u32 = 7;

/// Triton adds two scratch pointers to the arguments, and all of its shared memory is dynamic.
pub(super) fn launch(
    scene: &Scene,
    name: &str,
    blocks: u32,
    warps: u32,
    arguments: &[u64],
) -> Launch {
    let launch = scene.launch(name, blocks, warps * 32).with_arguments(arguments);
    launch.with_arguments(&[0, 0]).with_dynamic_shared(4096)
}

/// This rank's signals, which are its first buffer.
fn signals(machine: &mut Machine) -> u64 {
    machine.words(&[EPOCH - 1; 4])
}

pub const TRIALS: &[Trial] = &[
    Trial {
        name: "weight_gradient",
        build: Build::triton("weight_gradient", "sm_80"),
        has_global_memory: true,
        truth: Truth {
            bug: "The lock's buffer is not zeroed, so it is taken before any block starts.",
            first: &["unanswered_wait"],
            overlap: None,
            later: &[],
            marks: &["gradient_lock"],
        },
        moment: "The lock's first holder is about to unlock, and all other blocks spin.",
        launch: |scene| {
            let mut machine = Machine::new(Gpu::with_sms(108));
            let (rows, total) = (machine.zeros(6 * 128 * 4), machine.zeros(128 * 4));
            let lock = machine.words(&[u32::from(!scene.is_fixed)]);
            machine.launch(launch(scene, "weight_gradient", 6, 4, &[rows, total, lock]));
            machine
        },
        stop: |scene, machine| {
            let unlocks = scene.kernel("weight_gradient").all("gradient_unlock", "ATOMG|ATOM");
            stall(machine, &unlocks, |_, warp| warp.number == 0);
        },
        resume: |_| {},
    },
    Trial {
        name: "normalize",
        build: Build::triton("normalize", "sm_120"),
        has_global_memory: false,
        truth: Truth {
            bug: "The grid is sized for 64 warps on an SM, and this GPU holds 48.",
            first: &["grid_not_resident"],
            overlap: None,
            later: &[],
            marks: &["all_summed"],
        },
        moment: "The GPU is full, and all blocks poll but the last, which is about to arrive.",
        launch: |scene| {
            let mut machine = Machine::new(Gpu::with_sms(2));
            let (x, total, arrived) =
                (machine.words(&[1; 8 * 512]), machine.zeros(4), machine.zeros(4));
            let blocks = if scene.is_fixed { 6 } else { 8 };
            machine.launch(launch(scene, "normalize", blocks, 16, &[x, total, arrived]));
            machine
        },
        stop: |scene, machine| {
            let arrivals = scene.kernel("normalize").all("summed", "ATOMG|ATOM|REDG|RED");
            stall(machine, &arrivals, |block, warp| block.number == 5 && warp.number == 0);
        },
        resume: |_| {},
    },
    Trial {
        name: "all_reduce",
        build: Build::triton("all_reduce", "sm_90a"),
        has_global_memory: true,
        truth: Truth {
            bug: "The other rank never launches its half of the collective.",
            first: &["waiting_on_peer"],
            overlap: None,
            later: &[],
            marks: &["peer_ready"],
        },
        moment: "Every block polls, and the other rank's signals are on their way.",
        launch: |scene| {
            let mut machine = Machine::new(Gpu::with_sms(132));
            let [own_signals, peer_signals] = [(); 2].map(|()| signals(&mut machine));
            let [own, peers, out] = [(); 3].map(|()| machine.zeros(4 * 128 * 4));
            let arguments = [own, peers, out, own_signals, peer_signals, EPOCH.into()];
            machine.launch(launch(scene, "all_reduce", 4, 4, &arguments));
            machine
        },
        stop: |_, machine| machine.run(400),
        resume: |machine| {
            let own_signals = machine.dump().memory[0].0;
            machine.write(own_signals, &EPOCH.to_le_bytes().repeat(4));
        },
    },
    Trial {
        name: "attention",
        build: Build::triton("attention", "sm_100a"),
        has_global_memory: false,
        truth: Truth {
            bug: "Keys run two tiles ahead of values in a ring of two, and a key's slot is freed \
                  only after its value has come.",
            first: &["wait_cycle"],
            overlap: None,
            later: &[],
            marks: &["slot_empty", "values_full"],
        },
        moment: "Both partitions are in mbarrier waits, and the producer's slots have just been \
                 freed.",
        launch: |scene| {
            let mut machine = Machine::new(Gpu::with_sms(148));
            let [k, v, out] = [(); 3].map(|()| machine.words(&[1f32.to_bits(); 12 * 128]));
            let ahead = if scene.is_fixed { 1 } else { 2 };
            machine.launch(launch(scene, "attention", 2, 8, &[k, v, out, 12, ahead]));
            machine
        },
        stop: |_, machine| {
            machine.run(300);
            take_turns(machine, 2, |_, warp| warp.number >= 4);
        },
        resume: |_| {},
    },
];
