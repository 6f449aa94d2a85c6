//! Scores pcmap's recovered lines on `tests/kernels/corpus`, and fits the aligner's weights.
//!
//! Run it through `tests/accuracy`. It panics on anything unexpected, as a test does.

pub mod corpus;
pub mod fit;
pub mod score;
pub mod table;
