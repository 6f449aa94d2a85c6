//! What the source of `library.cu` says of its loops.

use super::stage::Kernel;
use crate::dump::Grid;

/// Each kernel of `library.cu` that waits, on the line that is named after it.
pub const WAITING: [(&str, &str); 23] = [
    ("grid_sync", "poll"),
    ("block_barrier", "mbarrier"),
    ("device_barrier", "poll"),
    ("latch", "poll"),
    ("atomic_wait", "poll"),
    ("semaphore", "lock"),
    ("back_off", "poll"),
    ("exchange_lock", "lock"),
    ("test_and_set", "lock"),
    ("lock_inside", "lock"),
    ("ticket", "poll"),
    ("timeout", "poll"),
    ("complain", "poll"),
    ("whole_warp", "poll"),
    ("whole_block", "poll"),
    ("each_peer", "poll"),
    ("all_peers", "poll"),
    ("float_flag", "poll"),
    ("tested_in_callee", "poll"),
    ("locked_in_callee", "lock"),
    ("owner_in_upper_half", "lock"),
    ("upper_bit_lock", "lock"),
    ("wide_swap_poll", "poll"),
];
/// Under `-G` their loops are in libcu++'s functions, and not in the kernel.
pub const IN_LIBRARY_FUNCTIONS: [&str; 5] =
    ["block_barrier", "device_barrier", "latch", "atomic_wait", "semaphore"];
pub const WORKING: [&str; 10] = [
    "not_a_lock",
    "not_a_poll",
    "find_flag",
    "probe_table",
    "reloaded_bound",
    "shared_bound",
    "search_until_found",
    "until_converged",
    "dot_until_stopped",
    "scale_until_stopped",
];

/// One thread at each instruction: not a state that a GPU can be in, but it asks about them all.
pub fn thread_at_each_instruction(k: Kernel<'_>) -> Grid {
    let count = k.function.instructions.len() as u32;
    let blocks = count.div_ceil(1024);
    let grid = k.grid(blocks, 1024).resident(blocks, |block, thread| {
        Some(block * 1024 + thread)
            .filter(|&index| index < count)
            .map(|index| k.at(u64::from(index) * 16))
    });
    Grid { registers: 8, ..grid }
}
