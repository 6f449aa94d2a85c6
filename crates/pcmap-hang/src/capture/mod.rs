//! Takes a GPU core dump of a running process, alone or as one task of a cluster's launcher.

mod environment;
mod process;

pub use environment::Environment;
pub use process::Process;
