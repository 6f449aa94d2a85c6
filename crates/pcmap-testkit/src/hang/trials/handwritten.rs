//! Trials of kernels that use no library.

use super::scene::{await_copies, stall, take_turns};
use super::{Build, Trial, Truth};
use crate::machine::{Gpu, Machine};

const MBARRIERS: &str = "tests/kernels/hang/trials/mbarriers.cu";
const PLAIN: &str = "tests/kernels/hang/trials/plain.cu";

pub const TRIALS: &[Trial] = &[
    Trial {
        name: "rotate_totals",
        build: Build::nvcc(MBARRIERS, "sm_120", "12.9"),
        has_global_memory: true,
        truth: Truth {
            bug: "The mbarrier counts threads, and one lane of each warp arrives.",
            first: &["mbarrier_wait"],
            overlap: None,
            later: &[],
            marks: &["totals_written"],
        },
        moment: "All warps are in the one wait. The last to arrive is a phase ahead of the others.",
        launch: |scene| {
            let mut machine = Machine::new(Gpu::with_sms(84));
            let (input, out) = (machine.words(&[1; 256]), machine.zeros(256 * 4));
            machine.launch(scene.launch("rotate_totals", 2, 128).with_arguments(&[input, out, 8]));
            machine
        },
        stop: |_, machine| take_turns(machine, 4, |_, warp| warp.number < 3),
        resume: |_| {},
    },
    Trial {
        name: "scale_chunks",
        build: Build::nvcc(MBARRIERS, "sm_90a", "12.9").without_lines(),
        has_global_memory: false,
        truth: Truth {
            bug: "The last chunk is short, and a whole chunk's bytes are expected.",
            first: &["mbarrier_wait"],
            overlap: None,
            later: &[],
            marks: &["chunk_loaded"],
        },
        moment: "The other blocks have finished, and the last waits for its short chunk.",
        launch: |scene| {
            let mut machine = Machine::new(Gpu::with_sms(132));
            let [input, out] = [(); 2].map(|()| machine.words(&[1f32.to_bits(); 1100]));
            machine
                .launch(scene.launch("scale_chunks", 4, 128).with_arguments(&[input, out, 1100]));
            machine
        },
        stop: |_, machine| {
            machine.run_until(|machine| machine.blocks.len() == 1);
            await_copies(machine, 0);
        },
        resume: |_| {},
    },
    Trial {
        name: "three_consumers",
        build: Build::nvcc(MBARRIERS, "sm_100a", "12.9"),
        has_global_memory: false,
        truth: Truth {
            bug: "The warp groups ask for 56 + 3 * 160 registers, of 512.",
            first: &["register_budget"],
            overlap: None,
            later: &[],
            marks: &["take_registers"],
        },
        moment: "Every consumer waits for registers that the producers are about to give up.",
        launch: |scene| {
            let mut machine = Machine::new(Gpu::with_sms(148));
            let (input, out) = (machine.zeros(4 * 384 * 4), machine.zeros(2 * 384 * 4));
            machine
                .launch(scene.launch("three_consumers", 2, 512).with_arguments(&[input, out, 4]));
            machine
        },
        stop: |scene, machine| {
            let gifts = scene.kernel("three_consumers").all("give_registers", "USETMAXREG");
            stall(machine, &gifts, |_, _| true);
        },
        resume: |_| {},
    },
    Trial {
        name: "page_cache",
        build: Build::nvcc(PLAIN, "sm_90a", "12.4"),
        has_global_memory: true,
        truth: Truth {
            bug: "Mapping and evicting take two locks in opposite orders, through a function that \
                  is not inlined.",
            first: &["wait_cycle"],
            overlap: None,
            later: &[],
            marks: &["acquire"],
        },
        moment: "A block has released both locks and exited, and no spinner has tried again.",
        launch: |scene| {
            let mut machine = Machine::new(Gpu::with_sms(132));
            let (pool, pages) = (machine.words(&[0, 100, 0, 50]), machine.zeros(4 * 64 * 4));
            machine.launch(scene.launch("page_cache", 4, 64).with_arguments(&[pool, pages]));
            machine
        },
        stop: |scene, machine| {
            let unlocks = scene.offsets_of("page_cache", ".EXCH");
            machine.settle_only(|block, warp| {
                block.number == 0 && warp.next_offset().is_none_or(|it| !unlocks.contains(&it))
            });
            stall(machine, &unlocks, |_, _| true);
            machine.settle_only(|block, _| block.number == 0);
        },
        resume: |_| {},
    },
    Trial {
        name: "march",
        build: Build::nvcc(PLAIN, "sm_120", "13.2").without_lines(),
        has_global_memory: false,
        truth: Truth {
            bug: "Two rays start so far away that adding a step leaves their position as it was.",
            first: &["stuck_lanes"],
            overlap: None,
            later: &[],
            marks: &["march"],
        },
        moment: "Two long rays are still marching, and the rest of the last block waits for them.",
        launch: |scene| {
            let mut machine = Machine::new(Gpu::with_sms(84));
            let span = |ray| if matches!(ray, 170 | 171) { [2e7, 2e7 + 64.0] } else { [1.0, 3.0] };
            let spans = machine.words(&Vec::from_iter((0..384).flat_map(span).map(f32::to_bits)));
            let arguments = [spans, machine.zeros(384 * 4), 0.25f32.to_bits().into()];
            machine.launch(scene.launch("march", 3, 128).with_arguments(&arguments));
            machine
        },
        stop: |_, machine| machine.run(400),
        resume: |_| {},
    },
    Trial {
        name: "reduce_rows",
        build: Build::nvcc(PLAIN, "sm_80", "13.2").without_lines(),
        has_global_memory: true,
        truth: Truth {
            bug: "A named barrier's count is fixed at 256, and the block has 160 threads.",
            first: &["barrier_count"],
            overlap: None,
            later: &["divergent_barrier"],
            marks: &["workers_meet"],
        },
        moment: "A block's warps are at two barriers, and its last worker is about to join them.",
        launch: |scene| {
            let mut machine = Machine::new(Gpu::with_sms(108));
            let (input, out) = (machine.words(&[1; 3 * 128]), machine.zeros(3 * 33 * 4));
            machine.launch(scene.launch("reduce_rows", 3, 160).with_arguments(&[input, out]));
            machine
        },
        stop: |scene, machine| {
            let barriers = scene.kernel("reduce_rows").all("counted_meet", "BAR");
            stall(machine, &barriers, |_, warp| warp.number == 4);
        },
        resume: |_| {},
    },
    Trial {
        name: "back_substitute",
        build: Build::nvcc(PLAIN, "sm_80", "13.2").without_lines(),
        has_global_memory: false,
        truth: Truth {
            bug: "Each block waits for the one after it, and the blocks that fill the GPU are the \
                  first.",
            first: &["grid_not_resident"],
            overlap: None,
            later: &[],
            marks: &["next_solved"],
        },
        moment: "The GPU is full with blocks left to start, and all poll but one, which is about \
                 to set its flag.",
        launch: |scene| {
            let mut machine = Machine::new(Gpu::with_sms(4));
            let (x, is_solved) = (machine.zeros(12 * 1024 * 4), machine.zeros(12 * 4));
            machine
                .launch(scene.launch("back_substitute", 12, 1024).with_arguments(&[x, is_solved]));
            machine
        },
        stop: |scene, machine| {
            let stores = scene.kernel("back_substitute").all("solved", "STG|ST");
            stall(machine, &stores, |block, warp| block.number == 0 && warp.number == 0);
        },
        resume: |_| {},
    },
];
