#include <cuda.h>
#include <cuda_bf16.h>
#include <cuda_fp8.h>

#include <string>

#include <deep_gemm/nvrtc_cutlass.cuh>

#include <deep_gemm/fp8_gemm_impl.cuh>

using namespace deep_gemm;

template <GemmType TYPE, class Input, int BLOCK_M, int BLOCK_N, int GROUPS, int STAGES, int MULTICAST>
void *gemm() {
    using Scheduler = typename SchedulerSelector<TYPE, 4096, 1536, BLOCK_M, BLOCK_N, 128, GROUPS, MULTICAST>::type;
    return (void *)fp8_gemm_kernel<4096, 1536, BLOCK_M, BLOCK_N, 128, GROUPS, STAGES, 128, 128, MULTICAST,
                                   Scheduler, Input>;
}

using Swapped = SchedulerSelectorSwapAB<GemmType::Normal, 4096, 1024, 128, 32, 128, 1, 1>::type;

void *kernels[] = {
    gemm<GemmType::Normal, NormalSchedulerInput, 128, 128, 1, 4, 2>(),
    gemm<GemmType::GroupedWithOffset, GroupedWithOffsetSchedulerInput, 64, 64, 8, 3, 1>(),
    (void *)fp8_gemm_kernel_swapAB<4096, 1024, 128, 32, 128, 1, 4, 128, 128, 1, Swapped, NormalSchedulerInputSwapAB>,
};
