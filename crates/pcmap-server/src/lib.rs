//! The daemon behind pcmap's cuda-gdb commands, and its client.
//!
//! This crate serves the `pcmap` binary and has no public API. The stable interface is the
//! socket's protocol, which `docs/protocol.md` describes.

#[doc(hidden)]
pub mod client;
#[doc(hidden)]
pub mod daemon;
#[doc(hidden)]
pub mod protocol;
#[doc(hidden)]
pub mod socket;
#[doc(hidden)]
pub mod warm;

mod connection;
#[cfg(test)]
mod tests;

/// Every lock here guards a value that is whole between statements, and a panic must end no more
/// than its own request.
fn locked<T>(mutex: &std::sync::Mutex<T>) -> std::sync::MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(std::sync::PoisonError::into_inner)
}
