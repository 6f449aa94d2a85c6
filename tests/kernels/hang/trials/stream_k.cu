// A stream-K fix-up on cutlass::Barrier. It hangs in its second launch unless `Fixed`.
#include "cutlass/cutlass.h"
// This needs the header above.
#include "cutlass/barrier.h"

// Four blocks share a tile. The last adds the partial sums of the others.
template <bool Fixed>
__global__ void stream_k(const float *in, float *partials, float *out, int *flags) {
  int tile = blockIdx.x / 4, i = blockIdx.x * blockDim.x + threadIdx.x;
  float sum = 2 * in[i];
  if (blockIdx.x % 4 < 3) {
    partials[i] = sum;
    cutlass::Barrier::arrive_inc(flags, threadIdx.x, tile);
    return;
  }
  if (Fixed) cutlass::Barrier::wait_eq_reset(flags, threadIdx.x, tile, 3);
  if (!Fixed) cutlass::Barrier::wait_eq(flags, threadIdx.x, tile, 3);  // @partials_stored
  for (int peer = 1; peer < 4; ++peer) sum += __ldcg(&partials[i - peer * blockDim.x]);
  out[tile * blockDim.x + threadIdx.x] = sum;
}

void *kernels[] = {(void *)stream_k<false>, (void *)stream_k<true>};
