//! Takes GPU core dumps of running processes, for `pcmap capture` and `pcmap run`.
//!
//! This crate serves the `pcmap` binary and has no public API. It prints nothing.
//!
//! - `driver`: the variables that turn dumps on, and the harm that a dump can do.
//! - `target`, `pipe`, `capture`: from a process to a whole dump in a file of its own.
//! - `job`: runs a command as it would run without us. Nothing else here sends a signal.
//! - `faults`: finds the dumps that a job's driver writes by itself.
//! - `monitor`: decides when a job is dumped, and passes what happens to a `Reporter`.

#[doc(hidden)]
pub mod driver;
#[doc(hidden)]
pub mod folder;
#[doc(hidden)]
pub mod job;
#[doc(hidden)]
pub mod label;
#[doc(hidden)]
pub mod monitor;

mod capture;
mod dump_file;
mod environment;
mod faults;
mod pipe;
mod process;
mod target;
mod template;

use dump_file::{DumpFile, ProcessDump};
use environment::Environment;
#[doc(hidden)]
pub use {
    capture::capture_all,
    process::Process,
    target::{Failure, Obstacle, Target},
};
