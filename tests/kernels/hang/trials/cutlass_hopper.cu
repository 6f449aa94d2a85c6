// A multicast pipeline, and a pipeline with a block-wide helper. Each hangs unless `Fixed`.
#include "cute/arch/cluster_sm90.hpp"
#include "cutlass_pipeline.cuh"

__device__ inline void load_for_pair(void *to, const void *from, uint32_t bytes, uint64_t *barrier) {
  asm volatile("cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes.multicast::cluster [%0], [%1], %2, [%3], %4;"
               ::"r"(shared_address(to)), "l"(from), "r"(bytes), "r"(shared_address(barrier)), "h"(uint16_t(3)) : "memory");
}

// Causal attention. Each block of a pair loads half of every key tile for both.
template <bool Fixed>
__global__ void __cluster_dims__(2, 1, 1) __launch_bounds__(256) causal_pair(const float *keys, float *out, int prefix) {
  using Pipeline = cutlass::PipelineTmaAsync<2>;
  auto &storage = shared_storage<Pipeline::SharedStorage>();
  __shared__ alignas(128) float tiles[2][TILE];
  Pipeline pipeline(storage, tma_params<Pipeline>(sizeof tiles[0]), cute::Shape<cute::_2, cute::_1, cute::_1>{});
  cute::cluster_sync();
  int diagonal = prefix + blockIdx.x, last = Fixed ? prefix + (blockIdx.x | 1) : diagonal;
  if (threadIdx.x == 0) {
    auto state = cutlass::make_producer_start_state<Pipeline>();
    int half = cute::block_rank_in_cluster() * TILE / 2;
    CUTLASS_PRAGMA_NO_UNROLL
    for (int step = 0; step <= last; ++step, ++state) {
      pipeline.producer_acquire(state);
      load_for_pair(tiles[state.index()] + half, keys + step * TILE + half, TILE * 2, pipeline.producer_get_barrier(state));
    }
    pipeline.producer_tail(state);
  } else if (threadIdx.x >= 128) {
    Pipeline::PipelineState state;
    float sum = 0;
    CUTLASS_PRAGMA_NO_UNROLL
    for (int step = 0; step <= last; ++step, ++state) {
      pipeline.consumer_wait(state);  // @keys_full
      if (step <= diagonal) sum += tiles[state.index()][threadIdx.x - 128];
      pipeline.consumer_release(state);
    }
    out[blockIdx.x * 128 + threadIdx.x - 128] = sum;
  }
  __syncwarp();
  cute::cluster_sync();
}

// Over the first 128 threads. It comes from a kernel that had no others.
template <bool Fixed>
__device__ __noinline__ float sum_of_group(float value, float *sums) {
  for (int distance = 16; distance > 0; distance /= 2) value += __shfl_xor_sync(~0u, value, distance);
  if (threadIdx.x % 32 == 0) sums[threadIdx.x / 32] = value;
  if (Fixed) NamedBarrier::sync(128, 0u);
  if (!Fixed) __syncthreads();  // @block_meets
  return sums[0] + sums[1] + sums[2] + sums[3];
}

// Warp 4 loads rows, and the others normalize them.
template <bool Fixed>
__global__ void __launch_bounds__(160) fused_norm(const float4 *in, float *out, int rows) {
  using Pipeline = cutlass::PipelineAsync<2>;
  auto &storage = shared_storage<Pipeline::SharedStorage>();
  __shared__ alignas(16) float tiles[2][TILE], sums[2][4];
  bool is_producer = cutlass::canonical_warp_idx_sync() == 4;
  Pipeline::Params params;
  params.role = is_producer ? Pipeline::ThreadCategory::Producer : Pipeline::ThreadCategory::Consumer;
  params.producer_arv_count = 32;
  params.consumer_arv_count = 128;
  Pipeline pipeline(storage, params);
  __syncthreads();
  int first = blockIdx.x * rows;
  if (is_producer) {
    auto state = cutlass::make_producer_start_state<Pipeline>();
    CUTLASS_PRAGMA_NO_UNROLL
    for (int row = first; row < first + rows; ++row, ++state) {
      pipeline.producer_acquire(state);  // @row_free
      reinterpret_cast<float4 *>(tiles[state.index()])[threadIdx.x - 128] = in[row * 32 + threadIdx.x - 128];
      pipeline.producer_commit(state);
    }
    pipeline.producer_tail(state);
    return;
  }
  Pipeline::PipelineState state;
  CUTLASS_PRAGMA_NO_UNROLL
  for (int row = first; row < first + rows; ++row, ++state) {
    pipeline.consumer_wait(state);
    float value = tiles[state.index()][threadIdx.x];
    pipeline.consumer_release(state);
    out[row * TILE + threadIdx.x] = value - sum_of_group<Fixed>(value, sums[row & 1]) / TILE;
  }
}

void *kernels[] = {(void *)causal_pair<false>, (void *)causal_pair<true>, (void *)fused_norm<false>, (void *)fused_norm<true>};
