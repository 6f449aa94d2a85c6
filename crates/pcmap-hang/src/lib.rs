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
//! 4. `scene`: the threads by site, from their `frames`.
//! 5. `awaits`: the word that each waits on and what it needs, from the `values` that it computes.
//! 6. `graph`: what would end each wait, and who can still do that.
//! 7. `findings`: the graph's roots and cycles.
//! 8. `summary`: all of it as a [`report::Summary`], which needs neither dump nor binary.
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
mod arguments;
mod awaits;
mod code;
mod faults;
mod findings;
mod frames;
mod graph;
mod notes;
mod phrases;
mod program;
mod scene;
mod snapshot;
mod summary;
mod values;

#[doc(hidden)]
pub use {
    analyzer::Analyzer,
    phrases::{FlagNames, plural},
};
