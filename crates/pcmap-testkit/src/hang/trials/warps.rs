//! Second set: lanes and warps of one block that wait for each other, with no library.

use super::scene::{stall, take_turns};
use super::{Build, Trial, Truth};
use crate::machine::{Gpu, Machine};

const WARPS: &str = "tests/kernels/hang/trials/warps.cu";

pub const TRIALS: &[Trial] = &[
    Trial {
        name: "expand_rows",
        build: Build::nvcc(WARPS, "sm_120", "13.2"),
        has_global_memory: false,
        truth: Truth {
            bug: "A bisection that is not inlined keeps its middle as the lower end, so it never \
                  ends for the three elements that start no row.",
            first: &["stuck_lanes"],
            overlap: None,
            later: &[],
            marks: &["bisect", "probe", "hit", "narrow"],
        },
        moment: "A few lanes are still searching, and the rest of the last block waits for them.",
        launch: |scene| {
            let mut machine = Machine::new(Gpu::with_sms(84));
            let starts = Vec::from_iter((0..384).filter(|element| !(200..203).contains(element)));
            let arguments = [machine.words(&starts), starts.len() as u64, machine.zeros(384 * 4)];
            machine.launch(scene.launch("expand_rows", 3, 128).with_arguments(&arguments));
            machine
        },
        stop: |scene, machine| {
            let probes = scene.kernel("expand_rows").all("probe", "LDG|LD");
            stall(machine, &probes, |block, warp| {
                block.number == 1 && warp.number == 2 && warp.active.count_ones() < 16
            });
        },
        resume: |_| {},
    },
    Trial {
        name: "upsert",
        build: Build::nvcc(WARPS, "sm_120", "12.9").without_lines(),
        has_global_memory: true,
        truth: Truth {
            bug: "Lanes vote while they hold their buckets' locks, and two of a warp share a \
                  bucket.",
            first: &["lock_in_warp", "wait_cycle"],
            overlap: Some("The cycle is between a lock and its holder's own warp."),
            later: &[],
            marks: &["bucket_lock"],
        },
        moment: "One lane spins for a bucket that another of its warp is about to unlock.",
        launch: |scene| {
            let mut machine = Machine::new(Gpu::with_sms(84));
            let key = |i| if i == 105 { 256 + 99 } else { i };
            let keys = machine.words(&Vec::from_iter((0..192).map(key)));
            let [locks, counts, new_keys] = [(); 3].map(|()| machine.zeros(256 * 4));
            let arguments = [keys, locks, counts, new_keys];
            machine.launch(scene.launch("upsert", 3, 64).with_arguments(&arguments));
            machine
        },
        stop: |scene, machine| {
            let unlocks = scene.kernel("upsert").all("bucket_unlock", "ATOMG|ATOM");
            stall(machine, &unlocks, |block, warp| block.number == 1 && warp.number == 1);
        },
        resume: |_| {},
    },
    Trial {
        name: "transpose_teams",
        build: Build::nvcc(WARPS, "sm_80", "12.4").without_lines(),
        has_global_memory: true,
        truth: Truth {
            bug: "A team's barrier is numbered from the thread's index and not the worker's, so \
                  three warps wait at one and one warp at another.",
            first: &["divergent_barrier", "wait_cycle"],
            overlap: Some("Warps are split between barriers, each of which needs another's."),
            later: &["barrier_count"],
            marks: &["team_meets"],
        },
        moment: "A block's warps are at three barriers, and each team's last warp is about to \
                 arrive.",
        launch: |scene| {
            let mut machine = Machine::new(Gpu::with_sms(108));
            let arguments = [(); 3].map(|()| machine.zeros(2 * 256 * 4));
            machine.launch(scene.launch("transpose_teams", 2, 288).with_arguments(&arguments));
            machine
        },
        stop: |scene, machine| {
            let barriers = scene.kernel("transpose_teams").all("team_meets", "BAR");
            stall(machine, &barriers, |_, warp| matches!(warp.number, 4 | 8));
        },
        resume: |_| {},
    },
    Trial {
        name: "drawn_tile",
        build: Build::nvcc("tests/kernels/hang/trials/registers.cu", "sm_90a", "12.4")
            .without_lines(),
        has_global_memory: false,
        truth: Truth {
            bug: "The producers give registers up only after a wait that a consumer ends, and the \
                  consumers first need those registers. The budget adds up.",
            first: &["wait_cycle"],
            overlap: None,
            later: &[],
            marks: &["tile_drawn", "more_registers"],
        },
        moment: "The producers have given their registers up and wait, and no consumer has asked \
                 again.",
        launch: |scene| {
            let mut machine = Machine::new(Gpu::with_sms(132));
            let arguments = [2 * 256 * 4, 2 * 256 * 4, 4].map(|size| machine.zeros(size));
            machine.launch(scene.launch("drawn_tile", 2, 384).with_arguments(&arguments));
            machine
        },
        stop: |scene, machine| {
            let gifts = scene.offsets_of("drawn_tile", "DEALLOC");
            stall(machine, &gifts, |_, _| true);
            take_turns(machine, 1, |_, warp| warp.number < 4);
        },
        resume: |_| {},
    },
];
