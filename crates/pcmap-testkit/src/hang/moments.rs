//! Healthy states of the kernels in `waits.cu`.

use super::scenes::{Setup, pipeline_waits};
use crate::dump::Grid;

/// Kernels that can hang, at moments when they don't.
pub const MOMENTS: &[(&str, Setup)] = &[
    // One block has yet to come to the grid's barrier.
    ("relax", |k| {
        let spin = k.spin("grid_wait", "LDG");
        k.grid(64, 32).resident(4, |block, _| {
            Some(if block == 3 { k.at(0x20) } else { k.spinning(&spin, block) })
        })
    }),
    // The lock's holder is at work in another warp.
    ("spin_lock", |k| {
        let spin = k.spin("spin_lock", "ATOMG");
        k.grid(1, 64).resident(1, |_, thread| match thread {
            0..32 => Some(k.spinning(&spin, 0)),
            32 => Some(k.at(k.find("locked", "STG"))),
            _ => None,
        })
    }),
    // The producer is at work.
    ("pipeline", |k| {
        k.grid(2, 96).resident(2, |_, thread| {
            Some(if thread < 32 { k.at(k.find("produce", "STG")) } else { pipeline_waits(k, 0) })
        })
    }),
    // One block of many is between two copies.
    ("pipeline", |k| {
        k.grid(8, 32).resident(8, |block, _| {
            Some(if block == 0 { pipeline_waits(k, 0) } else { k.at(k.find("produce", "STG")) })
        })
    }),
    // Warps at two barriers with one number meet.
    ("smooth", |k| {
        let mark = |thread| if thread < 128 { "smooth_barrier" } else { "smooth_second_barrier" };
        k.grid(9, 256).resident(2, |_, thread| Some(k.held(mark(thread), "BAR")))
    }),
    // A barrier does not wait for threads that have exited.
    ("smooth", |k| {
        k.grid(1, 256)
            .resident(1, |_, thread| (thread < 200).then(|| k.held("smooth_barrier", "BAR")))
    }),
    ("short_count", |k| k.grid(1, 256).resident(1, |_, _| Some(k.held("short_count", "BAR")))),
    ("chase", |k| k.grid(9, 32).resident(1, |_, _| Some(k.at(k.find("chase", "LDG"))))),
    ("multiply", |k| {
        k.grid(9, 32).resident(1, |_, _| Some(k.spinning(&k.spin("multiply", "ATOMG"), 1)))
    }),
    ("take_work", |k| {
        k.grid(9, 32).resident(1, |_, _| Some(k.spinning(&k.spin("take_work", "ATOMG"), 1)))
    }),
    ("until_stopped", |k| {
        k.grid(9, 32).resident(1, |_, _| Some(k.spinning(&k.spin("until_stopped", "STG"), 1)))
    }),
    // The registers that it waits for are about to be given back.
    ("modest", |k| {
        let spin = k.spin("modest", "USETMAXREG");
        k.grid(1, 384).resident(1, |_, thread| {
            Some(if thread < 128 {
                k.at(k.find("modest_work", "LDG"))
            } else {
                k.spinning(&spin, 0)
            })
        })
    }),
    ("cluster", |k| {
        let grid = k.grid(2, 64).resident(2, |_, _| Some(k.held("cluster_wait", "UCGABAR_WAIT")));
        Grid { cluster_dim: [2, 1, 1], ..grid }
    }),
    // The other block of the cluster may be the producer.
    ("pipeline", |k| {
        let grid = k
            .grid(2, 32)
            .resident(2, |block, _| Some(if block == 0 { pipeline_waits(k, 0) } else { k.at(0) }));
        Grid { cluster_dim: [2, 1, 1], ..grid }
    }),
];
