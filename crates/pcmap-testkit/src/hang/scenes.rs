//! A stuck state of each kernel in `waits.cu`, and what its source says the answer is.

use crate::dump::{Grid, Thread};

use super::stage::Kernel;

pub type Setup = fn(Kernel<'_>) -> Grid;

#[derive(Debug)]
pub struct Scene {
    pub kernel: &'static str,
    /// The architectures that have this wait.
    pub archs: &'static [u32],
    pub grid: Setup,
    /// The first finding's kind and certainty.
    pub finding: &'static str,
    /// The first site's wait, and the mark of its line.
    pub suspect: (&'static str, &'static str),
    /// The waits of all the sites, sorted, with no two alike.
    pub waits: &'static str,
}

const ALL: &[u32] = &[80, 90, 100, 120];
const LOADS: &str = "LDG|LD|LDS";

/// Thread 0 of each block spins, its warp waits for it, and the other warps are at the barrier.
fn one_spinner(k: Kernel<'_>, grid: Grid, resident: u32, spin: &str, barrier: &str) -> Grid {
    let spin = k.spin(spin, LOADS);
    grid.resident(resident, |block, thread| {
        Some(match thread {
            0 => k.spinning(&spin, block),
            1..32 => k.syncing(*spin.end()),
            _ => k.held(barrier, "BAR"),
        })
    })
}

fn all_spin(k: Kernel<'_>, mark: &str, opcodes: &str) -> Grid {
    let spin = k.spin(mark, opcodes);
    k.grid(2, 128).resident(2, |block, thread| Some(k.spinning(&spin, block * 4 + thread / 32)))
}

/// Lane 5 of the first warp has the lock, and waits for the lanes that don't.
fn held_lock(k: Kernel<'_>, mark: &str) -> Grid {
    let spin = k.spin(mark, "ATOMG|ATOMS");
    // `shared_lock` has a `__syncwarp`, and the other only the compiler's reconvergence.
    let after =
        if mark == "shared_lock" { k.next(*spin.end(), "WARPSYNC|CALL") } else { *spin.end() };
    k.grid(1, 64).resident(1, |_, thread| {
        Some(if thread == 5 { k.syncing(after) } else { k.spinning(&spin, thread / 32) })
    })
}

pub fn pipeline_waits(k: Kernel<'_>, turn: u32) -> Thread {
    k.spinning(&k.spin("mbarrier_wait", "SYNCS|LDS"), turn)
}

pub const SCENES: &[Scene] = &[
    Scene {
        kernel: "relax",
        archs: ALL,
        grid: |k| one_spinner(k, k.grid(4096, 96), 6, "grid_wait", "grid_wait_barrier"),
        finding: "grid_not_resident likely",
        suspect: ("poll", "peek"),
        waits: "barrier poll warp_sync",
    },
    Scene {
        kernel: "flag_poll",
        archs: ALL,
        grid: |k| one_spinner(k, k.grid(4, 64), 4, "flag_poll", "flag_poll_barrier"),
        finding: "waiting_on_peer possible",
        suspect: ("poll", "flag_poll"),
        waits: "barrier poll warp_sync",
    },
    Scene {
        kernel: "acquire_poll",
        archs: ALL,
        grid: |k| all_spin(k, "acquire_poll", LOADS),
        finding: "waiting_on_peer possible",
        suspect: ("poll", "acquire_poll"),
        waits: "poll",
    },
    Scene {
        kernel: "atomic_poll",
        archs: ALL,
        grid: |k| all_spin(k, "atomic_poll", "ATOMG"),
        finding: "waiting_on_peer possible",
        suspect: ("poll", "atomic_poll"),
        waits: "poll",
    },
    Scene {
        kernel: "bounded_poll",
        archs: ALL,
        grid: |k| all_spin(k, "bounded_poll", LOADS),
        finding: "waiting_on_peer possible",
        suspect: ("poll", "bounded_poll"),
        waits: "poll",
    },
    Scene {
        kernel: "shared_poll",
        archs: ALL,
        grid: |k| {
            let spin = k.spin("shared_poll", LOADS);
            k.grid(1, 96)
                .resident(1, |_, thread| (thread >= 32).then(|| k.spinning(&spin, thread / 32)))
        },
        finding: "unanswered_wait possible",
        suspect: ("poll", "shared_poll"),
        waits: "poll",
    },
    Scene {
        kernel: "callee_poll",
        archs: ALL,
        grid: |k| {
            let (spin, call) = (k.spin("await", LOADS), k.find("second_call", "CALL"));
            let waiting = |turn| k.spinning(&spin, turn).returning_to(k.entry() + call + 16);
            k.grid(1, 128).resident(1, |_, thread| (thread >= 32).then(|| waiting(thread / 32)))
        },
        finding: "waiting_on_peer possible",
        suspect: ("poll", "await"),
        waits: "poll",
    },
    Scene {
        kernel: "spin_lock",
        archs: ALL,
        grid: |k| held_lock(k, "spin_lock"),
        finding: "lock_in_warp possible",
        suspect: ("lock", "spin_lock"),
        waits: "lock warp_sync",
    },
    Scene {
        kernel: "shared_lock",
        archs: ALL,
        grid: |k| held_lock(k, "shared_lock"),
        finding: "lock_in_warp likely",
        suspect: ("lock", "shared_lock"),
        waits: "lock warp_sync",
    },
    Scene {
        kernel: "spin_lock",
        archs: ALL,
        grid: |k| all_spin(k, "spin_lock", "ATOMG"),
        finding: "unanswered_wait possible",
        suspect: ("lock", "spin_lock"),
        waits: "lock",
    },
    Scene {
        kernel: "two_barriers",
        archs: ALL,
        grid: |k| {
            let mark = |thread| if thread < 64 { "barrier_one" } else { "barrier_two" };
            k.grid(2, 96).resident(2, |_, thread| Some(k.held(mark(thread), "BAR")))
        },
        finding: "divergent_barrier likely",
        suspect: ("barrier", "barrier_one"),
        waits: "barrier",
    },
    Scene {
        kernel: "split_warp",
        archs: ALL,
        grid: |k| {
            let mark = |thread| if thread < 16 { "split_warp_sync" } else { "split_warp_barrier" };
            let sync = |thread| k.find(mark(thread), "WARPSYNC|CALL");
            k.grid(1, 24).resident(1, |_, thread| Some(k.syncing(sync(thread))))
        },
        finding: "divergent_barrier likely",
        suspect: ("warp_sync", "split_warp_sync"),
        waits: "warp_sync",
    },
    Scene {
        kernel: "short_count",
        archs: ALL,
        grid: |k| k.grid(2, 128).resident(2, |_, _| Some(k.held("short_count", "BAR"))),
        finding: "barrier_count proved",
        suspect: ("barrier", "short_count"),
        waits: "barrier",
    },
    Scene {
        kernel: "pipeline",
        archs: ALL,
        grid: |k| {
            k.grid(2, 96).resident(2, |block, thread| {
                Some(if thread < 32 {
                    k.held("pipeline_end", "BAR")
                } else {
                    pipeline_waits(k, block + thread / 32)
                })
            })
        },
        finding: "mbarrier_wait possible",
        suspect: ("mbarrier", "mbarrier_wait"),
        waits: "barrier mbarrier",
    },
    Scene {
        kernel: "hoisted",
        // For later ones, nvcc deletes the loop.
        archs: &[80, 90],
        grid: |k| {
            let spin = k.spin("hoisted", "BRA");
            k.grid(1, 64).resident(1, |_, thread| {
                Some(match thread {
                    0 => k.spinning(&spin, 0),
                    1..32 => k.held("hoisted_barrier", "WARPSYNC"),
                    _ => k.held("hoisted_barrier", "BAR"),
                })
            })
        },
        finding: "self_loop proved",
        suspect: ("loop", "hoisted"),
        waits: "barrier loop warp_sync",
    },
    Scene {
        kernel: "stuck_counter",
        archs: ALL,
        grid: |k| all_spin(k, "stuck_counter", "STG"),
        finding: "self_loop proved",
        suspect: ("loop", "stuck_counter"),
        waits: "loop",
    },
    Scene {
        kernel: "store_far",
        archs: ALL,
        grid: |k| {
            let (store, later) = (k.find("store_far", "STG"), k.find("store_near", "STG"));
            k.grid(1, 64).resident(1, |_, thread| {
                Some(if thread < 32 { k.at(later).faulted(14, k.entry() + store) } else { k.at(0) })
            })
        },
        finding: "fault proved",
        suspect: ("fault", "store_far"),
        waits: "fault none",
    },
    Scene {
        kernel: "greedy",
        archs: &[90, 100],
        grid: |k| {
            let spin = k.spin("greedy", "USETMAXREG");
            k.grid(1, 384).resident(1, |_, thread| {
                Some(if thread < 256 {
                    k.held("greedy_barrier", "BAR")
                } else {
                    k.spinning(&spin, thread / 32)
                })
            })
        },
        finding: "register_budget likely",
        suspect: ("register_pool", "greedy"),
        waits: "barrier register_pool",
    },
    Scene {
        kernel: "cluster",
        archs: &[90, 100, 120],
        grid: |k| {
            let spin = k.spin("cluster_poll", LOADS);
            let grid = k.grid(2, 64).resident(2, |block, thread| {
                Some(if block == 0 {
                    k.held("cluster_wait", "UCGABAR_WAIT")
                } else {
                    k.spinning(&spin, thread / 32)
                })
            });
            Grid { cluster_dim: [2, 1, 1], ..grid }
        },
        finding: "waiting_on_peer possible",
        suspect: ("poll", "cluster_poll"),
        waits: "cluster_barrier poll",
    },
    Scene {
        kernel: "dependent",
        archs: &[90, 100, 120],
        grid: |k| k.grid(2, 64).resident(2, |_, _| Some(k.held("dependent", "ACQBULK"))),
        finding: "unanswered_wait possible",
        suspect: ("dependent_launch", "dependent"),
        waits: "dependent_launch",
    },
    Scene {
        kernel: "tensor_memory",
        archs: &[100],
        grid: |k| {
            let spin = k.spin("tensor_memory", "UTCATOMSWS");
            k.grid(2, 32).resident(2, |block, thread| {
                Some(if thread == 0 {
                    k.spinning(&spin, block)
                } else {
                    k.syncing(k.next(*spin.end(), "WARPSYNC"))
                })
            })
        },
        finding: "unanswered_wait possible",
        suspect: ("tensor_memory", "tensor_memory"),
        waits: "tensor_memory warp_sync",
    },
];
