// Hand-written mbarrier code. Each kernel hangs unless `Fixed`.
#include "mbarrier.cuh"

template <bool Fixed>
__global__ void rotate_totals(const int *in, int *out, int rounds) {
  __shared__ uint64_t written;
  __shared__ int totals[2][8];
  int warp = threadIdx.x / 32, warps = blockDim.x / 32, value = in[blockIdx.x * blockDim.x + threadIdx.x];
  if (threadIdx.x == 0) mbarrier_init(&written, Fixed ? warps : blockDim.x);
  __syncthreads();
#pragma unroll 1
  for (int round = 0; round < rounds; ++round) {
    int total = __reduce_add_sync(~0u, value);
    if (threadIdx.x % 32 == 0) {
      totals[round & 1][warp] = total;
      mbarrier_arrive(&written);
    }
    mbarrier_wait(&written, round & 1);  // @totals_written
    value += totals[round & 1][warp ? warp - 1 : warps - 1];
  }
  out[blockIdx.x * blockDim.x + threadIdx.x] = value;
}

#if __CUDA_ARCH__ < 1200
// `n` is a multiple of 4.
template <bool Fixed>
__global__ void scale_chunks(const float *in, float *out, int n) {
  __shared__ uint64_t loaded;
  __shared__ alignas(128) float chunk[128];
  if (threadIdx.x == 0) mbarrier_init(&loaded, 1);
  __syncthreads();
  uint32_t parity = 0;
#pragma unroll 1
  for (int start = blockIdx.x * 128; start < n; start += gridDim.x * 128, parity ^= 1) {
    int count = min(128, n - start);
    if (threadIdx.x == 0) {
      mbarrier_expect(&loaded, Fixed ? count * 4 : sizeof chunk);
      bulk_load(chunk, in + start, count * 4, &loaded);
    }
    mbarrier_wait(&loaded, parity);  // @chunk_loaded
    if (threadIdx.x < count) out[start + threadIdx.x] = 2 * chunk[threadIdx.x];
    __syncthreads();
  }
}

// One loading warp group and three computing ones share 4 * 128 registers for each thread.
template <bool Fixed>
__global__ void __launch_bounds__(512, 1) three_consumers(const float *in, float *out, int steps) {
  __shared__ uint64_t full, empty;
  __shared__ alignas(128) float tile[384];
  if (threadIdx.x == 0) {
    mbarrier_init(&full, 1);
    mbarrier_init(&empty, 384);
  }
  __syncthreads();
  if (threadIdx.x < 128) {
    asm volatile("setmaxnreg.dec.sync.aligned.u32 %0;" ::"n"(Fixed ? 32 : 56));  // @give_registers
    if (threadIdx.x != 0) return;
#pragma unroll 1
    for (int step = 0; step < steps; ++step) {
      mbarrier_wait(&empty, ~step & 1);
      mbarrier_expect(&full, sizeof tile);
      bulk_load(tile, in + step * 384, sizeof tile, &full);
    }
  } else {
    asm volatile("setmaxnreg.inc.sync.aligned.u32 160;");  // @take_registers
    float sum = 0;
#pragma unroll 1
    for (int step = 0; step < steps; ++step) {
      mbarrier_wait(&full, step & 1);
      sum += tile[threadIdx.x - 128];
      mbarrier_arrive(&empty);
    }
    out[blockIdx.x * 384 + threadIdx.x - 128] = sum;
  }
}

template __global__ void scale_chunks<false>(const float *, float *, int);
template __global__ void scale_chunks<true>(const float *, float *, int);
template __global__ void three_consumers<false>(const float *, float *, int);
template __global__ void three_consumers<true>(const float *, float *, int);
#endif

template __global__ void rotate_totals<false>(const int *, int *, int);
template __global__ void rotate_totals<true>(const int *, int *, int);
