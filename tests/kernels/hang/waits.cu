// NEVER RUN THESE. Most are true deadlocks, and would take a GPU from its other users. They are
// compiled to cubins only, for synthetic dumps. The hangs that are safe to run are in tests/gpu.
//
// A comment that starts with @ names a line for the tests.

__device__ volatile int ready;
__device__ unsigned arrived;
__device__ int mutex;

__device__ __forceinline__ unsigned peek(const unsigned *word) {
    return *(const volatile unsigned *)word; // @peek
}

__device__ __forceinline__ void grid_wait(unsigned blocks) {
    if (threadIdx.x == 0) {
        atomicAdd(&arrived, 1);
        while (peek(&arrived) < blocks) {} // @grid_wait
    }
    __syncthreads(); // @grid_wait_barrier
}

__device__ __noinline__ void await(volatile int *flag) {
    while (*flag == 0) {} // @await
}

__device__ __forceinline__ void mbarrier_wait(unsigned barrier, unsigned parity) {
#if __CUDA_ARCH__ >= 900
#define WAIT "mbarrier.try_wait.parity.shared.b64"
#else
#define WAIT "mbarrier.test_wait.parity.shared.b64"
#endif
    asm volatile("{ .reg .pred p; again: " WAIT " p, [%0], %1; @!p bra again; }" ::"r"(barrier), "r"(parity) : "memory"); // @mbarrier_wait
}

