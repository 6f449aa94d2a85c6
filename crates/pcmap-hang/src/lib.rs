//! The hang analysis behind `pcmap hang`.
//!
//! This crate serves the `pcmap` binary and has no public API. The stable interface is the
//! command's JSON.

#[doc(hidden)]
pub mod capture;
