// Numerical and communication kernels with no library. Each hangs unless `Fixed`, or on its input.
#include <cstdint>

// A line holds data in its lower half, and its step's number in the upper.
__device__ __noinline__ uint32_t receive(const volatile uint64_t *line, uint32_t step) {
  uint64_t word;
  do word = *line; while (word >> 32 != step);  // @line_landed
  return uint32_t(word);
}

// Adds the lines that another GPU writes.
extern "C" __global__ void receive_lines(const uint64_t *lines, uint32_t *sums, uint32_t step) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  sums[i] += receive(lines + i, step);
  __syncthreads();
  if (threadIdx.x == 0) sums[gridDim.x * blockDim.x + blockIdx.x] = step;
}

// Rejection sampling on xorshift, whose state must not be 0.
template <bool Fixed>
__global__ void draw_samples(uint32_t *out, uint32_t seed, uint32_t least) {
  __shared__ uint32_t samples[128];
  uint32_t i = blockIdx.x * blockDim.x + threadIdx.x, state = (seed ^ i) * 2654435761u | Fixed;
#pragma unroll 1
  do {
    state ^= state << 13, state ^= state >> 17, state ^= state << 5;  // @next_state
  } while (state < least);  // @reject
  samples[threadIdx.x] = state;
  __syncthreads();
  out[i] = state - samples[threadIdx.x ^ 64];
}

// A sparse triangular solve with a thread for each row, which needs one earlier row or none.
template <bool Fixed>
__global__ void solve_rows(const int *needs, volatile float *x, volatile int *is_solved) {
  int row = blockIdx.x * blockDim.x + threadIdx.x, need = needs[row];
  float value = x[row];
  if (need >= 0) {
    while (!is_solved[need]) {}  // @row_solved
    value -= 0.5f * x[need];
  }
  // It was added to coalesce the stores.
  if (!Fixed) __syncwarp();
  x[row] = value;
  __threadfence();
  is_solved[row] = 1;  // @publish_row
}

// Warp 0 fills a table for the warps of the second group. The rest of its own group has no work.
template <bool Fixed>
__global__ void __launch_bounds__(256) look_up(const float *knots, const int *keys, float *out) {
  constexpr int PARTIES = Fixed ? 32 + 128 : 128 + 128;
  __shared__ float table[32], results[128];
  if (threadIdx.x < 32) {
    table[threadIdx.x] = knots[threadIdx.x];  // @fill_table
    asm volatile("bar.arrive 1, %0;" ::"n"(PARTIES) : "memory");
  } else if (threadIdx.x >= 128) {
    int key = keys[blockIdx.x * 128 + threadIdx.x - 128];
    asm volatile("bar.sync 1, %0;" ::"n"(PARTIES) : "memory");  // @table_filled
    results[threadIdx.x - 128] = table[key % 32];
  }
  __syncthreads();
  out[blockIdx.x * 256 + threadIdx.x] = results[threadIdx.x / 2];
}

void *kernels[] = {
    (void *)draw_samples<false>, (void *)draw_samples<true>, (void *)solve_rows<false>,
    (void *)solve_rows<true>,    (void *)look_up<false>,     (void *)look_up<true>,
};
