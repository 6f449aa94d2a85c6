//! Tells libraries' source files by their paths, since they are often not on this machine.

/// Whether it is a toolkit's or a library's, and not the application's.
pub fn is_library_header(path: &str) -> bool {
    const SYSTEM_FOLDERS: [&str; 10] = [
        "/usr/include/",
        "/usr/lib/",
        "/include/c++/",
        "-linux/include/",
        "/site-packages/nvidia/",
        "/torch/include/",
        "/triton/language/",
        "/gluon/language/",
        "/rustc/",
        "/lib/rustlib/",
    ];
    const TOOLKIT_HEADERS: [&str; 17] = [
        "cub/",
        "thrust/",
        "cuda/",
        "cccl/",
        "crt/",
        "cutlass/",
        "cute/",
        "cooperative_groups",
        "sm_",
        "device_atomic_",
        "device_double_",
        "cuda_fp",
        "cuda_bf16",
        "cuda_pipeline",
        "cuda_awbarrier",
        "curand_",
        "vector_functions",
    ];
    SYSTEM_FOLDERS.iter().any(|folder| path.contains(folder))
        || path.starts_with("/usr/local/cuda") && path.contains("/include/")
        || path
            .split("/include/")
            .skip(1)
            .any(|below| TOOLKIT_HEADERS.iter().any(|header| below.starts_with(header)))
}

/// Whether a library's header holds only thin wrappers: single instructions, intrinsics, and the
/// arithmetic of numbers, arrays, iterators and layouts. Their callers say what is being done.
fn has_only_wrappers(path: &str) -> bool {
    const FOLDERS: [&str; 14] = [
        "/arch/",
        "/c++/",
        "/c10/",
        "/cooperative_groups/",
        "/crt/",
        "/cub/thread/",
        "/cuda/__",
        "/cuda/std/",
        "/cute/",
        "/cutlass/detail/",
        "/cutlass/layout/",
        "/cutlass/platform/",
        "/iterator/",
        "/thrust/detail/",
    ];
    let below = path.rfind("/include/").map_or(path, |at| &path[at..]);
    // What stands at the top of a library is shared by all its parts.
    let parent = below.rsplit('/').nth(1).unwrap_or_default();
    ["include", "cub", "cuda", "cutlass", "thrust"].contains(&parent)
        || FOLDERS.iter().any(|folder| below.contains(folder))
}

/// The frame to lead with, given the files of an inline chain from the innermost: the user's, or
/// else the innermost that is more than a thin wrapper, or else the outermost.
pub fn lead_frame<'a>(
    user_frame: Option<usize>,
    mut files: impl ExactSizeIterator<Item = &'a str>,
) -> usize {
    let outermost = files.len().saturating_sub(1);
    user_frame.or_else(|| files.position(|file| !has_only_wrappers(file))).unwrap_or(outermost)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn lead(headers: &[&str]) -> usize {
        let paths = headers.iter().map(|it| format!("/home/cute/arch/cutlass/include/{it}"));
        lead_frame(None, Vec::from_iter(paths).iter().map(String::as_str))
    }

    #[test]
    fn a_librarys_chain_is_led_by_the_innermost_frame_that_is_no_wrapper() {
        let (barrier, kernel) = ("cutlass/arch/barrier.h", "cutlass/device_kernel.h");
        assert_eq!(lead(&[barrier, barrier, "cutlass/pipeline/sm90_pipeline.hpp", kernel]), 2);
        assert_eq!(lead(&["cute/atom/copy_atom.hpp", "cutlass/gemm/kernel/gemm.h", kernel]), 1);
        assert_eq!(lead(&["sm_30_intrinsics.hpp", "cub/util_ptx.cuh", "cub/warp/scan.cuh"]), 2);
        assert_eq!(lead(&["cub/agent/agent_for.cuh", "cub/device/for_each.cuh"]), 0);
        assert_eq!((lead(&[barrier, kernel]), lead(&[])), (1, 0));
    }
}
