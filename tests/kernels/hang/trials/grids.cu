// Waits for a whole grid. Each kernel hangs unless `Fixed`.
#include <cooperative_groups.h>
#include <cuda/atomic>

namespace cg = cooperative_groups;

__device__ __noinline__ void shift_left(float *cells, int i, int n) {
  // The line table puts the barrier on the line before it.
  float next = i + 1 < n ? cells[i + 1] : 0;  // @all_read
  cg::this_grid().sync();
  if (i < n) cells[i] = next;
}

// The grid's barrier is inside a grid-stride loop, whose last trip only some blocks make.
template <bool Fixed>
__global__ void shift_cells(float *cells, int n) {
  cg::grid_group grid = cg::this_grid();
  int rank = grid.thread_rank();
#pragma unroll 1
  for (int i = rank; (Fixed ? i - rank : i) < n; i += grid.size()) shift_left(cells, i, n);
}

using Flag = cuda::atomic_ref<int, cuda::thread_scope_device>;

// With programmatic dependent launch, `expand` starts early, and clears the bins that `route` fills.
template <bool Fixed>
__global__ void route(const int *experts, int *bins, int *is_cleared) {
  asm volatile("griddepcontrol.launch_dependents;");
  int expert = experts[blockIdx.x * blockDim.x + threadIdx.x];
  if (threadIdx.x == 0) Flag(*is_cleared).wait(0, cuda::memory_order_acquire);  // @bins_cleared
  __syncthreads();
  atomicAdd(&bins[expert], 1);
}

template <bool Fixed>
__global__ void expand(int *bins, int *is_cleared, int *out) {
  if (!Fixed) asm volatile("griddepcontrol.wait;" ::: "memory");  // @routed
  bins[threadIdx.x] = 0;
  __syncthreads();
  if (threadIdx.x == 0) Flag(*is_cleared).store(1, cuda::memory_order_release);
  if (Fixed) asm volatile("griddepcontrol.wait;" ::: "memory");
  out[threadIdx.x] = __ldcg(&bins[threadIdx.x]);
}

void *kernels[] = {
    (void *)shift_cells<false>, (void *)shift_cells<true>, (void *)route<false>,
    (void *)route<true>,        (void *)expand<false>,     (void *)expand<true>,
};