extern "C" {

__global__ void relax(float *data) {
    data[threadIdx.x] *= 0.5f;
    grid_wait(gridDim.x);
    data[threadIdx.x] += data[threadIdx.x + 1];
}

__global__ void flag_poll(int *out) {
    if (threadIdx.x == 0) {
        while (ready == 0) __nanosleep(100); // @flag_poll
    }
    __syncthreads(); // @flag_poll_barrier
    out[threadIdx.x] = 1; // @flag_poll_store
}

__global__ void acquire_poll(const int *flag, int *out) {
    int seen;
    do {
        asm volatile("ld.acquire.gpu.global.b32 %0, [%1];" : "=r"(seen) : "l"(flag + blockIdx.x) : "memory"); // @acquire_poll
    } while (seen == 0);
    out[threadIdx.x] = seen;
}

__global__ void atomic_poll(int *counter, int *out) {
    while (atomicAdd(counter, 0) < 4) {} // @atomic_poll
    out[threadIdx.x] = 1;
}

__global__ void bounded_poll(volatile int *flag, int tries, int *out) {
#pragma unroll 4
    for (int i = 0; i < tries; i++) {
        if (*flag != 0) break; // @bounded_poll
    }
    out[threadIdx.x] = 1;
}

__global__ void shared_poll(int *out) {
    __shared__ volatile int turn;
    if (threadIdx.x == 0) turn = 0;
    __syncthreads();
    while (turn != threadIdx.x / 32 * 2) {} // @shared_poll
    turn = turn + 1;
    out[threadIdx.x] = 1;
}

__global__ void callee_poll(int *flags) {
    if (threadIdx.x < 32) {
        await(flags); // @first_call
        flags[2] = 1;
    } else {
        flags[3] = 1;
        await(flags + 1); // @second_call
    }
}

__global__ void spin_lock(int *total) {
    while (atomicCAS(&mutex, 0, 1) != 0) {} // @spin_lock
    *(volatile int *)total += 1; // @locked
    __threadfence();
    atomicExch(&mutex, 0);
}

__global__ void shared_lock(int *total) {
    __shared__ int guard;
    if (threadIdx.x == 0) guard = 0;
    __syncthreads();
    while (atomicExch(&guard, 1) != 0) {} // @shared_lock
    __syncwarp(); // @shared_lock_sync
    *(volatile int *)total += 1;
    atomicExch(&guard, 0);
}

__global__ void two_barriers(int *out) {
    if (threadIdx.x < 64) {
        asm volatile("bar.sync 1;" ::: "memory"); // @barrier_one
        out[0] = 1;
    } else {
        out[1] = 2;
        asm volatile("bar.sync 2;" ::: "memory"); // @barrier_two
    }
}

__global__ void split_warp(int *out) {
    if (threadIdx.x % 32 < 16) {
        out[0] = 1;
        __syncwarp(); // @split_warp_sync
    } else {
        asm volatile("barrier.sync 0;" ::: "memory"); // @split_warp_barrier
        out[1] = 2;
    }
}

__global__ void short_count(int *out) {
    asm volatile("bar.sync 1, 256;" ::: "memory"); // @short_count
    out[threadIdx.x] = 1;
}

__global__ void variable_barrier(int *out, int id, int threads) {
    asm volatile("bar.sync %0, %1;" ::"r"(id), "r"(threads) : "memory"); // @variable_barrier
    out[threadIdx.x] = 1;
}

__global__ void pipeline(float *data, int steps) {
    __shared__ unsigned long long full;
    const unsigned barrier = __cvta_generic_to_shared(&full);
    if (threadIdx.x == 0) asm volatile("mbarrier.init.shared.b64 [%0], 33;" ::"r"(barrier) : "memory");
    __syncthreads();
#pragma unroll 1
    for (int step = 0; step < steps; step++) {
        if (threadIdx.x < 32) {
            data[step * 32 + threadIdx.x] *= 3.0f; // @produce
            asm volatile("mbarrier.arrive.shared.b64 _, [%0];" ::"r"(barrier) : "memory");
        } else {
            mbarrier_wait(barrier, step & 1);
        }
    }
    __syncthreads(); // @pipeline_end
    data[threadIdx.x] += 1.0f;
}

__global__ void hoisted(const int *flag, int *out) {
    if (threadIdx.x == 0) {
        while (*flag == 0) {} // @hoisted
    }
    __syncthreads(); // @hoisted_barrier
    out[threadIdx.x] = 1;
}

// The body keeps the loop alive on targets that delete empty ones.
__global__ void stuck_counter(volatile int *out, int limit, int step) {
    const int start = threadIdx.x * step;
    while (start < limit) *out = start; // @stuck_counter
}

__global__ void store_far(int *out, long long far) {
    out[far + threadIdx.x] = 1; // @store_far
    __threadfence();
    out[threadIdx.x] = 2; // @store_near
}

// The kernels from here to the next comment are healthy.
__global__ void smooth(float *data, int steps) {
    __shared__ float tile[257];
#pragma unroll 1
    for (int step = 0; step < steps; step++) {
        tile[threadIdx.x] = data[step * 256 + threadIdx.x]; // @smooth_load
        __syncthreads(); // @smooth_barrier
        data[step * 256 + threadIdx.x] = tile[threadIdx.x] + tile[threadIdx.x + 1];
        __syncthreads(); // @smooth_second_barrier
    }
}

__global__ void chase(const volatile int *next, int *out) {
    int node = threadIdx.x;
    while (node >= 0) node = next[node]; // @chase
    out[threadIdx.x] = node;
}

__global__ void multiply(int *word, int factor) {
    int seen = *word, expected;
    do {
        expected = seen;
        seen = atomicCAS(word, expected, expected * factor); // @multiply
    } while (seen != expected);
}

__global__ void take_work(int *next, int count, float *data) {
    for (int item; (item = atomicAdd(next + threadIdx.x, 1)) < count;) { // @take_work
        data[item] *= 2.0f;
    }
}

__global__ void until_stopped(float *data) {
    for (int step = 0; ready == 0; step++) {
        data[step % 1024] += 1.0f; // @until_stopped
    }
}

// Waits that only newer GPUs have.
#if defined(__CUDA_ARCH_FEAT_SM90_ALL) || defined(__CUDA_ARCH_FEAT_SM100_ALL)
__global__ void __launch_bounds__(384, 1) greedy(float *data) {
    if (threadIdx.x < 128) {
        asm volatile("setmaxnreg.dec.sync.aligned.u32 40;");
        data[threadIdx.x] = 0.0f;
    } else {
        asm volatile("setmaxnreg.inc.sync.aligned.u32 240;"); // @greedy
        data[threadIdx.x] *= 2.0f;
    }
    __syncthreads(); // @greedy_barrier
    data[threadIdx.x] += 1.0f;
}

// 128 x 40 + 256 x 232 is just what 384 x 168 gives.
__global__ void __launch_bounds__(384, 1) modest(float *data) {
    if (threadIdx.x < 128) {
        data[threadIdx.x] *= 3.0f; // @modest_work
        asm volatile("setmaxnreg.dec.sync.aligned.u32 40;" ::: "memory");
    } else {
        asm volatile("setmaxnreg.inc.sync.aligned.u32 232;"); // @modest
        data[threadIdx.x] *= 2.0f;
    }
}
#endif

#if __CUDA_ARCH__ >= 900
__global__ void __cluster_dims__(2, 1, 1) cluster(int *out) {
    if (blockIdx.x % 2 == 1) {
        while (ready == 0) {} // @cluster_poll
    }
    asm volatile("barrier.cluster.arrive.aligned;" ::: "memory");
    asm volatile("barrier.cluster.wait.aligned;" ::: "memory"); // @cluster_wait
    out[threadIdx.x] = 1;
}

__global__ void dependent(int *out) {
    asm volatile("griddepcontrol.wait;" ::: "memory"); // @dependent
    out[threadIdx.x] = 1;
}
#endif

#if __CUDA_ARCH__ == 1000
__global__ void tensor_memory(unsigned *out) {
    __shared__ unsigned address;
    const unsigned slot = __cvta_generic_to_shared(&address);
    asm volatile("tcgen05.alloc.cta_group::1.sync.aligned.shared::cta.b32 [%0], 512;" ::"r"(slot) : "memory"); // @tensor_memory
    out[threadIdx.x] = address;
    asm volatile("tcgen05.dealloc.cta_group::1.sync.aligned.b32 %0, 512;" ::"r"(address) : "memory");
}
#endif
}
