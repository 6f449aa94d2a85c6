//! Lines for code that has none of its own.

pub mod align;
