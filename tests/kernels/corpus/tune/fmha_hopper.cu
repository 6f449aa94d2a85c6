#include <fused_multihead_attention_utils.h>

#include <fmha/hopper/gmma_descriptor.h>
#include <fmha/hopper/smem_tile.h>
#include <fmha/utils.h>

#include <fmha/hopper/compute_tile.h>

#include <fmha/warpspec/kernel_traits.h>

#include <fmha/warpspec/compute.h>
#include <fmha/warpspec/dma.h>

constexpr int CONSUMERS = 2, CAUSAL = 1, SLIDING = 2, PAGED = 2;
#ifdef PAGED_WINDOW
using Traits = fmha::ws::Kernel_traits<fmha::Hopper_hgmma_bf16_traits, 64, 128, 64, 0, 1, 2, CONSUMERS, 1, SLIDING,
                                       false, true, false, 2, PAGED, false, true, true>;
#else
using Traits = fmha::ws::Kernel_traits<fmha::Hopper_hgmma_bf16_traits, 64, 64, 128, 0, 1, 2, CONSUMERS, 1, CAUSAL,
                                       false, false, true, 1, 0, true>;
#endif

__global__ void __launch_bounds__(Traits::THREADS, 1)
    attention(const __grid_constant__ bert::Fused_multihead_attention_params_v2 params) {
    extern __shared__ char bytes[];
    auto *shared = (Traits::Shared *)fmha::align_1024(bytes);
    shared->init(threadIdx.x == 0);
    __syncthreads();
    int role = __shfl_sync(~0u, threadIdx.x / 128, 0), thread = threadIdx.x % 128;
    if (role < CONSUMERS) {
        asm volatile("setmaxnreg.inc.sync.aligned.u32 232;");
        fmha::ws::Compute<fmha::Hopper_hgmma_bf16_traits, Traits>().run(role, thread, shared, params);
        return;
    }
    asm volatile("setmaxnreg.dec.sync.aligned.u32 40;");
    if (thread >= 32) return;
#ifdef PAGED_WINDOW
    fmha::ws::DMA<Traits>::Device(thread == 0).run_separate_q_and_kv(params, shared);
#else
    fmha::ws::DMA<Traits>::Device(thread == 0).run_packed_qkv(params, shared);
#endif
}
