// A warp-specialized kernel whose register budget adds up. It hangs unless `Fixed`.
#include "mbarrier.cuh"

// A consumer draws the block's tile, and the producer gives its registers up once it has one.
template <bool Fixed>
__global__ void __launch_bounds__(384, 1) drawn_tile(const float *in, float *out, int *next_tile) {
  __shared__ uint64_t drawn, loaded;
  __shared__ int tile;
  __shared__ alignas(128) float values[256];
  if (threadIdx.x == 0) {
    mbarrier_init(&drawn, 1);
    mbarrier_init(&loaded, 1);
  }
  __syncthreads();
  if (threadIdx.x < 128) {
    if (Fixed) asm volatile("setmaxnreg.dec.sync.aligned.u32 40;");
    mbarrier_wait(&drawn, 0);  // @tile_drawn
    if (!Fixed) asm volatile("setmaxnreg.dec.sync.aligned.u32 40;");
    if (threadIdx.x == 0) {
      mbarrier_expect(&loaded, sizeof values);
      bulk_load(values, in + tile * 256, sizeof values, &loaded);
    }
  } else {
    asm volatile("setmaxnreg.inc.sync.aligned.u32 232;");  // @more_registers
    if (threadIdx.x == 128) {
      tile = atomicAdd(next_tile, 1);
      mbarrier_arrive(&drawn);
    }
    mbarrier_wait(&loaded, 0);
    out[tile * 256 + threadIdx.x - 128] = 2 * values[threadIdx.x - 128];
  }
}

void *kernels[] = {(void *)drawn_tile<false>, (void *)drawn_tile<true>};
