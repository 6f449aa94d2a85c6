// NEVER RUN THESE with `Bug` set: they are true deadlocks. Each is sound without it.
#include <cooperative_groups.h>
#include <cuda/barrier>
namespace cg = cooperative_groups;

__device__ __forceinline__ unsigned shared(void *pointer) { return __cvta_generic_to_shared(pointer); }
__device__ __forceinline__ void init(unsigned long long *barrier, int count) {
    asm volatile("mbarrier.init.shared.b64 [%0], %1;" ::"r"(shared(barrier)), "r"(count) : "memory");
}
__device__ __forceinline__ void arrive(unsigned long long *barrier) {
    asm volatile("mbarrier.arrive.shared.b64 _, [%0];" ::"r"(shared(barrier)) : "memory");
}
#if __CUDA_ARCH__ >= 900
#define WAIT "mbarrier.try_wait.parity.shared.b64"
#else
#define WAIT "mbarrier.test_wait.parity.shared.b64"
#endif
__device__ __forceinline__ void await(unsigned long long *barrier, int parity) {
    asm volatile("{ .reg .pred p; again: " WAIT " p, [%0], %1; @!p bra again; }" ::"r"(shared(barrier)), "r"(parity) : "memory");
}
__device__ __forceinline__ void lock(int *word) { while (atomicCAS(word, 0, 1) != 0) {} }
__device__ __forceinline__ void unlock(int *word) { __threadfence(); atomicExch(word, 0); }

// Every kernel takes a zeroed workspace, and data whose word 5 alone is negative.

template <bool Bug> __global__ void chain(volatile int *flags, int *data) {
    if (threadIdx.x != 0) return;
    if (blockIdx.x > 0) while (flags[blockIdx.x - 1] == 0) {} // @chain_wait
    if (Bug && data[blockIdx.x] < 0) return; // @chain_exit
    data[64 + blockIdx.x] += 1;
    __threadfence();
    flags[blockIdx.x] = 1; // @chain_publish
}

template <bool Bug> __global__ void two_locks(int *locks, volatile int *data) {
    if (threadIdx.x != 0) return;
    if (Bug && blockIdx.x % 2) {
        lock(locks + 1);
        data[64] += 1;
        lock(locks); // @first_after_second
        data[65] += 3;
        unlock(locks);
        unlock(locks + 1); // @odd_unlock
    } else {
        lock(locks);
        data[66] += 1;
        lock(locks + 1); // @second_after_first
        data[67] += 2;
        unlock(locks + 1);
        unlock(locks);
    }
}

template <bool Bug> __global__ void leaky_lock(int *word, volatile int *data) {
    if (threadIdx.x != 0) return;
    lock(word); // @leaky_lock
    if (Bug && data[blockIdx.x] < 0) return; // @leak
    data[64] += 1;
    unlock(word); // @leaky_unlock
}

template <bool Bug> __global__ void take_turns(int *, volatile int *data) {
    if (threadIdx.x < 64) {
#pragma unroll 1
        for (int turn = 0; turn < 3; turn++) {
            asm volatile("bar.sync 1, 128;" ::: "memory"); // @first_turn
            data[64 + threadIdx.x] += 1;
            asm volatile("bar.arrive 2, 128;" ::: "memory");
        }
    } else {
#pragma unroll 1
        for (int turn = 0; turn < 3; turn++) {
            if (!Bug) asm volatile("bar.arrive 1, 128;" ::: "memory");
            asm volatile("bar.sync 2, 128;" ::: "memory"); // @second_turn
            data[64 + threadIdx.x] += 2;
            if (Bug) asm volatile("bar.arrive 1, 128;" ::: "memory"); // @late_turn
        }
    }
}

template <bool Bug> __global__ void ragged(int *, int *data) {
#pragma nv_diag_suppress static_var_with_dynamic_init
    __shared__ cuda::barrier<cuda::thread_scope_block> all;
    if (threadIdx.x == 0) init(&all, blockDim.x);
    __syncthreads();
    if (Bug && data[threadIdx.x] < 0) return; // @ragged_exit
    data[64 + threadIdx.x] += 1;
    all.arrive_and_wait(); // @ragged
    data[256 + threadIdx.x] = data[64 + (threadIdx.x ^ 32)];
    all.arrive_and_wait();
}

