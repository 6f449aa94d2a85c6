//! The three address spaces, which `pcmap-sass` defines.

pub use pcmap_sass::{Offset, SymbolOffset, VirtualPc};

/// No function is this large, and no driver loads code or data this low.
pub const LOWEST_ADDRESS: u64 = 1 << 32;
