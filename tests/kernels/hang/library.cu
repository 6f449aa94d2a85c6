// NEVER RUN THESE: see waits.cu. Here the waits are written as people write them: through the
// toolkit's headers, with back-off and timeouts, or across functions.
//
// In each kernel the line that is named after it waits, and nothing else does.

#include <cstdio>

// The committed cubin is built with OWN_CODE_ONLY, so that it holds nothing of NVIDIA's libraries.
#ifndef OWN_CODE_ONLY
#include <cooperative_groups.h>
#include <cuda/atomic>
#include <cuda/barrier>
#include <cuda/latch>
#include <cuda/semaphore>

using DeviceInt = cuda::atomic_ref<int, cuda::thread_scope_device>;
#endif

__device__ __noinline__ bool is_set(const volatile int *flag) {
    return *flag != 0;
}

__device__ __noinline__ bool try_lock(int *lock) {
    return atomicCAS(lock, 0, 1) == 0;
}

__device__ __noinline__ bool take_next(int *next, int count) {
    return atomicAdd(next + threadIdx.x, 1) < count;
}

extern "C" {

#ifndef OWN_CODE_ONLY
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

__global__ void device_barrier(cuda::barrier<cuda::thread_scope_device> *barrier, float *data) {
    barrier->arrive_and_wait(); // @device_barrier
    data[threadIdx.x] += 1.0f;
}

__global__ void latch(cuda::latch<cuda::thread_scope_device> *latch, float *data) {
    latch->wait(); // @latch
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

__global__ void back_off(int *flag, float *data) {
    unsigned pause = 8;
    while (DeviceInt(*flag).load(cuda::memory_order_acquire) == 0) { // @back_off
        __nanosleep(pause);
        if (pause < 256) pause *= 2;
    }
    data[threadIdx.x] += 1.0f;
}

__global__ void exchange_lock(int *lock, float *data) {
    while (DeviceInt(*lock).exchange(1, cuda::memory_order_acquire) == 1) {} // @exchange_lock
    data[0] += 1.0f;
    DeviceInt(*lock).store(0, cuda::memory_order_release);
}
#endif

__global__ void test_and_set(int *lock, float *data) {
    while (*(volatile int *)lock != 0 || atomicCAS(lock, 0, 1) != 0) {} // @test_and_set
    data[0] += 1.0f;
    atomicExch(lock, 0);
}

__global__ void lock_inside(int *lock, float *data) {
    for (bool is_done = false; !is_done;) {
        if (atomicCAS(lock, 0, 1) == 0) { // @lock_inside
            data[0] *= 3.0f;
            __threadfence();
            atomicExch(lock, 0);
            is_done = true;
        }
    }
}

__global__ void ticket(unsigned *next, volatile unsigned *serving, float *data) {
    const unsigned mine = atomicAdd(next + threadIdx.x, 1);
    while (*serving != mine) {} // @ticket
    data[0] += 1.0f;
    *serving = mine + 1;
}

__global__ void timeout(volatile long long *flag, long long wanted, long long patience) {
    const long long start = clock64();
    while (*flag < wanted) { // @timeout
        if (clock64() - start > patience) {
            printf("block %d timed out\n", blockIdx.x);
            __trap();
        }
    }
}

__global__ void complain(volatile int *flag, volatile int *is_aborted, float *data) {
    for (unsigned spins = 1; *flag == 0; spins++) { // @complain
        if (spins % 1000000 == 0) {
            printf("block %d is still waiting\n", blockIdx.x);
            if (*is_aborted) return;
        }
    }
    data[threadIdx.x] += 1.0f;
}

__global__ void whole_warp(volatile int *flags, float *data) {
    while (!__all_sync(0xffffffff, flags[threadIdx.x] != 0)) {} // @whole_warp
    data[threadIdx.x] += 1.0f;
}

__global__ void whole_block(volatile int *flags, float *data) {
    while (__syncthreads_or(flags[threadIdx.x] == 0)) {} // @whole_block
    data[threadIdx.x] += 1.0f;
}

__global__ void each_peer(volatile int *flags, int peers, float *data) {
    for (int peer = 0; peer < peers; peer++) {
        while (flags[peer] == 0) {} // @each_peer
        data[threadIdx.x] += data[peer * 1024 + threadIdx.x];
    }
}

__global__ void all_peers(volatile int *flags, int peers, float *data) {
    for (int ready = 0; ready < peers;) {
        ready = 0;
        for (int peer = 0; peer < peers; peer++) ready += flags[peer] != 0; // @all_peers
    }
    data[threadIdx.x] += 1.0f;
}

__global__ void float_flag(volatile float *slot, float *data) {
    float value;
    while (isnan(value = *slot)) {} // @float_flag
    data[threadIdx.x] += value;
}

__global__ void tested_in_callee(int *flag, float *data) {
    while (!is_set(flag)) __nanosleep(20); // @tested_in_callee
    data[threadIdx.x] += 1.0f;
}

__global__ void locked_in_callee(int *lock, float *data) {
    while (!try_lock(lock)) {} // @locked_in_callee
    data[0] += 1.0f;
    atomicExch(lock, 0);
}

__global__ void owner_in_upper_half(unsigned long long *lock) {
    while (atomicCAS(lock, 0, 1ull << 32) != 0) {} // @owner_in_upper_half
}

__global__ void upper_bit_lock(unsigned long long *lock) {
    while (atomicOr(lock, 1ull << 40) >> 40 & 1) {} // @upper_bit_lock
}

__global__ void wide_swap_poll(unsigned long long *flag) {
    while (atomicCAS(flag, 5ull << 32, 5ull << 32) == 0) {} // @wide_swap_poll
}

// The kernels from here on only look as if they wait.
#ifndef OWN_CODE_ONLY
__global__ void not_a_lock(int *word, int factor) {
    DeviceInt value(*word);
    int seen = value.load(cuda::memory_order_relaxed);
    while (!value.compare_exchange_weak(seen, seen * factor)) {}
}
#endif

__global__ void not_a_poll(int *next, int count) {
    while (take_next(next, count)) {}
}

__global__ void find_flag(int *flags, int *out) {
    int index = threadIdx.x;
    while (!is_set(flags + index)) index += 32;
    out[threadIdx.x] = index;
}

__global__ void probe_table(int *keys, int key, int mask) {
    for (int slot = key & mask; atomicCAS(keys + slot, -1, key) != -1; slot = (slot + 1) & mask) {}
}

__global__ void reloaded_bound(const int *count, int *out) {
    for (int i = 0; i < *count; i++) out[0] += i;
}

__global__ void shared_bound(int *out, int seed) {
    __shared__ int count;
    if (threadIdx.x == 0) count = out[0];
    __syncthreads();
    for (int i = 0; i < count; i++) seed = seed * 1664525 + (seed >> 7);
    out[threadIdx.x] = seed;
}

__global__ void search_until_found(volatile int *is_found, unsigned target, unsigned *out) {
    unsigned guess = threadIdx.x;
    for (; *is_found == 0; guess += 1024) {
        unsigned hash = guess * 2654435761u;
        hash = (hash ^ hash >> 15) * 2246822519u;
        if ((hash ^ hash >> 13) == target) {
            *out = guess;
            *is_found = 1;
        }
    }
}

__global__ void until_converged(float *data) {
    __shared__ int has_changed;
    do {
        __syncthreads();
        has_changed = 0;
        __syncthreads();
        if (data[threadIdx.x] > data[threadIdx.x + 1]) {
            data[threadIdx.x] = data[threadIdx.x + 1];
            has_changed = 1;
        }
        __syncthreads();
    } while (has_changed);
}

__global__ void dot_until_stopped(volatile int *stop, int weights, int *out) {
    int sum = threadIdx.x;
    while (*stop == 0) sum = __dp4a(weights, sum, sum);
    out[threadIdx.x] = sum;
}

__global__ void scale_until_stopped(volatile int *stop, float factor, float *out) {
    float sum = threadIdx.x;
    while (*stop == 0) sum = sum * factor + 1;
    out[threadIdx.x] = sum;
}
}
