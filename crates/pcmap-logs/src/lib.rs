//! What cuda-gdb, compute-sanitizer and the driver print, as typed records, and `annotate` on top of them.
//!
//! This crate serves the `pcmap` program, and has no stable API.

pub mod annotate;
pub mod forms;
pub mod gdb_script;
pub mod record;
