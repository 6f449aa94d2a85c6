//! Libraries that nobody here wrote. The scripts in `tests/` fetch them.

use std::path::PathBuf;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Library {
    CublasLt,
    Curand,
    Nccl,
    /// The one with line tables.
    CausalConv1d,
}

fn fetched(folder: &str) -> PathBuf {
    let cache = std::env::var_os("PCMAP_TEST_CACHE").expect("run this through tests/");
    PathBuf::from(cache).join(folder)
}

/// The folder that has CUTLASS's and Triton's Python packages.
pub fn kernel_compilers() -> PathBuf {
    fetched("kernels")
}

impl Library {
    pub fn path(self) -> PathBuf {
        let name = match self {
            Self::CublasLt => "libcublasLt.so",
            Self::Curand => "libcurand.so",
            Self::Nccl => "libnccl.so",
            Self::CausalConv1d => "causal_conv1d_cuda",
        };
        let files = walkdir::WalkDir::new(fetched("libraries"));
        let mut files = files.into_iter().flatten().filter(|entry| entry.file_type().is_file());
        let found = files.find(|entry| entry.file_name().to_string_lossy().starts_with(name));
        found
            .unwrap_or_else(|| panic!("{name} is not fetched: tests/libraries does it"))
            .into_path()
    }
}
