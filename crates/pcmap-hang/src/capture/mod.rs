//! Takes a GPU core dump of a running process, alone or as one task of a cluster's launcher.

mod environment;
mod job;
mod process;
mod target;
mod template;
mod trigger;

pub use environment::Environment;
pub use job::Job;
pub use process::Process;
pub use target::{Obstacle, Target};
pub use template::host_name;
pub use trigger::{Capture, Written, is_fault};

pub const ON_EXCEPTION: &str = "CUDA_ENABLE_COREDUMP_ON_EXCEPTION";
pub const ON_REQUEST: &str = "CUDA_ENABLE_USER_TRIGGERED_COREDUMP";
pub const FLAGS: &str = "CUDA_COREDUMP_GENERATION_FLAGS";
pub const PIPE: &str = "CUDA_COREDUMP_PIPE";
pub const FILE: &str = "CUDA_COREDUMP_FILE";

/// Small dumps that keep shared memory, from a process that lives on.
pub const RECOMMENDED: [(&str, &str); 5] = [
    (ON_EXCEPTION, "1"),
    (ON_REQUEST, "1"),
    (FLAGS, "skip_nonrelocated_elf_images,skip_global_memory,skip_local_memory,skip_abort"),
    (PIPE, "/tmp/corepipe.cuda.%h.%p"),
    (FILE, template::USUAL_FILE),
];
