// Kernels built on CUB, cooperative groups, libcu++ and the tensor cores.
#include <cooperative_groups.h>
#include <cooperative_groups/reduce.h>
#include <cub/block/block_load.cuh>
#include <cub/block/block_radix_sort.cuh>
#include <cub/block/block_reduce.cuh>
#include <cub/block/block_store.cuh>
#include <cuda/barrier>
#include <mma.h>

namespace cg = cooperative_groups;

__global__ void sort_tiles(unsigned short* keys, int bits) {
  using Sort = cub::BlockRadixSort<unsigned short, 64, 2>;
  __shared__ typename Sort::TempStorage storage;
  unsigned short mine[2];
  unsigned short* tile = keys + blockIdx.x * 128;
  cub::LoadDirectBlocked(threadIdx.x, tile, mine);
  Sort(storage).Sort(mine, 0, bits);
  cub::StoreDirectBlocked(threadIdx.x, tile, mine);
}

__global__ void column_moments(const float* data, float2* moments, int rows, int columns) {
  using Reduce = cub::BlockReduce<float, 128>;
  __shared__ typename Reduce::TempStorage storage;
  float sum = 0.f;
  float squares = 0.f;
  for (int row = threadIdx.x; row < rows; row += 128) {
    float value = data[row * columns + blockIdx.x];
    sum += value;
    squares += value * value;
  }
  sum = Reduce(storage).Sum(sum);
  __syncthreads();
  squares = Reduce(storage).Sum(squares);
  if (threadIdx.x == 0) {
    float mean = sum / rows;
    moments[blockIdx.x] = make_float2(mean, squares / rows - mean * mean);
  }
}

__global__ void power_iteration(const float* matrix, float* x, float* y, float* norm, int n,
                                int steps) {
  cg::grid_group grid = cg::this_grid();
  auto warp = cg::tiled_partition<32>(cg::this_thread_block());
  int row = grid.thread_rank() / 32;
  for (int step = 0; step < steps; ++step) {
    float dot = 0.f;
    for (int i = warp.thread_rank(); i < n; i += 32)
      dot += matrix[row * n + i] * x[i];
    dot = cg::reduce(warp, dot, cg::plus<float>());
    if (warp.thread_rank() == 0) {
      y[row] = dot;
      atomicAdd(&norm[step], dot * dot);
    }
    grid.sync();
    if (warp.thread_rank() == 0)
      x[row] = y[row] * rsqrtf(norm[step]);
    grid.sync();
  }
}

__global__ void staged_smooth(const float* in, float* out, int tiles) {
  __shared__ alignas(16) float tile[256];
#pragma nv_diag_suppress static_var_with_dynamic_init
  __shared__ cuda::barrier<cuda::thread_scope_block> ready;
  auto block = cg::this_thread_block();
  if (block.thread_rank() == 0)
    init(&ready, block.size());
  block.sync();
  for (int t = blockIdx.x; t < tiles; t += gridDim.x) {
    cuda::memcpy_async(&tile[threadIdx.x], in + t * 256 + threadIdx.x, sizeof(float), ready);
    ready.arrive_and_wait();
    float left = tile[(threadIdx.x + 255) % 256];
    float right = tile[(threadIdx.x + 1) % 256];
    out[t * 256 + threadIdx.x] = 0.25f * (left + right) + 0.5f * tile[threadIdx.x];
    ready.arrive_and_wait();
  }
}

__global__ void tensor_gemm(const __half* a, const __half* b, float* c, int n, int k, float beta) {
  using namespace nvcuda::wmma;
  int row = blockIdx.y * 16;
  int col = (blockIdx.x * blockDim.x + threadIdx.x) / 32 * 16;
  fragment<matrix_a, 16, 16, 16, __half, row_major> left;
  fragment<matrix_b, 16, 16, 16, __half, col_major> right;
  fragment<accumulator, 16, 16, 16, float> sum, old;
  fill_fragment(sum, 0.f);
  for (int i = 0; i < k; i += 16) {
    load_matrix_sync(left, a + row * k + i, k);
    load_matrix_sync(right, b + col * k + i, k);
    mma_sync(sum, left, right, sum);
  }
  load_matrix_sync(old, c + row * n + col, n, mem_row_major);
  for (int i = 0; i < sum.num_elements; ++i)
    sum.x[i] += beta * old.x[i];
  store_matrix_sync(c + row * n + col, sum, n, mem_row_major);
}
