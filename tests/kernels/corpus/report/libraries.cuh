// Kernels built on CUB, cooperative groups, libcu++ and the tensor cores.
#include <cooperative_groups.h>
#include <cooperative_groups/scan.h>
#include <cub/block/block_load.cuh>
#include <cub/block/block_scan.cuh>
#include <cub/warp/warp_merge_sort.cuh>
#include <cuda/atomic>
#include <cuda_pipeline.h>
#include <mma.h>

namespace cg = cooperative_groups;

__global__ void compact_positive(const int* in, int* out, int* out_count, int count) {
  using Load = cub::BlockLoad<int, 128, 4, cub::BLOCK_LOAD_WARP_TRANSPOSE>;
  using Scan = cub::BlockScan<int, 128>;
  __shared__ union {
    typename Load::TempStorage load;
    typename Scan::TempStorage scan;
  } storage;
  __shared__ int base;
  int items[4], keep[4], place[4], kept;
  int first = blockIdx.x * 512;
  Load(storage.load).Load(in + first, items, count - first, 0);
  for (int i = 0; i < 4; ++i)
    keep[i] = items[i] > 0;
  __syncthreads();
  Scan(storage.scan).ExclusiveSum(keep, place, kept);
  if (threadIdx.x == 0)
    base = atomicAdd(out_count, kept);
  __syncthreads();
  for (int i = 0; i < 4; ++i)
    if (keep[i])
      out[base + place[i]] = items[i];
}

struct Descending {
  __device__ bool operator()(float a, float b) const { return a > b; }
};

__global__ void top_scores(const float* scores, float* top, int keep) {
  using Sort = cub::WarpMergeSort<float, 2, 8>;
  __shared__ typename Sort::TempStorage storage[16];
  int group = threadIdx.x / 8;
  int row = blockIdx.x * 16 + group;
  float mine[2];
  cub::LoadDirectBlocked(threadIdx.x % 8, scores + row * 16, mine);
  Sort(storage[group]).Sort(mine, Descending());
  for (int i = 0; i < 2; ++i) {
    int rank = threadIdx.x % 8 * 2 + i;
    if (rank < keep)
      top[row * keep + rank] = mine[i];
  }
}

__global__ void shortest_paths(const int3* edges, int count, int* distance, int* changed,
                               int* log, int* log_size) {
  cg::grid_group grid = cg::this_grid();
  for (int round = 0;; ++round) {
    for (int i = grid.thread_rank(); i < count; i += grid.size()) {
      int3 edge = edges[i];
      int through = distance[edge.x] + edge.z;
      if (through < atomicMin(&distance[edge.y], through)) {
        cg::coalesced_group active = cg::coalesced_threads();
        int first;
        if (active.thread_rank() == 0)
          first = atomicAdd(log_size, active.size());
        log[active.shfl(first, 0) + active.thread_rank()] = edge.y;
        changed[round] = 1;
      }
    }
    grid.sync();
    if (!changed[round]) break;
  }
}

__global__ void pipelined_prefix(const float4* in, float* out, int tiles, int* published) {
  __shared__ float4 stages[2][32];
  auto warp = cg::tiled_partition<32>(cg::this_thread_block());
  cuda::atomic_ref<int, cuda::thread_scope_device> progress(*published);
  while (progress.load(cuda::memory_order_acquire) < blockIdx.x) {
  }
  __pipeline_memcpy_async(&stages[0][threadIdx.x], in + threadIdx.x, 16);
  __pipeline_commit();
  float carry = 0.f;
  for (int t = 0; t < tiles; ++t) {
    if (t + 1 < tiles)
      __pipeline_memcpy_async(&stages[(t + 1) % 2][threadIdx.x], in + t * 32 + 32 + threadIdx.x, 16);
    __pipeline_commit();
    __pipeline_wait_prior(1);
    float4 v = stages[t % 2][threadIdx.x];
    float prefix = cg::inclusive_scan(warp, v.x + v.y + v.z + v.w);
    out[t * 32 + threadIdx.x] = carry + prefix;
    carry += warp.shfl(prefix, 31);
  }
  if (warp.thread_rank() == 0)
    progress.fetch_add(1, cuda::memory_order_release);
}

__global__ void tensor_dense_relu(const signed char* x, const signed char* weights,
                                  const int* bias, signed char* y, int depth, int shift) {
  using namespace nvcuda::wmma;
  __shared__ int result[16][16];
  fragment<matrix_a, 16, 16, 16, signed char, row_major> inputs;
  fragment<matrix_b, 16, 16, 16, signed char, col_major> filter;
  fragment<accumulator, 16, 16, 16, int> sum;
  fill_fragment(sum, 0);
  for (int i = 0; i < depth; i += 16) {
    load_matrix_sync(inputs, x + blockIdx.x * 16 * depth + i, depth);
    load_matrix_sync(filter, weights + i, depth);
    mma_sync(sum, inputs, filter, sum);
  }
  store_matrix_sync(&result[0][0], sum, 16, mem_row_major);
  __syncwarp();
  for (int i = threadIdx.x; i < 256; i += 32) {
    int value = (result[i / 16][i % 16] + bias[i % 16]) >> shift;
    y[blockIdx.x * 256 + i] = min(max(value, 0), 127);
  }
}
