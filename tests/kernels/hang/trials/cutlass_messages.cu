// Messages through CUTLASS's pipelines and cluster barriers. Each kernel hangs unless `Fixed`.
#include "cutlass_pipeline.cuh"

// Warp 4 draws tiles for the others. A tile past the end tells them to stop.
template <bool Fixed>
__global__ void __launch_bounds__(160) tile_scheduler(int *next_tile, float *out, int tiles) {
  using Pipeline = cutlass::PipelineAsync<2>;
  auto &storage = shared_storage<Pipeline::SharedStorage>();
  __shared__ int drawn[2];
  Pipeline::Params params;
  params.role = threadIdx.x >= 128 ? Pipeline::ThreadCategory::Producer : Pipeline::ThreadCategory::Consumer;
  params.producer_arv_count = 1;
  params.consumer_arv_count = 128;
  Pipeline pipeline(storage, params);
  __syncthreads();
  if (threadIdx.x == 128) {
    for (auto write = cutlass::make_producer_start_state<Pipeline>();; ++write) {
      int tile = atomicAdd(next_tile, 1);
      if (!Fixed && tile >= tiles) break;
      pipeline.producer_acquire(write);
      drawn[write.index()] = tile;
      pipeline.producer_commit(write);
      if (tile >= tiles) break;
    }
  } else if (threadIdx.x < 128) {
    for (Pipeline::PipelineState read;; ++read) {
      pipeline.consumer_wait(read);  // @tile_known
      int tile = drawn[read.index()];
      pipeline.consumer_release(read);
      if (tile >= tiles) break;
      out[tile * TILE + threadIdx.x] += 1;
    }
  }
}

// Both blocks of a pair tell its leader that their halves are staged, and the leader adds them.
template <bool Fixed>
__global__ void __cluster_dims__(2, 1, 1) __launch_bounds__(128) paired_halves(const float *in, float *out) {
  auto &staged = shared_storage<cutlass::arch::ClusterBarrier>();
  __shared__ float half[TILE];
  bool is_leader = cute::block_rank_in_cluster() == 0;
  if (threadIdx.x == 0) staged.init(256);
  cutlass::arch::fence_barrier_init();
  cute::cluster_sync();
  half[threadIdx.x] = in[blockIdx.x * TILE + threadIdx.x];  // @stage_half
  staged.arrive(0u, true);
  if (!Fixed || is_leader) staged.wait(0);  // @halves_staged
  if (is_leader) {
    auto *other = static_cast<float *>(__cluster_map_shared_rank(half, 1));
    out[blockIdx.x / 2 * TILE + threadIdx.x] = half[threadIdx.x] + other[threadIdx.x];
  }
  cute::cluster_sync();
}

void *kernels[] = {
    (void *)tile_scheduler<false>, (void *)tile_scheduler<true>, (void *)paired_halves<false>, (void *)paired_halves<true>,
};
