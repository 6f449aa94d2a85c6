// A pool of buffers under libcu++'s semaphores. It hangs unless `Fixed`.
#include <cuda/semaphore>
#include <new>

using Semaphore = cuda::counting_semaphore<cuda::thread_scope_block>;

// Each of four warps merges two runs, and needs a buffer for each, from a pool of four.
template <bool Fixed>
__global__ void merge_runs(const int *runs, int *out) {
  __shared__ alignas(Semaphore) char bytes[2][sizeof(Semaphore)];
  auto *buffers = reinterpret_cast<Semaphore *>(bytes[0]), *turn = reinterpret_cast<Semaphore *>(bytes[1]);
  if (threadIdx.x == 0) new (buffers) Semaphore(4), new (turn) Semaphore(1);
  __syncthreads();
  bool is_leader = threadIdx.x % 32 == 0;
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (Fixed && is_leader) turn->acquire();
  if (is_leader) buffers->acquire();
  __syncwarp();
  int left = runs[2 * i];
  if (is_leader) buffers->acquire();  // @second_buffer
  if (Fixed && is_leader) turn->release();
  __syncwarp();
  out[i] = min(left, runs[2 * i + 1]);  // @merged
  __syncwarp();
  if (is_leader) buffers->release(2);
}

void *kernels[] = {(void *)merge_runs<false>, (void *)merge_runs<true>};
