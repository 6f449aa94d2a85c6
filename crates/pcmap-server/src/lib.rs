//! The daemon behind pcmap's cuda-gdb commands, and its client.
//!
//! This crate serves the `pcmap` binary and has no public API. The stable interface is the
//! socket's protocol, which `docs/protocol.md` describes.

#[doc(hidden)]
pub mod client;
#[doc(hidden)]
pub mod daemon;
#[doc(hidden)]
pub mod gdb;
#[doc(hidden)]
pub mod protocol;
#[doc(hidden)]
pub mod socket;
#[doc(hidden)]
pub mod warm;

mod connection;
mod shared;
#[cfg(test)]
mod tests;
