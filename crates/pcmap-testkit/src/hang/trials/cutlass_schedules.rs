//! Third set: schedules and messages on CUTLASS's pipelines and cluster barriers.

use super::scene::{await_copies, stall, take_turns};
use super::{Build, Trial, Truth};
use crate::machine::{Gpu, Machine};

const SCHEDULES: &str = "tests/kernels/hang/trials/cutlass_schedules.cu";
const MESSAGES: &str = "tests/kernels/hang/trials/cutlass_messages.cu";

pub const TRIALS: &[Trial] = &[
    Trial {
        name: "filter_taps",
        build: Build::nvcc(SCHEDULES, "sm_90a", "12.9"),
        has_global_memory: false,
        truth: Truth {
            bug: "The consumers start each tile from the pipeline's first state, while the \
                  producer's state goes on.",
            first: &["wait_cycle"],
            overlap: None,
            later: &[],
            marks: &["tap_full", "tap_free"],
        },
        moment: "The consumers are in their second tile, and both sides wait with every \
                 stage's copy in flight.",
        launch: |scene| {
            let mut machine = Machine::new(Gpu::with_sms(132));
            let [input, out] = [(); 2].map(|()| machine.zeros(12 * 128 * 4));
            machine.launch(scene.launch("filter_taps", 2, 256).with_arguments(&[input, out, 8, 3]));
            if !scene.is_fixed {
                // The ring fills while the first tile is stored.
                let stores = scene.kernel("filter_taps").all("tile_stored", "STG");
                stall(&mut machine, &stores, |_, _| true);
            }
            machine
        },
        stop: |scene, machine| {
            let stores = scene.kernel("filter_taps").all("tile_stored", "STG");
            stall(machine, &stores, |_, _| true);
            await_copies(machine, 0);
        },
        resume: |_| {},
    },
    Trial {
        name: "ping_pong",
        build: Build::nvcc(SCHEDULES, "sm_100a", "12.9"),
        has_global_memory: true,
        truth: Truth {
            bug: "The empty barriers count both consumer groups, and each stage has one.",
            first: &["mbarrier_wait", "wait_cycle"],
            overlap: Some(
                "The count is one too high, and producer and consumers then wait for each \
                  other.",
            ),
            later: &[],
            marks: &["half_free"],
        },
        moment: "The consumers have released every stage and wait, and the producer has not \
                 looked since.",
        launch: |scene| {
            let mut machine = Machine::new(Gpu::with_sms(148));
            let [input, out] = [(); 2].map(|()| machine.zeros(12 * 128 * 4));
            machine.launch(scene.launch("ping_pong", 3, 384).with_arguments(&[input, out, 12]));
            machine
        },
        stop: |_, machine| {
            machine.run(150);
            take_turns(machine, 4, |_, warp| warp.number < 4);
        },
        resume: |_| {},
    },
    Trial {
        name: "paged_values",
        build: Build::nvcc(SCHEDULES, "sm_90a", "12.4").without_lines(),
        has_global_memory: false,
        truth: Truth {
            bug: "The thread that loads is not the pipeline's leader, so the bytes land on a \
                  barrier that nobody arms.",
            first: &["mbarrier_wait", "wait_cycle"],
            overlap: Some(
                "An arrival and its expected bytes are missing, and the producer then waits \
                  for the consumers.",
            ),
            later: &[],
            marks: &["page_full"],
        },
        moment: "Both sides wait, with the first two pages in flight.",
        launch: |scene| {
            let mut machine = Machine::new(Gpu::with_sms(132));
            let table = machine.words(&Vec::from_iter((0..18).rev()));
            let [pool, out] = [(); 2].map(|()| machine.zeros(18 * 128 * 4));
            machine.launch(
                scene.launch("paged_values", 3, 256).with_arguments(&[table, pool, out, 6]),
            );
            machine
        },
        stop: |_, machine| await_copies(machine, 0),
        resume: |_| {},
    },
    Trial {
        name: "tile_scheduler",
        build: Build::nvcc(MESSAGES, "sm_120", "13.2"),
        has_global_memory: true,
        truth: Truth {
            bug: "The scheduler's warp exits without sending the tile that says stop.",
            first: &["exited_without_arriving"],
            overlap: None,
            later: &[],
            marks: &["tile_known"],
        },
        moment: "Each scheduler has sent its stop and exited, and the consumers have not \
                 looked since.",
        launch: |scene| {
            let mut machine = Machine::new(Gpu::with_sms(84));
            let arguments = [machine.zeros(4), machine.zeros(6 * 128 * 4), 6];
            machine.launch(scene.launch("tile_scheduler", 3, 160).with_arguments(&arguments));
            machine
        },
        stop: |scene, machine| {
            stall(machine, &scene.offsets_of("tile_scheduler", "ATOMG"), |_, _| true);
            take_turns(machine, 3, |_, warp| warp.number == 4);
        },
        resume: |_| {},
    },
    Trial {
        name: "paired_halves",
        build: Build::nvcc(MESSAGES, "sm_100a", "13.2"),
        has_global_memory: false,
        truth: Truth {
            bug: "All arrivals go to the leader's barrier, and its peer waits on its own \
                  copy.",
            first: &["unanswered_wait", "mbarrier_wait"],
            overlap: Some("The wait is on an mbarrier where nothing arrives."),
            later: &[],
            marks: &["halves_staged"],
        },
        moment: "Each leader waits on its mbarrier and its peer at the cluster's barrier, \
                 but for one warp that is about to stage.",
        launch: |scene| {
            let mut machine = Machine::new(Gpu::with_sms(148));
            let arguments = [(); 2].map(|()| machine.zeros(4 * 128 * 4));
            machine.launch(
                scene.launch("paired_halves", 4, 128).with_arguments(&arguments).with_cluster(2),
            );
            machine
        },
        stop: |scene, machine| {
            let offsets = scene.kernel("paired_halves").all("stage_half", "STS");
            stall(machine, &offsets, |block, warp| block.rank == 1 && warp.number == 3);
        },
        resume: |_| {},
    },
];
