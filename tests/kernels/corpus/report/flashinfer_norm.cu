#include <flashinfer/norm.cuh>

using namespace flashinfer::norm;

void *kernels[] = {
    (void *)RMSNormKernel<8, half>,
    (void *)QKRMSNormKernel<4, nv_bfloat16>,
    (void *)FusedAddRMSNormKernel<8, nv_bfloat16>,
    (void *)FusedAddRMSNormQuantKernel<8, half, __nv_fp8_e4m3>,
};
