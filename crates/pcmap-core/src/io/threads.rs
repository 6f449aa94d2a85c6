//! Threads of their own, for work that must not wait for the pool or tie it up.

use std::ops::Range;
use std::sync::atomic::{AtomicU64, Ordering};
use std::thread::{self, ScopedJoinHandle};

const PARTS_FOR_A_THREAD: u64 = 6;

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

/// The results for consecutive parts of `0..count`, in order. A part has `least` or more.
pub fn in_parts<T: Send>(count: u32, least: u32, work: impl Fn(Range<u32>) -> T + Sync) -> Vec<T> {
    let threads = u64::from(count / least).clamp(1, rayon::current_num_threads() as u64);
    // Some parts take much longer than others.
    let most = if threads == 1 { 1 } else { PARTS_FOR_A_THREAD * threads };
    let parts = u64::from(count / least).clamp(1, most);
    let (start, next) = (|part: u64| (u64::from(count) * part / parts) as u32, AtomicU64::new(0));
    let take_parts = || -> Vec<_> {
        let taken = std::iter::repeat_with(|| next.fetch_add(1, Ordering::Relaxed));
        taken.take_while(|&it| it < parts).map(|it| (it, work(start(it)..start(it + 1)))).collect()
    };
    let mut done: Vec<_> = thread::scope(|scope| {
        let others: Vec<_> = (1..threads).map(|_| scope.spawn(take_parts)).collect();
        take_parts().into_iter().chain(others.into_iter().flat_map(joined)).collect()
    });
    done.sort_by_key(|it| it.0);
    done.into_iter().map(|it| it.1).collect()
}
