//! The hang analysis behind `pcmap hang`.
//!
//! This crate serves the `pcmap` binary and has no public API. The stable interface is the
//! command's JSON.
//!
//! One snapshot goes through these steps:
//!
//! 1. `snapshot`: the live threads, from a core dump or from cuda-gdb's tables.
//! 2. `program`: the function that each PC is in.
//! 3. `code`: what a thread at that PC waits for, from the instructions alone.
//! 4. `scene`: the threads by site, from their `frames`, and what each site `awaits`.
//! 5. `findings`: who can end which wait, and what that suggests.
//! 6. `summary`: all of it as a [`report::Summary`], which needs neither dump nor binary.
//!
//! `ranks` then compares any number of summaries, with each other and with earlier ones.
//! `inputs` finds the snapshots under some paths and takes each through those steps.

#[doc(hidden)]
pub mod inputs;
#[doc(hidden)]
pub mod ranges;
#[doc(hidden)]
pub mod ranks;
#[doc(hidden)]
pub mod report;

mod analyzer;
mod awaits;
mod code;
mod findings;
mod frames;
mod notes;
mod phrases;
mod program;
mod scene;
mod snapshot;
mod summary;

#[doc(hidden)]
pub use {
    analyzer::Analyzer,
    phrases::{FlagNames, plural},
};
