#include <flashinfer/attention/cascade.cuh>

#include <flashinfer/activation.cuh>

using namespace flashinfer;

__device__ float silu(const float &value) { return value / (1 + __expf(-value)); }

void *kernels[] = {
    (void *)MergeStateKernel<8, half, half>,
    (void *)MergeStatesKernel<8, nv_bfloat16, nv_bfloat16>,
    (void *)MergeStatesLargeNumIndexSetsKernel<8, 16, 8, 4, half, half>,
    (void *)PersistentVariableLengthAttentionSumKernel<8, 16, 8, 4, nv_bfloat16, nv_bfloat16, int>,
    (void *)activation::act_and_mul_kernel<half, silu, 8>,
};
