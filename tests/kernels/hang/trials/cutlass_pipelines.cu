// Warp-specialized kernels on CUTLASS's pipelines. Each hangs unless `Fixed`.
#include "cutlass_pipeline.cuh"

// Rows are padded to whole tiles.
template <bool Fixed>
__global__ void __launch_bounds__(256) row_sums(const float *rows, float *sums, int k, int pitch) {
  using Pipeline = cutlass::PipelineTmaAsync<3>;
  auto &storage = shared_storage<Pipeline::SharedStorage>();
  __shared__ alignas(128) float tiles[3][TILE];
  Pipeline pipeline(storage, tma_params<Pipeline>(sizeof tiles[0]), Alone{});
  __syncthreads();
  if (threadIdx.x == 0) {
    auto state = cutlass::make_producer_start_state<Pipeline>();
    int steps = Fixed ? (k + TILE - 1) / TILE : k / TILE;
    CUTLASS_PRAGMA_NO_UNROLL
    for (int step = 0; step < steps; ++step, ++state) {
      pipeline.producer_acquire(state);
      bulk_load(tiles[state.index()], rows + blockIdx.x * pitch + step * TILE, sizeof tiles[0], pipeline.producer_get_barrier(state));
    }
    pipeline.producer_tail(state);
  } else if (threadIdx.x >= 128) {
    Pipeline::PipelineState state;
    float sum = 0;
    CUTLASS_PRAGMA_NO_UNROLL
    for (int done = 0; done < k; done += TILE, ++state) {
      auto token = pipeline.consumer_try_wait(state);
      pipeline.consumer_wait(state, token);  // @row_full
      if (done + threadIdx.x - 128 < k) sum += tiles[state.index()][threadIdx.x - 128];
      pipeline.consumer_release(state);
    }
    sums[blockIdx.x * 128 + threadIdx.x - 128] = sum;
  }
}

// `zeros` is null for symmetric quantization.
template <bool Fixed>
__global__ void __launch_bounds__(256) dequantize(const int *weights, const int *zeros, int *out, int steps) {
  using Pipeline = cutlass::PipelineTmaAsync<4>;
  auto &storage = shared_storage<Pipeline::SharedStorage>();
  __shared__ alignas(128) int tiles[4][TILE], offsets[4][4];
  uint32_t bytes = sizeof tiles[0] + (Fixed && !zeros ? 0 : sizeof offsets[0]);
  Pipeline pipeline(storage, tma_params<Pipeline>(bytes), Alone{});
  __syncthreads();
  if (threadIdx.x == 0) {
    auto state = cutlass::make_producer_start_state<Pipeline>();
    CUTLASS_PRAGMA_NO_UNROLL
    for (int step = 0; step < steps; ++step, ++state) {
      pipeline.producer_acquire(state);
      auto *full = pipeline.producer_get_barrier(state);
      bulk_load(tiles[state.index()], weights + step * TILE, sizeof tiles[0], full);
      if (zeros) bulk_load(offsets[state.index()], zeros + step * 4, sizeof offsets[0], full);
    }
    pipeline.producer_tail(state);
  } else if (threadIdx.x >= 128) {
    Pipeline::PipelineState state;
    int column = threadIdx.x - 128;
    CUTLASS_PRAGMA_NO_UNROLL
    for (int step = 0; step < steps; ++step, ++state) {
      pipeline.consumer_wait(state);  // @weights_full
      int zero = zeros ? offsets[state.index()][column / 32] : 8;
      out[(blockIdx.x * steps + step) * TILE + column] = tiles[state.index()][column] - zero;
      pipeline.consumer_release(state);
    }
  }
}

// Two warp groups take turns at the tensor cores through named barriers 0 and 1. Warp 8 loads.
template <bool Fixed>
__global__ void __launch_bounds__(288) alternate(const float *keys, float *out, int steps) {
  using Pipeline = cutlass::PipelineAsync<2>;
  auto &storage = shared_storage<Pipeline::SharedStorage>();
  __shared__ float tiles[2][32];
  int group = cutlass::canonical_warp_group_idx(), lane = threadIdx.x % 32;
  Pipeline::Params params;
  params.role = group == 2 ? Pipeline::ThreadCategory::Producer : Pipeline::ThreadCategory::Consumer;
  params.producer_arv_count = 32;
  params.consumer_arv_count = 256;
  Pipeline pipeline(storage, params);
  __syncthreads();
  if (group == 2) {
    auto state = cutlass::make_producer_start_state<Pipeline>();
    CUTLASS_PRAGMA_NO_UNROLL
    for (int step = 0; step < steps; ++step, ++state) {
      pipeline.producer_acquire(state);
      tiles[state.index()][lane] = keys[step * 32 + lane];
      pipeline.producer_commit(state);
    }
    pipeline.producer_tail(state);
    return;
  }
  // The last consumer gives the first its first turn. Consumers were once numbered from 1.
  if (group == (Fixed ? 1 : 2)) NamedBarrier::arrive(256, 0u);
  Pipeline::PipelineState state;
  float best = 0;
  CUTLASS_PRAGMA_NO_UNROLL
  for (int step = 0; step < steps; ++step, ++state) {
    pipeline.consumer_wait(state);
    NamedBarrier::sync(256, uint32_t(group));  // @turn
    best = fmaxf(best, tiles[state.index()][lane] * threadIdx.x);
    NamedBarrier::arrive(256, uint32_t(1 - group));
    pipeline.consumer_release(state);
  }
  out[blockIdx.x * 256 + threadIdx.x] = best;
}

// Two warp groups share one staging buffer, in turns. A batch ends when both have stored its tiles.
template <bool Fixed>
__global__ void __launch_bounds__(256) sparse_tiles(const int *is_present, float *out, int batches, int tiles) {
  using Order = cutlass::OrderedSequenceBarrier<1, 2>;
  auto &storage = shared_storage<Order::SharedStorage>();
  __shared__ float staging[TILE];
  uint32_t group = cutlass::canonical_warp_group_idx(), column = threadIdx.x % 128;
  Order::Params params;
  params.group_id = group;
  params.group_size = 128;
  Order order(storage, params);
  __syncthreads();
  CUTLASS_PRAGMA_NO_UNROLL
  for (int batch = 0; batch < batches; ++batch) {
    CUTLASS_PRAGMA_NO_UNROLL
    for (int tile = batch * tiles + group; tile < (batch + 1) * tiles; tile += 2) {
      if (!Fixed && !is_present[tile]) continue;
      order.wait();  // @order
      if (!Fixed || is_present[tile]) {
        staging[column] = tile + column;
        NamedBarrier::sync(128, group);
        out[tile * TILE + column] = staging[127 - column];
      }
      order.arrive();
    }
    NamedBarrier::sync(256, 2u);  // @batch_end
  }
}

void *kernels[] = {
    (void *)row_sums<false>,  (void *)row_sums<true>,  (void *)dequantize<false>,   (void *)dequantize<true>,
    (void *)alternate<false>, (void *)alternate<true>, (void *)sparse_tiles<false>, (void *)sparse_tiles<true>,
};