template <bool Bug> __global__ void hand_over(int *, int *data) {
#if __CUDA_ARCH__ >= 900
    __shared__ int flag;
    cg::cluster_group cluster = cg::this_cluster();
    if (threadIdx.x == 0) flag = 0;
    cluster.sync();
    if (threadIdx.x == 0 && cluster.block_rank() == 0) {
        while (*(volatile int *)cluster.map_shared_rank(&flag, 1) != 7) {} // @remote_poll
    }
    if (Bug) cluster.sync();
    if (threadIdx.x == 0 && cluster.block_rank() == 1) *(volatile int *)&flag = 7; // @hand_over
    cluster.sync();
    data[64 + threadIdx.x] = 1;
#endif
}

__device__ __noinline__ void meet(int *count, int goal) {
    __syncthreads();
    if (threadIdx.x == 0) {
        atomicAdd(count, 1); // @meet_arrive
        while (atomicCAS(count, goal, goal) != goal) {} // @meet
    }
    __syncthreads();
}

// Its bug is in the launch.
template <bool Bug> __global__ void too_many(int *counts, int *data) {
    data[64 + threadIdx.x] += 1;
    meet(counts + 2, gridDim.x);
    data[64 + threadIdx.x] += 2;
}

template <bool Bug> __global__ void late_flag(int *, int *data) {
    __shared__ volatile int ready;
    if (threadIdx.x == 0) ready = 0;
    __syncthreads();
    if (!Bug && threadIdx.x == 32) ready = 1;
    if (threadIdx.x < 32) while (ready == 0) {} // @early_poll
    __syncthreads();
    if (Bug && threadIdx.x == 32) ready = 1; // @late_flag
    data[64 + threadIdx.x] = 1;
}

template <bool Bug> __global__ void three_stages(int *, volatile int *data) {
    __shared__ unsigned long long full[3], empty[3], done;
    if (threadIdx.x == 0) {
        for (int stage = 0; stage < 3; stage++) init(&full[stage], 1);
        for (int stage = 0; stage < 3; stage++) init(&empty[stage], Bug ? 4 : 3); // @empty_count
        init(&done, 96);
    }
    __syncthreads();
    const int steps = data[6];
    if (threadIdx.x < 32) {
#pragma unroll 1
        for (int step = 0; step < steps; step++) {
            await(&empty[step % 3], step / 3 % 2 ^ 1); // @acquire
            if (threadIdx.x == 0) arrive(&full[step % 3]);
        }
        await(&done, 0);
    } else {
#pragma unroll 1
        for (int step = 0; step < steps; step++) {
            await(&full[step % 3], step / 3 % 2);
            data[64 + threadIdx.x] += 1;
            __syncwarp();
            if (threadIdx.x % 32 == 0) arrive(&empty[step % 3]); // @release
        }
        arrive(&done);
    }
}

template <bool Bug> __global__ void skips_a_step(int *, volatile int *data) {
    __shared__ unsigned long long full[4], empty[4];
    if (threadIdx.x == 0) for (int s = 0; s < 4; s++) init(&full[s], 1), init(&empty[s], 96);
    __syncthreads();
    const int steps = data[6] - (Bug && threadIdx.x >= 96 ? 6 : 0);
    int stage = 0, phase = 0;
#pragma unroll 1
    for (int step = 0; step < steps; step++) {
        if (threadIdx.x < 32) {
            await(&empty[stage], phase ^ 1); // @refill
            if (threadIdx.x == 0) arrive(&full[stage]);
        } else {
            await(&full[stage], phase);
            data[64 + threadIdx.x] += 1;
            arrive(&empty[stage]); // @give_back
        }
        if (++stage == 4) stage = 0, phase ^= 1;
    }
}

#define BOTH(kernel) (void *)kernel<false>, (void *)kernel<true>
void *kernels[] = {BOTH(chain), BOTH(two_locks), BOTH(leaky_lock), BOTH(take_turns), BOTH(ragged),
                   BOTH(hand_over), BOTH(too_many), BOTH(late_flag), BOTH(three_stages), BOTH(skips_a_step)};
