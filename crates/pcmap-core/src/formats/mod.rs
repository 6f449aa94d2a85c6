//! The readers of containers, cubins, PTX and core dumps.

pub mod container;
pub mod cubin;
mod cubin_header;
pub mod dump;
pub mod ptx;
