//! The readers of containers, cubins, PTX and core dumps.

pub mod container;
pub mod cubin;
pub mod dump;
pub mod ptx;
