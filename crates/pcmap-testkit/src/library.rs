//! Libraries that nobody here wrote. `tests/libraries` and `tests/bench` fetch them.

use std::path::PathBuf;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Library {
    CublasLt,
    Curand,
    Nccl,
    /// The one with line tables.
    CausalConv1d,
}

impl Library {
    pub fn path(self) -> PathBuf {
        let name = match self {
            Self::CublasLt => "libcublasLt.so",
            Self::Curand => "libcurand.so",
            Self::Nccl => "libnccl.so",
            Self::CausalConv1d => "causal_conv1d_cuda",
        };
        let cache = std::env::var_os("PCMAP_TEST_CACHE").expect("run this through tests/");
        let files = walkdir::WalkDir::new(PathBuf::from(cache).join("libraries"));
        let mut files = files.into_iter().flatten().filter(|entry| entry.file_type().is_file());
        let found = files.find(|entry| entry.file_name().to_string_lossy().starts_with(name));
        found
            .unwrap_or_else(|| panic!("{name} is not fetched: tests/libraries does it"))
            .into_path()
    }
}
