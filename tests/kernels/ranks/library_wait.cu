// NEVER RUN THIS: it waits for ever, inside a library's header and under a long name.
#include <cuda/barrier>

template <class... Parts> struct CollectiveMainloopWithWarpSpecializedProducersAndConsumers {};
struct TileSchedulerThatKeepsEveryMultiprocessorBusyUntilTheLastWaveOfTiles {};
struct EpilogueThatScalesAndConvertsEachAccumulatorBeforeItIsStoredToGlobalMemory {};

template <class Mainloop> __global__ void pipeline(float *data) {
#pragma nv_diag_suppress static_var_with_dynamic_init
    __shared__ cuda::barrier<cuda::thread_scope_block> barrier;
    if (threadIdx.x == 0) init(&barrier, blockDim.x + 1);
    __syncthreads();
    barrier.arrive_and_wait(); // the wait that the page blames
    data[threadIdx.x] += 1.0f;
}

template __global__ void pipeline<CollectiveMainloopWithWarpSpecializedProducersAndConsumers<
    TileSchedulerThatKeepsEveryMultiprocessorBusyUntilTheLastWaveOfTiles,
    EpilogueThatScalesAndConvertsEachAccumulatorBeforeItIsStoredToGlobalMemory>>(float *);
