// A cp.async pipeline whose consumers hold two stages at once. It hangs unless `Fixed`.
#include <cuda_pipeline_primitives.h>

#include "cutlass_pipeline.cuh"

// Warp 0 loads. The others subtract each frame from the next, so they release a stage one step late.
template <bool Fixed>
__global__ void __launch_bounds__(160) frame_deltas(const float *frames, float *out, int count) {
  using Pipeline = cutlass::PipelineAsync<3>;
  auto &storage = shared_storage<Pipeline::SharedStorage>();
  __shared__ alignas(16) float tiles[3][TILE];
  bool is_producer = cutlass::canonical_warp_idx_sync() == 0;
  Pipeline::Params params;
  params.role = is_producer ? Pipeline::ThreadCategory::Producer : Pipeline::ThreadCategory::Consumer;
  params.producer_arv_count = 32;
  params.consumer_arv_count = 128;
  Pipeline pipeline(storage, params);
  __syncthreads();
  int first = blockIdx.x * count;
  if (is_producer) {
    auto state = cutlass::make_producer_start_state<Pipeline>();
    CUTLASS_PRAGMA_NO_UNROLL
    for (int frame = first; frame < first + count; ++frame, ++state) {
      pipeline.producer_acquire(state);
      __pipeline_memcpy_async(tiles[state.index()] + threadIdx.x * 4, frames + frame * TILE + threadIdx.x * 4, 16);
      cutlass::arch::cpasync_barrier_arrive_noinc(pipeline.producer_get_barrier(state));
    }
    pipeline.producer_tail(state);  // @drained
    return;
  }
  Pipeline::PipelineState read, held;
  int column = threadIdx.x - 32;
  pipeline.consumer_wait(read);
  CUTLASS_PRAGMA_NO_UNROLL
  for (int frame = first + 1; frame < first + count; ++frame, ++held) {
    ++read;
    pipeline.consumer_wait(read);
    out[frame * TILE + column] = tiles[read.index()][column] - tiles[held.index()][column];
    pipeline.consumer_release(held);
  }
  if (Fixed) pipeline.consumer_release(held);  // @last_release
}

void *kernels[] = {(void *)frame_deltas<false>, (void *)frame_deltas<true>};
