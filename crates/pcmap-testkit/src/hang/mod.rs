//! States of the kernels in `tests/kernels/hang`, each with the answer that its source gives.

pub mod cases;
pub mod idioms;
pub mod moments;
pub mod scenes;
pub mod stage;
pub mod trials;
