// A serial split-K reduction on cutlass::Semaphore. It hangs unless `Fixed`.
#include "cutlass/cutlass.h"
#include "cutlass/semaphore.h"

// Block (tile, slice) adds its rows after the slice before it. A slice may have no rows.
template <bool Fixed>
__global__ void split_k(const float *rows, const int *starts, float *out, int *locks) {
  int slice = blockIdx.y, column = blockIdx.x * blockDim.x + threadIdx.x;
  int first = starts[slice], last = starts[slice + 1];
  if (!Fixed && first == last) return;
  cutlass::Semaphore semaphore(locks + blockIdx.x, threadIdx.x);
  semaphore.fetch();
  float sum = 0;
#pragma unroll 1
  for (int row = first; row < last; ++row) sum += rows[row * gridDim.x * blockDim.x + column];
  semaphore.wait(slice);  // @slice_turn
  out[column] += sum;
  semaphore.release(slice + 1 == gridDim.y ? 0 : slice + 1);  // @slice_done
}

void *kernels[] = {(void *)split_k<false>, (void *)split_k<true>};
