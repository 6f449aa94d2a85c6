// NEVER RUN THESE: see waits.cu. Here the waits are those of the toolkit's own headers.

#include <cooperative_groups.h>
#include <cuda/atomic>
#include <cuda/barrier>
#include <cuda/semaphore>

extern "C" {

__global__ void grid_sync(float *data) {
    data[threadIdx.x] *= 0.5f;
    cooperative_groups::this_grid().sync(); // @grid_sync
    data[threadIdx.x] += data[threadIdx.x + 1];
}

__global__ void block_barrier(float *data) {
#pragma nv_diag_suppress static_var_with_dynamic_init
    __shared__ cuda::barrier<cuda::thread_scope_block> barrier;
    if (threadIdx.x == 0) init(&barrier, blockDim.x + 1);
    __syncthreads();
    barrier.arrive_and_wait(); // @block_barrier
    data[threadIdx.x] += 1.0f;
}

__global__ void atomic_wait(cuda::atomic<int, cuda::thread_scope_system> *flag, float *data) {
    flag->wait(0); // @atomic_wait
    data[threadIdx.x] += 1.0f;
}

__global__ void semaphore(cuda::binary_semaphore<cuda::thread_scope_device> *guard, float *data) {
    guard->acquire(); // @semaphore
    data[0] += 1.0f;
    guard->release();
}
}
