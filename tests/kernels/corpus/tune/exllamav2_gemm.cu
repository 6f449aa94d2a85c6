#include <cuda_fp16.h>

#include <cstdint>
#include <cstdio>

#include "config.h"
#include "cuda/q_gemm_kernel.cuh"
#include "cuda/q_gemm_kernel_gptq.cuh"

void *kernels[] = {
    (void *)gemm_half_q_half_kernel<1, 0b10111110, false, false, 32>,
    (void *)gemm_half_q_half_kernel<2, 0b00001110, true, true, 64>,
    (void *)gemm_half_q_half_gptq_kernel<3, false, false>,
};
