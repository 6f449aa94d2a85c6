//! Threads of their own, for work that must not wait for the pool or tie it up.

use std::ops::Range;
use std::thread::{self, ScopedJoinHandle};

/// Its result. Its panic is passed on.
pub fn joined<T>(thread: ScopedJoinHandle<'_, T>) -> T {
    thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
}

/// Both results. They are worked out side by side if the work `is_large`.
pub fn both<A, B: Send>(
    is_large: bool,
    one: impl FnOnce() -> A,
    other: impl FnOnce() -> B + Send,
) -> (A, B) {
    if !is_large {
        return (one(), other());
    }
    thread::scope(|scope| {
        let other = scope.spawn(other);
        (one(), joined(other))
    })
}

/// The results for consecutive parts of `0..count`, in order. A thread takes `least` or more.
pub fn in_parts<T: Send>(count: u32, least: u32, work: impl Fn(Range<u32>) -> T + Sync) -> Vec<T> {
    let parts = u64::from(count / least).clamp(1, rayon::current_num_threads() as u64);
    let start = |part: u64| (u64::from(count) * part / parts) as u32;
    let part = |part: u64| work(start(part)..start(part + 1));
    thread::scope(|scope| {
        let others: Vec<_> = (1..parts).map(|number| scope.spawn(move || part(number))).collect();
        std::iter::once(part(0)).chain(others.into_iter().map(joined)).collect()
    })
}
