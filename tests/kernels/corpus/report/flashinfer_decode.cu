#include <flashinfer/attention/decode.cuh>
#include <flashinfer/attention/default_decode_params.cuh>
#include <flashinfer/attention/variants.cuh>

using namespace flashinfer;

void *kernels[] = {
    (void *)BatchDecodeWithPagedKVCacheKernel<PosEncodingMode::kNone, 2, 1, 8, 16, 4, 2,
                                              DefaultAttention<false, true, false, false>,
                                              BatchDecodeParams<half, half, half, int>>,
    (void *)SingleDecodeWithKVCacheKernel<PosEncodingMode::kRoPELlama, 2, 1, 8, 16, 8, 1,
                                          DefaultAttention<false, false, true, false>,
                                          SingleDecodeParams<nv_bfloat16, nv_bfloat16, nv_bfloat16>>,
};
