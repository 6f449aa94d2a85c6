// Kernels on CUTLASS's accumulator pipeline and tensor memory allocator. Each hangs unless `Fixed`.
#include "cutlass_pipeline.cuh"
// These need the headers above.
#include "cute/arch/tmem_allocator_sm100.hpp"
#include "cutlass/pipeline/sm100_pipeline.hpp"

// A grouped GEMM. Warp 4 commits accumulators, and each other warp stores 32 of their rows.
template <bool Fixed>
__global__ void __launch_bounds__(160) ragged_experts(const int *tokens, float *out, int experts) {
  using Pipeline = cutlass::PipelineUmmaAsync<2>;
  auto &storage = shared_storage<Pipeline::SharedStorage>();
  int warp = cutlass::canonical_warp_idx_sync(), first = blockIdx.x * experts;
  Pipeline::Params params;
  params.role = warp == 4 ? Pipeline::ThreadCategory::Producer : Pipeline::ThreadCategory::Consumer;
  params.producer_arv_count = 1;
  params.consumer_arv_count = 128;
  Pipeline pipeline(storage, params, Alone{});
  __syncthreads();
  if (warp == 4) {
    auto state = cutlass::make_producer_start_state<Pipeline>();
    CUTLASS_PRAGMA_NO_UNROLL
    for (int expert = first; expert < first + experts; ++expert, ++state) {
      pipeline.producer_acquire(state);  // @accumulator_free
      pipeline.producer_commit(state);
    }
    pipeline.producer_tail(state);
    return;
  }
  Pipeline::PipelineState state;
  CUTLASS_PRAGMA_NO_UNROLL
  for (int expert = first; expert < first + experts; ++expert, ++state) {
    pipeline.consumer_wait(state);  // @accumulator_full
    int rows = tokens[expert];
    if (!Fixed && warp * 32 >= rows) continue;
    if (threadIdx.x < rows) out[expert * TILE + threadIdx.x] = state.index();
    pipeline.consumer_release(state);
  }
}

// It was made persistent by a loop around its allocation.
template <bool Fixed>
__global__ void __launch_bounds__(128) persistent_tiles(uint32_t *out, int tiles) {
  __shared__ uint32_t accumulator;
  cute::TMEM::Allocator1Sm allocator;
  bool is_owner = cutlass::canonical_warp_idx_sync() == 0;
  CUTLASS_PRAGMA_NO_UNROLL
  for (int tile = blockIdx.x; tile < tiles; tile += gridDim.x) {
    if (is_owner) allocator.allocate(256, &accumulator);  // @allocate
    __syncthreads();
    out[tile * TILE + threadIdx.x] = accumulator + threadIdx.x;
    __syncthreads();
    if (Fixed && is_owner) allocator.free(accumulator, 256);
  }
  if (is_owner) allocator.release_allocation_lock();
  if (!Fixed && is_owner) allocator.free(accumulator, 256);
}

void *kernels[] = {
    (void *)ragged_experts<false>, (void *)ragged_experts<true>, (void *)persistent_tiles<false>, (void *)persistent_tiles<true>,
};
