//! What cuda-gdb, compute-sanitizer and the driver print, as typed records; `place`, which finds
//! where their PCs are; and `annotate` on top of both.
//!
//! This crate serves the `pcmap` program, and has no stable API.

pub mod annotate;
pub mod forms;
pub mod gdb_script;
pub mod place;
pub mod record;
pub mod remark;
