// Kernels on libcu++ and cooperative groups. Each hangs unless `Fixed`.
#include <cooperative_groups.h>
#include <cuda/atomic>
#include <cuda/barrier>

namespace cg = cooperative_groups;

template <bool Fixed>
__global__ void diffuse(float *cells, int n, int sweeps) {
  __shared__ cuda::barrier<cuda::thread_scope_block> barrier;
  __shared__ float tile[129];
  if (threadIdx.x == 0) init(&barrier, blockDim.x);
  __syncthreads();
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (!Fixed && i >= n) return;
  float value = i < n ? cells[i] : 0;
#pragma unroll 1
  for (int sweep = 0; sweep < sweeps; ++sweep) {
    tile[threadIdx.x + 1] = value;
    barrier.arrive_and_wait();  // @tile_written
    value = 0.5f * (value + tile[threadIdx.x]);
    barrier.arrive_and_wait();
  }
  if (i < n) cells[i] = value;
}

// Connected components. Hooking both ends of an edge makes each the other's parent.
template <bool Fixed>
__global__ void components(const int *partner, int *parent, int *label) {
  cg::grid_group grid = cg::this_grid();
  int vertex = grid.thread_rank(), other = partner[vertex];
  parent[vertex] = Fixed ? min(vertex, other) : other;
  grid.sync();
  int root = vertex;
  for (int next = parent[root]; next != root; next = parent[root]) root = next;  // @find_root
  grid.sync();
  label[vertex] = root;
}

using Counter = cuda::atomic_ref<int, cuda::thread_scope_device>;

// Two stages of a model, on two streams, with a ring of two slots between them.
template <bool Fixed>
__global__ void prefill(int *produced, int *consumed, float *ring, int chunks) {
#pragma unroll 1
  for (int chunk = 0; chunk < chunks; ++chunk) {
    if (threadIdx.x == 0) {
      while (Counter(*consumed).load(cuda::memory_order_acquire) < chunk - 1) __nanosleep(100);  // @slot_free
    }
    __syncthreads();
    ring[chunk % 2 * blockDim.x + threadIdx.x] = chunk;
    __syncthreads();
    if (threadIdx.x == 0) Counter(*produced).store(chunk + 1, cuda::memory_order_release);
  }
}

// It returns credits in batches, which must fit in the ring.
template <bool Fixed>
__global__ void decode(int *produced, int *consumed, const float *ring, float *out, int chunks) {
  constexpr int BATCH = Fixed ? 2 : 4;
#pragma unroll 1
  for (int chunk = 0; chunk < chunks; ++chunk) {
    if (threadIdx.x == 0) {
      while (Counter(*produced).load(cuda::memory_order_acquire) <= chunk) __nanosleep(100);  // @slot_filled
    }
    __syncthreads();
    out[threadIdx.x] += ring[chunk % 2 * blockDim.x + threadIdx.x];
    __syncthreads();
    if (threadIdx.x == 0 && (chunk + 1) % BATCH == 0) Counter(*consumed).fetch_add(BATCH, cuda::memory_order_release);
  }
}

void *kernels[] = {
    (void *)diffuse<false>, (void *)diffuse<true>, (void *)components<false>, (void *)components<true>,
    (void *)prefill<false>, (void *)prefill<true>, (void *)decode<false>,     (void *)decode<true>,
};
