//! Files, text, the disk cache and child processes. Nothing here knows a CUDA format.

pub mod cache;
pub mod cleanup;
pub mod jit_caches;
pub mod span;
pub mod stamp;
pub mod text;
pub mod threads;
pub mod toolkit;
pub mod walk;
