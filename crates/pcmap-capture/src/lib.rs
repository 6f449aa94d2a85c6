//! Takes GPU core dumps of running processes, for `pcmap capture` and `pcmap run`.
//!
//! This crate serves the `pcmap` binary and has no public API.
//!
//! - `driver`: the variables that turn dumps on, and what a dump would do to whom.
//! - `target`, `pipe`, `capture`: from a process to a whole dump in a file of its own.
//! - `job`: a command that runs as it would without us. Nothing else here sends a signal.
//! - `arrivals`: the dumps that such a job's driver writes by itself.

#[doc(hidden)]
pub mod driver;
#[doc(hidden)]
pub mod folder;
#[doc(hidden)]
pub mod job;
#[doc(hidden)]
pub mod label;

mod arrivals;
mod capture;
mod environment;
mod pipe;
mod process;
mod target;
mod template;
mod written;

#[doc(hidden)]
pub use {
    arrivals::{Arrivals, Taken},
    capture::capture,
    environment::Environment,
    process::Process,
    target::{Obstacle, Target},
    written::Written,
};
