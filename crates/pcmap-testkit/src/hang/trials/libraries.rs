//! Trials on libcu++ and cooperative groups.

use super::scene::{stall, take_turns};
use super::{Build, Trial, Truth};
use crate::machine::{Gpu, Machine};

const LIBRARIES: &str = "tests/kernels/hang/trials/libraries.cu";

pub const TRIALS: &[Trial] = &[
    Trial {
        name: "diffuse",
        build: Build::nvcc(LIBRARIES, "sm_80", "12.9"),
        has_global_memory: false,
        truth: Truth {
            bug: "The last block's threads past the end return, and its cuda::barrier still \
                  counts them.",
            first: &["exited_without_arriving"],
            overlap: None,
            later: &[],
            marks: &["tile_written"],
        },
        moment: "Only the last block is left. One warp opened the barrier and waits at the next, \
                 and the rest have not noticed.",
        launch: |scene| {
            let mut machine = Machine::new(Gpu::with_sms(108));
            let cells = machine.words(&[1f32.to_bits(); 320]);
            machine.launch(scene.launch("diffuse", 3, 128).with_arguments(&[cells, 320, 4]));
            machine
        },
        stop: |_, machine| {
            machine.settle_only(|block, _| block.number < 2);
            take_turns(machine, 4, |_, warp| warp.number < 3);
        },
        resume: |_| {},
    },
    Trial {
        name: "components",
        build: Build::nvcc(LIBRARIES, "sm_100a", "12.9"),
        has_global_memory: true,
        truth: Truth {
            bug: "Two vertices become each other's parent, so their threads never find a root, \
                  and the grid waits for them.",
            first: &["stuck_lanes"],
            overlap: None,
            later: &[],
            marks: &["find_root"],
        },
        moment: "One warp is in the search for its roots, and the rest of the grid waits for it.",
        launch: |scene| {
            let mut machine = Machine::new(Gpu::with_sms(148));
            let partner =
                |vertex| if matches!(vertex, 266 | 267) { vertex ^ 1 } else { vertex & !7 };
            let partner = machine.words(&Vec::from_iter((0..512).map(partner)));
            let [parent, label] = [(); 2].map(|()| machine.zeros(512 * 4));
            let launch =
                scene.launch("components", 4, 128).with_arguments(&[partner, parent, label]);
            machine.launch(launch.cooperative());
            machine
        },
        stop: |scene, machine| {
            let search = scene.kernel("components").spin("find_root", "LDG");
            stall(machine, &[*search.end()], |block, warp| block.number == 2 && warp.number == 0);
        },
        resume: |_| {},
    },
    Trial {
        name: "two_streams",
        build: Build::nvcc(LIBRARIES, "sm_120", "13.2"),
        has_global_memory: true,
        truth: Truth {
            bug: "One kernel returns credits four at a time for a ring of two, so each kernel \
                  polls the other's counter.",
            first: &["wait_cycle"],
            overlap: None,
            later: &[],
            marks: &["slot_free", "slot_filled"],
        },
        moment: "Both kernels poll, and the credits that have just been returned are unread.",
        launch: |scene| {
            let mut machine = Machine::new(Gpu::with_sms(84));
            let [produced, consumed] = [(); 2].map(|()| machine.zeros(4));
            let (ring, out) = (machine.zeros(2 * 64 * 4), machine.zeros(64 * 4));
            machine.launch(
                scene.launch("prefill", 1, 64).with_arguments(&[produced, consumed, ring, 8]),
            );
            machine.launch(
                scene.launch("decode", 1, 64).with_arguments(&[produced, consumed, ring, out, 8]),
            );
            machine
        },
        stop: |_, machine| take_turns(machine, 4, |block, _| block.grid == 0),
        resume: |_| {},
    },
    Trial {
        name: "merge_splits",
        build: Build::nvcc("tests/kernels/hang/trials/cluster.cu", "sm_90a", "13.2"),
        has_global_memory: false,
        truth: Truth {
            bug: "A block whose split is past the sequence's end returns without arriving on the \
                  first block's mbarrier.",
            first: &["exited_without_arriving"],
            overlap: None,
            later: &[],
            marks: &["gathered"],
        },
        moment: "Two peers have arrived and exited, and the third is about to arrive.",
        launch: |scene| {
            let mut machine = Machine::new(Gpu::with_sms(132));
            let (scores, lengths) = (machine.zeros(3 * 256 * 4), machine.words(&[256, 150, 200]));
            let out = machine.zeros(3 * 64 * 4);
            let launch =
                scene.launch("merge_splits", 12, 64).with_arguments(&[scores, lengths, out]);
            machine.launch(launch.with_cluster(4));
            machine
        },
        stop: |scene, machine| {
            let arrivals = scene.offsets_of("merge_splits", "SYNCS.ARRIVE");
            stall(machine, &arrivals, |block, warp| block.number == 7 && warp.number == 0);
        },
        resume: |_| {},
    },
];
