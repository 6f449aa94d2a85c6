#include <flashinfer/page.cuh>
#include <flashinfer/pos_enc.cuh>

using namespace flashinfer;

void *kernels[] = {
    (void *)BatchQKApplyRotaryKernel<false, 128, 8, 16, half, int>,
    (void *)BatchQKApplyRotaryPosIdsCosSinCacheKernel<true, 128, 8, 16, nv_bfloat16, int>,
    (void *)RopeQuantizeKernel<false, 16, 4, half, int, __nv_fp8_e4m3>,
    (void *)AppendPagedKVCacheKernel<128, 8, half, int>,
    (void *)AppendPagedKVMlaCacheKernel<512, 64, 2, nv_bfloat16, int>,
};
