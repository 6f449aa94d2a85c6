// Persistent and ping-pong schedules on CUTLASS's pipelines. Each hangs unless `Fixed`.
#include "cutlass_pipeline.cuh"

// A persistent convolution, with one stage for each of a filter's taps.
template <bool Fixed>
__global__ void __launch_bounds__(256) filter_taps(const float *in, float *out, int tiles, int taps) {
  using Pipeline = cutlass::PipelineTmaAsync<4>;
  auto &storage = shared_storage<Pipeline::SharedStorage>();
  __shared__ alignas(128) float rows[4][TILE];
  Pipeline pipeline(storage, tma_params<Pipeline>(sizeof rows[0]), Alone{});
  __syncthreads();
  if (threadIdx.x == 0) {
    auto write = cutlass::make_producer_start_state<Pipeline>();
    for (int tile = blockIdx.x; tile < tiles; tile += gridDim.x) {
      CUTLASS_PRAGMA_NO_UNROLL
      for (int tap = 0; tap < taps; ++tap, ++write) {
        pipeline.producer_acquire(write);  // @tap_free
        bulk_load(rows[write.index()], in + (tile + tap) * TILE, sizeof rows[0], pipeline.producer_get_barrier(write));
      }
    }
    pipeline.producer_tail(write);
  } else if (threadIdx.x >= 128) {
    Pipeline::PipelineState start;
    for (int tile = blockIdx.x; tile < tiles; tile += gridDim.x) {
      auto read = start;
      float sum = 0;
      CUTLASS_PRAGMA_NO_UNROLL
      for (int tap = 0; tap < taps; ++tap, ++read) {
        pipeline.consumer_wait(read);  // @tap_full
        sum += rows[read.index()][threadIdx.x - 128];
        pipeline.consumer_release(read);
      }
      out[tile * TILE + threadIdx.x - 128] = sum;  // @tile_stored
      if (Fixed) start.advance(taps);
    }
  }
}

// Two warp groups consume alternate stages. They once shared each of them.
template <bool Fixed>
__global__ void __launch_bounds__(384) ping_pong(const float *in, float *out, int steps) {
  using Pipeline = cutlass::PipelineTmaAsync<4>;
  auto &storage = shared_storage<Pipeline::SharedStorage>();
  __shared__ alignas(128) float rows[4][TILE];
  auto params = tma_params<Pipeline>(sizeof rows[0]);
  params.num_consumers = Fixed ? 128 : 256;
  Pipeline pipeline(storage, params, Alone{});
  __syncthreads();
  if (threadIdx.x == 0) {
    auto write = cutlass::make_producer_start_state<Pipeline>();
    CUTLASS_PRAGMA_NO_UNROLL
    for (int step = 0; step < steps; ++step, ++write) {
      pipeline.producer_acquire(write);  // @half_free
      bulk_load(rows[write.index()], in + step * TILE, sizeof rows[0], pipeline.producer_get_barrier(write));
    }
    pipeline.producer_tail(write);
  } else if (threadIdx.x >= 128) {
    int group = threadIdx.x / 128 - 1;
    Pipeline::PipelineState read;
    read.advance(group);
    float best = 0;
    CUTLASS_PRAGMA_NO_UNROLL
    for (int step = group; step < steps; step += 2, read.advance(2)) {
      pipeline.consumer_wait(read);
      best = fmaxf(best, rows[read.index()][threadIdx.x % 128]);
      pipeline.consumer_release(read);
    }
    out[blockIdx.x * 256 + threadIdx.x - 128] = best;
  }
}

// Warp 0 reads the page table, so the loads have moved to warp 1.
template <bool Fixed>
__global__ void __launch_bounds__(256) paged_values(const int *table, const float *pool, float *out, int pages) {
  using Pipeline = cutlass::PipelineTmaAsync<2>;
  auto &storage = shared_storage<Pipeline::SharedStorage>();
  __shared__ alignas(128) float rows[2][TILE];
  __shared__ int frames[32];
  auto params = tma_params<Pipeline>(sizeof rows[0]);
  if (Fixed) params.is_leader = threadIdx.x == 32;
  Pipeline pipeline(storage, params, Alone{});
  if (threadIdx.x < pages) frames[threadIdx.x] = table[blockIdx.x * pages + threadIdx.x];
  __syncthreads();
  if (threadIdx.x == 32) {
    auto write = cutlass::make_producer_start_state<Pipeline>();
    CUTLASS_PRAGMA_NO_UNROLL
    for (int page = 0; page < pages; ++page, ++write) {
      pipeline.producer_acquire(write);
      bulk_load(rows[write.index()], pool + frames[page] * TILE, sizeof rows[0], pipeline.producer_get_barrier(write));
    }
    pipeline.producer_tail(write);
  } else if (threadIdx.x >= 128) {
    Pipeline::PipelineState read;
    float sum = 0;
    CUTLASS_PRAGMA_NO_UNROLL
    for (int page = 0; page < pages; ++page, ++read) {
      pipeline.consumer_wait(read);  // @page_full
      sum += rows[read.index()][threadIdx.x - 128];
      pipeline.consumer_release(read);
    }
    out[blockIdx.x * TILE + threadIdx.x - 128] = sum;
  }
}

void *kernels[] = {
    (void *)filter_taps<false>, (void *)filter_taps<true>,   (void *)ping_pong<false>,
    (void *)ping_pong<true>,    (void *)paged_values<false>, (void *)paged_values<true>,
};
