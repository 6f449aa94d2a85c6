// Kernels, each with a moment or a launch that looks like a hang.
#define KERNEL extern "C" __global__ void

KERNEL skipped_barrier(float *x, int is_large) {
    x[threadIdx.x] += 1;
    if (is_large) asm volatile("bar.sync 1, 256;" ::: "memory");
    x[threadIdx.x + 128] += 2;
}

// The host answers.
KERNEL mailbox(volatile unsigned *box, unsigned message) {
    if (threadIdx.x == 0) {
        *box = message;
        while (*box == message) {
        }
    }
    __syncthreads();
}

// Another GPU runs the same, with the two counters swapped.
KERNEL with_peer(unsigned *own, unsigned tiles) {
#pragma unroll 1
    for (unsigned tile = blockIdx.x; tile < tiles && threadIdx.x == 0; tile += gridDim.x) {
        atomicAdd_system(own, 1);
    }
    while (blockIdx.x == 0 && threadIdx.x == 0 && *(volatile unsigned *)own < 2 * tiles) {
    }
}

// A NaN leaves this loop.
KERNEL converge(float *x, float tolerance) {
    float value = x[threadIdx.x], error;
    do {
        float next = value * (1.5f - 0.25f * value * value);
        error = fabsf(next - value);
        value = next;
    } while (error > tolerance);
    x[threadIdx.x] = value;
}

// It hangs unless all its blocks are resident.
KERNEL all_meet(unsigned *arrived, unsigned steps) {
#pragma unroll 1
    for (unsigned step = 1; step <= steps + (steps == 0) && threadIdx.x == 0; step++) {
        atomicAdd(arrived, 1);
        while (*(volatile unsigned *)arrived < step * gridDim.x * gridDim.y) {
        }
    }
    __syncthreads();
}

// This one hangs: the lock's holder waits for its warp.
KERNEL synced_lock(int *lock) {
    while (atomicCAS(lock, 0, 1) != 0) {
    }
    __syncwarp();
    lock[32 + threadIdx.x] = __shfl_xor_sync(~0u, lock[64 + threadIdx.x], 1);
    atomicExch(lock, 0);
}
