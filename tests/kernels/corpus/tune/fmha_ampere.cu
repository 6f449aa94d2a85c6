#include <cuda.h>

#include <fused_multihead_attention_kernel_1xN.h>
#include <fused_multihead_flash_attention_kernel.h>
#include <fused_multihead_flash_attention_kernel_noloop.h>
#include <fused_multihead_flash_attention_kernel_noloop_tiled.h>

using Params = bert::Fused_multihead_attention_params_v2;
constexpr unsigned CP_ASYNC = 0x7, NO_LOOP = 0x200, GRANULAR = 0x1000;
constexpr int CAUSAL = 3;

#ifdef WIDE_HEADS
__global__ void tiled(Params params) {
    using Traits = fmha::Kernel_traits_v2<fmha::Ampere_hmma_bf16_traits, 64, 128, 0, 64, 4, 1, 1,
                                          CP_ASYNC | NO_LOOP | GRANULAR>;
    fused_multihead_attention::device_flash_attention_nl_tiled<Traits>(params);
}
#else
__global__ void causal(Params params) {
    using Traits = fmha::Kernel_traits_v2<fmha::Ampere_hmma_fp32_traits, 32, 64, 0, 64, 4, 1, 1,
                                          CP_ASYNC | NO_LOOP, CAUSAL>;
    fused_multihead_attention::device_flash_attention_nl<Traits>(params);
}

__global__ void short_rows(Params params) {
    using Traits = fmha::Kernel_traits_v2<fmha::Ampere_hmma_fp16_traits, 128, 64, 0, 16, 1, 4, 1, CP_ASYNC>;
    fused_multihead_attention::device_1xN<Traits>(params);
}
#endif
