//! Third set: libcu++'s waits, and collectives of CUB and cooperative groups.

use super::scene::{stall, take_turns};
use super::{Build, Trial, Truth};
use crate::machine::{Gpu, Machine};

const WAITS: &str = "tests/kernels/hang/trials/atomic_waits.cu";
const COLLECTIVES: &str = "tests/kernels/hang/trials/collectives.cu";

pub const TRIALS: &[Trial] = &[
    Trial {
        name: "center",
        build: Build::nvcc(WAITS, "sm_80", "12.9"),
        has_global_memory: true,
        truth: Truth {
            bug: "A block reads the generation after it has arrived, by when the last block \
                  has started the next.",
            first: &["unanswered_wait", "exited_without_arriving"],
            overlap: Some(
                "The wake-up was missed, and the blocks that could give another are gone.",
            ),
            later: &[],
            marks: &["next_generation"],
        },
        moment: "All blocks but one have passed and exited, and that one has not looked \
                 since.",
        launch: |scene| {
            let mut machine = Machine::new(Gpu::with_sms(108));
            let arguments = [320 * 4, 320 * 4, 4, 4, 4].map(|size| machine.zeros(size));
            machine.launch(scene.launch("center", 5, 64).with_arguments(&arguments));
            if !scene.is_fixed {
                let reads = scene.kernel("center").all("read_generation", "LD|LDG");
                stall(&mut machine, &reads, |block, _| block.number == 1);
            }
            machine
        },
        stop: |_, machine| take_turns(machine, 2, |block, _| block.number == 1),
        resume: |_| {},
    },
    Trial {
        name: "quantize",
        build: Build::nvcc(WAITS, "sm_80", "12.4").without_lines(),
        has_global_memory: false,
        truth: Truth {
            bug: "The grid has a block for each SM, and a resident proxy kernel leaves one \
                  SM no room.",
            first: &["grid_not_resident"],
            overlap: None,
            later: &["waiting_on_peer"],
            marks: &["all_measured"],
        },
        moment: "The GPU is full, the proxy polls, and all blocks wait at the latch but \
                 one, which is about to.",
        launch: |scene| {
            let mut machine = Machine::new(Gpu::with_sms(4));
            let [mailbox, forwarded, latch, largest] = [(); 4].map(|()| machine.zeros(8));
            let blocks = if scene.is_fixed { 3 } else { 4 };
            machine
                .launch(scene.launch("make_latch", 1, 1).with_arguments(&[latch, blocks.into()]));
            machine.run_until(Machine::has_finished);
            let launch = scene.launch("proxy", 1, 1).with_arguments(&[mailbox, forwarded]);
            machine.launch(launch.with_dynamic_shared(96 << 10));
            let arguments = [latch, largest, machine.zeros(4 * 128 * 4)];
            let launch = scene.launch("quantize", blocks, 128).with_arguments(&arguments);
            machine.launch(launch.with_dynamic_shared(96 << 10));
            machine
        },
        stop: |scene, machine| {
            let offsets = scene.kernel("quantize").all("measure", "RED|ATOMG");
            stall(machine, &offsets, |block, _| block.number == 2);
        },
        resume: |machine| {
            let memory = machine.dump().memory;
            let mailbox = memory.iter().find(|it| it.1.len() == 8).expect("the first word");
            machine.write(mailbox.0, &(-1i32).to_le_bytes());
        },
    },
    Trial {
        name: "bump_heap",
        build: Build::nvcc(WAITS, "sm_100a", "12.9"),
        has_global_memory: true,
        truth: Truth {
            bug: "A thread that holds the heap's semaphore acquires it again, to grow the \
                  heap.",
            first: &["unanswered_wait", "wait_cycle"],
            overlap: Some("Only a thread that waits for the semaphore could release it."),
            later: &[],
            marks: &["heap_guard"],
        },
        moment: "The semaphore's holder is growing the heap, and another warp waits for it.",
        launch: |scene| {
            let mut machine = Machine::new(Gpu::with_sms(148));
            let sizes = machine.words(&[[32; 6], [96; 6]].concat());
            let arguments = [sizes, machine.zeros(2 * 192 * 4)];
            machine.launch(scene.launch("bump_heap", 2, 192).with_arguments(&arguments));
            machine
        },
        stop: |scene, machine| {
            let offsets = scene.kernel("bump_heap").all("add_chunk", "ST|STS");
            stall(machine, &offsets, |_, _| true);
        },
        resume: |_| {},
    },
    Trial {
        name: "bag_sums",
        build: Build::nvcc(COLLECTIVES, "sm_120", "12.9"),
        has_global_memory: false,
        truth: Truth {
            bug: "A warp's reduction is inside the bounds check, and the lanes outside wait \
                  at the block's barrier.",
            first: &["divergent_barrier", "wait_cycle"],
            overlap: Some("The cycle is between a warp's sync and the block's barrier."),
            later: &[],
            marks: &["warp_sum", "partials_ready"],
        },
        moment: "A short bag's last warp is about to load, and the other warps wait at the \
                 barrier.",
        launch: |scene| {
            let mut machine = Machine::new(Gpu::with_sms(84));
            let starts = machine.words(&[0, 128, 205, 269]);
            let arguments = [starts, machine.words(&[1; 269]), machine.zeros(3 * 4)];
            machine.launch(scene.launch("bag_sums", 3, 128).with_arguments(&arguments));
            machine
        },
        stop: |scene, machine| {
            let offsets = scene.kernel("bag_sums").all("read_weight", "LDG");
            stall(machine, &offsets, |block, warp| block.number == 1 && warp.number == 2);
        },
        resume: |_| {},
    },
    Trial {
        name: "split_maximum",
        build: Build::nvcc(COLLECTIVES, "sm_90a", "13.2"),
        has_global_memory: true,
        truth: Truth {
            bug: "Only the first warp syncs the cluster, and the others wait for it at the \
                  block's barrier.",
            first: &["wait_cycle", "divergent_barrier"],
            overlap: Some("The cycle is between two barriers."),
            later: &[],
            marks: &["maxima_ready", "maximum_known"],
        },
        moment: "One block of each pair waits at the cluster's barrier, and the other at \
                 its own for a warp that is about to come.",
        launch: |scene| {
            let mut machine = Machine::new(Gpu::with_sms(132));
            let arguments = [machine.words(&Vec::from_iter(0..512)), machine.zeros(512 * 4)];
            machine.launch(
                scene.launch("split_maximum", 4, 128).with_arguments(&arguments).with_cluster(2),
            );
            machine
        },
        stop: |scene, machine| {
            let offsets = scene.kernel("split_maximum").all("exchange", "STS");
            stall(machine, &offsets, |block, warp| block.rank == 1 && warp.number == 0);
        },
        resume: |_| {},
    },
];
