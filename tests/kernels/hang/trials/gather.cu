// A gather through cp.async that completes on an mbarrier. It hangs unless `Fixed`.
#include <cuda_pipeline_primitives.h>

#include "mbarrier.cuh"

__device__ __noinline__ void await_rows(uint64_t *landed) {
  mbarrier_wait(landed, 0);  // @rows_landed
}

// Without `.noinc`, a copy's arrival is added to those that are pending, and counts for nothing.
template <bool Fixed>
__global__ void gather_rows(const float4 *table, const int *indices, float *out) {
  __shared__ float4 rows[64];
  __shared__ uint64_t landed;
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (threadIdx.x == 0) mbarrier_init(&landed, blockDim.x);
  __syncthreads();
  __pipeline_memcpy_async(rows + threadIdx.x, table + indices[i], 16);
  if (Fixed) asm volatile("cp.async.mbarrier.arrive.noinc.shared.b64 [%0];" ::"r"(shared_address(&landed)) : "memory");
  if (!Fixed) asm volatile("cp.async.mbarrier.arrive.shared.b64 [%0];" ::"r"(shared_address(&landed)) : "memory");
  await_rows(&landed);
  out[i] = rows[threadIdx.x].x * rows[63 - threadIdx.x].y;
}

void *kernels[] = {(void *)gather_rows<false>, (void *)gather_rows<true>};
