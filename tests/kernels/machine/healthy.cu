// Kernels whose results the simulator's tests work out from the source.
#include <cooperative_groups.h>
#include <cuda/barrier>
namespace cg = cooperative_groups;
#define KERNEL extern "C" __global__ void

__device__ __noinline__ unsigned collatz(unsigned n) {
  unsigned steps = 0;
  for (; n > 1; steps++) n = n & 1 ? 3 * n + 1 : n / 2;
  return steps;
}

KERNEL arithmetic(const long long *in, long long *out, int divisor) {
  long long v = in[threadIdx.x];
  int low = v;
  out += threadIdx.x * 8;
  out[0] = low / divisor;
  out[1] = (unsigned)low % divisor;
  out[2] = v / divisor;
  out[3] = (unsigned long long)v * v - (v >> threadIdx.x);
  out[4] = __popcll(v) + __clz(low) + min(low, divisor);
  out[5] = v < -5 ? (short)v : __umul64hi(v, v);
  out[6] = collatz(threadIdx.x + 1);
  volatile int table[8];
  for (int i = 0; i < 8; i++) table[i] = i * divisor;
  out[7] = table[low & 7];
}

KERNEL sum(const int *in, int *total, int *odd) {
  __shared__ int partial[32];
  int v = in[blockIdx.x * blockDim.x + threadIdx.x];
  int count = __syncthreads_count(v & 1);
  for (int step = 16; step; step /= 2) v += __shfl_down_sync(~0u, v, step);
  if (threadIdx.x % 32 == 0) partial[threadIdx.x / 32] = v;
  __syncthreads();
  if (threadIdx.x < blockDim.x / 32) atomicAdd(total, partial[threadIdx.x]);
  if (threadIdx.x == 0) atomicAdd(odd, count);
}

KERNEL locked(int *lock, volatile int *count) {
  while (atomicCAS(lock, 0, 1)) {}
  *count += 1;
  __threadfence();
  atomicExch(lock, 0);
}

KERNEL rotate_grid(int *values, int steps) {
  cg::grid_group grid = cg::this_grid();
  for (int s = 0; s < steps; s++) {
    int next = values[(grid.thread_rank() + 1) % grid.size()];
    grid.sync();
    values[grid.thread_rank()] = next;
    grid.sync();
  }
}

KERNEL reverse(const int4 *in, int *out) {
  __shared__ alignas(16) int staged[64];
#pragma nv_diag_suppress static_var_with_dynamic_init
  __shared__ cuda::barrier<cuda::thread_scope_block> arrived;
  if (threadIdx.x == 0) init(&arrived, blockDim.x);
  __syncthreads();
#if __CUDA_ARCH__ >= 900
  cuda::memcpy_async(cg::this_thread_block(), (int4 *)staged, in, cuda::aligned_size_t<16>(256), arrived);
#else
  staged[threadIdx.x] = ((const int *)in)[threadIdx.x];
#endif
  arrived.arrive_and_wait();
  out[threadIdx.x] = staged[63 - threadIdx.x];
}

#if __CUDA_ARCH__ >= 900
KERNEL swap_in_cluster(int *out) {
  __shared__ int own;
  cg::cluster_group cluster = cg::this_cluster();
  own = blockIdx.x;
  cluster.sync();
  out[blockIdx.x] = *cluster.map_shared_rank(&own, cluster.block_rank() ^ 1);
  cluster.sync();
}
#endif
