//! Tells the libraries' kernels and types from the application's, by name.

const NAMESPACES: [&str; 14] = [
    "at",
    "at_cuda_detail",
    "c10",
    "cooperative_groups",
    "cub",
    "cuda",
    "cute",
    "cutlass",
    "Eigen",
    "Kokkos",
    "nvcuda",
    "RAJA",
    "std",
    "thrust",
];

/// How NVIDIA's closed libraries begin the names of their files, namespaces and kernels.
const PRODUCTS: [&str; 9] =
    ["cublas", "cudnn", "cufft", "curand", "cusolver", "cusparse", "cutensor", "nccl", "nvshmem"];

/// cuBLAS and cuDNN name generated kernels after an architecture or a generator.
const GENERATED: [&str; 7] =
    ["ampere_", "cutlass_", "cutlass3x_", "maxwell_", "nvjet_", "turing_", "volta_"];

/// `word` is the outermost namespace of a name, or the whole of one that has none.
pub(super) fn is_library_word(word: &str) -> bool {
    NAMESPACES.contains(&word)
        || PRODUCTS.iter().chain(&GENERATED).any(|start| word.starts_with(start))
        || word.starts_with("sm") && word.contains("_xmma_")
}

/// Whether a library defines this kernel. It demangles nothing, since a file may have 100,000.
pub fn is_library_symbol(symbol: &str) -> bool {
    let symbol = super::without_static_prefix(symbol);
    let Some(mangled) = symbol.strip_prefix("_Z") else { return is_library_word(symbol) };
    let counted = mangled.trim_start_matches(['N', 'K', 'L']);
    let rest = counted.trim_start_matches(|it: char| it.is_ascii_digit());
    let length = counted[..counted.len() - rest.len()].parse().ok();
    length.and_then(|length| rest.get(..length)).is_some_and(is_library_word)
}

/// Whether it is one of NVIDIA's or PyTorch's shared libraries or archives.
pub fn is_library_file(path: &str) -> bool {
    let name = path.rsplit('/').next().and_then(|name| name.strip_prefix("lib"));
    name.is_some_and(|name| PRODUCTS.iter().chain(&["torch_"]).any(|it| name.starts_with(it)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_outermost_name_counts() {
        for (symbol, expected) in [
            ("_ZN3cub17CUB_200802_SM_90011EmptyKernelIvEEvv", true),
            ("_Z17ncclDevKernel_AllPv", true),
            ("ampere_sgemm_128x64_nn", true),
            ("_Z4seedP17curandStateXORWOW", false),
            ("_ZN3app3cub4stepEv", false),
            ("_ZN4cube4stepEv", false),
            ("_Z99short", false),
            ("attention", false),
        ] {
            assert_eq!(is_library_symbol(symbol), expected, "{symbol}");
        }
    }
}
