//! Libraries that nobody here wrote. The scripts in `tests/` fetch them.

use std::path::PathBuf;

use crate::Toolkit;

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

/// A warp-specialized GEMM for sm_90a with its `.loc` lines, by CUDA 12.9 if that is under test.
pub fn cutlass_gemm_ptx() -> (Toolkit, PathBuf) {
    let toolkit = Toolkit::all().into_iter().find(|it| it.release == (12, 9));
    let toolkit = toolkit.unwrap_or_else(Toolkit::newest);
    let include =
        format!("-I{}", kernel_compilers().join("cutlass_library/source/include").display());
    let flags = [
        "-O3",
        "-std=c++17",
        "-w",
        "-lineinfo",
        "-arch=sm_90a",
        "--expt-relaxed-constexpr",
        "-DNDEBUG",
        &include,
        "-ptx",
    ];
    let ptx = toolkit.build(&["tests/kernels/real/gemm.cu"], &flags, "gemm.ptx");
    (toolkit, ptx)
}
