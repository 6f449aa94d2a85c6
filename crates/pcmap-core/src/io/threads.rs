//! Threads of their own, for work that must not wait for the pool or tie it up.

use std::thread::ScopedJoinHandle;

/// Its result. Its panic is passed on.
pub fn joined<T>(thread: ScopedJoinHandle<'_, T>) -> T {
    thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
}
