//! Measures how often pcmap recovers the right line, and fits the aligner. See `docs/accuracy.md`.
//!
//! It is run by `tests/accuracy`, and is not published.

pub mod build;
pub mod corpus;
pub mod fit;
pub mod score;
pub mod table;
