// A cuda::pipeline in which every thread both loads and computes. It hangs unless `Fixed`.
#include <cooperative_groups.h>
#include <cuda/pipeline>

// The ring was cut from three stages to two, to fit a smaller shared memory.
template <bool Fixed>
__global__ void prefetch_ring(const float *in, float *out, int batches) {
  constexpr int STAGES = 2, AHEAD = Fixed ? STAGES : 3;
  __shared__ cuda::pipeline_shared_state<cuda::thread_scope_block, STAGES> state;
  __shared__ float ring[STAGES][64];
  auto pipeline = cuda::make_pipeline(cooperative_groups::this_thread_block(), &state);
  float sum = 0;
#pragma unroll 1
  for (int batch = 0, fetched = 0; batch < batches; ++batch) {
#pragma unroll 1
    for (; fetched < batches && fetched < batch + AHEAD; ++fetched) {
      pipeline.producer_acquire();  // @stage_free
      cuda::memcpy_async(&ring[fetched % STAGES][threadIdx.x], in + fetched * 64 + threadIdx.x, cuda::aligned_size_t<4>(4), pipeline);
      pipeline.producer_commit();
    }
    pipeline.consumer_wait();
    sum += ring[batch % STAGES][threadIdx.x ^ 32];
    pipeline.consumer_release();
  }
  out[blockIdx.x * 64 + threadIdx.x] = sum;
}

void *kernels[] = {(void *)prefetch_ring<false>, (void *)prefetch_ring<true>};
