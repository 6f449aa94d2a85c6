// Kernels whose snapshots resemble a hang of another kind.

// Healthy: each half of the block has its own barrier.
extern "C" __global__ void halves(float *x) {
    __shared__ float tile[256];
    if (threadIdx.x < 128) {
        tile[threadIdx.x] = x[threadIdx.x];
        asm volatile("bar.sync 1, 128;");  // @lower_half
        x[threadIdx.x] = tile[threadIdx.x ^ 33];
    } else {
        tile[threadIdx.x] = 2 * x[threadIdx.x];
        asm volatile("bar.sync 2, 128;");  // @upper_half
        x[threadIdx.x] = tile[threadIdx.x ^ 65] + 1;
    }
    __syncthreads();  // @whole_block
    x[256 + threadIdx.x] = tile[0];
}

// The lane whose turn it is waits to reconverge with those whose turn comes later.
extern "C" __global__ void ticket(int *lock, int *out) {
    int mine = atomicAdd(lock, 1);
    while (atomicAdd(lock + 1, 0) != mine) {}  // @ticket
    out[0]++;
    __threadfence();
    atomicAdd(lock + 1, 1);
}
