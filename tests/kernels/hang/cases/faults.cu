// Kernels that fault in thread 37, whose entry in `index` is far too large. Others' are their numbers.
#include <cassert>

#define KERNEL(name) extern "C" __global__ void name(int *data, const int *index, int *out, int n)

__device__ int table[64];

KERNEL(load) {
    int k = index[threadIdx.x];        // @load_index
    out[threadIdx.x] = data[k] + k;    // @load
}

// The loaded pair takes the place of its own address, and the index is not kept.
KERNEL(overwritten) {
    long long wide = reinterpret_cast<long long *>(data)[index[threadIdx.x]];  // @overwritten
    reinterpret_cast<long long *>(out)[threadIdx.x] = wide;
}

// The same, but the address follows from the thread's place.
KERNEL(off_by_one) {
    int i = threadIdx.x;
    if (i > n) return;
    reinterpret_cast<long long *>(out)[i] = reinterpret_cast<long long *>(data)[i - n + 128];  // @off_by_one
}

KERNEL(store) {
    int k = index[threadIdx.x];  // @store_index
    data[k] = n;                 // @store
    out[threadIdx.x] = k * n;
}

KERNEL(atomic) {
    atomicAdd(&data[index[threadIdx.x]], 1);  // @atomic
    out[threadIdx.x] = n;
}

KERNEL(variable) {
    table[index[threadIdx.x]] = n;  // @variable
    out[threadIdx.x] = n;
}

KERNEL(shared) {
    __shared__ int tile[64];
    tile[index[threadIdx.x]] = n;  // @shared
    __syncthreads();
    out[threadIdx.x] = tile[n];
}

KERNEL(local) {
    volatile int own[64];
    own[n] = n;
    int k = index[threadIdx.x];
    out[threadIdx.x] = own[k] + k;  // @local
}

// `n` picks the space, so the store is generic.
KERNEL(generic) {
    __shared__ int tile[64];
    int *volatile chosen = n > 0 ? tile : data;
    chosen[index[threadIdx.x] & 0xffff] = n;  // @generic
    __syncthreads();
    out[threadIdx.x] = tile[threadIdx.x];
}

// The address has a part that the whole warp shares.
KERNEL(uniform) {
    extern __shared__ char rows[];
    rows[n * 1000 + threadIdx.x] = n;  // @uniform
    __syncthreads();
    out[threadIdx.x] = rows[threadIdx.x ^ 1];
}

__device__ __noinline__ void put(int *into, int k, int value) {
    into[k] = value;  // @callee
}

KERNEL(callee) {
    int k = index[threadIdx.x];  // @callee_index
    put(data, k, n);
    out[threadIdx.x] = k;
}

__device__ __noinline__ void add(int *into, int k, int value) {
    atomicAdd(into + k, value);  // @two_calls
}

KERNEL(two_calls) {
    int k = index[threadIdx.x];
    add(data, k, n);
    add(out, k + 1, k);
}

// Thread 35 has a wild address too, and does not use it.
KERNEL(guarded) {
    int k = index[threadIdx.x] + (threadIdx.x == 35) * 9000000;
    if (out[threadIdx.x] == 0 && threadIdx.x != 35) data[k] = n;  // @guarded
    __syncwarp();
    out[threadIdx.x] = k;
}

// The same, behind a branch that rests on what was loaded.
KERNEL(branched) {
    int k = index[threadIdx.x];
    int *to = data + k + (k == 35) * 9000000;
    if (k != 35) {
#pragma unroll 1
        for (int i = 0; i < n; i++) out[threadIdx.x] += i;
        *to = n;  // @branched
    }
    __syncwarp();
    out[threadIdx.x] = k + (to != nullptr);
}

KERNEL(looped) {
    int *to = data + index[threadIdx.x];
#pragma unroll 1
    for (int i = 0; i < 3; i++) to[i * 64] = n + i;  // @looped
}

KERNEL(second_round) {
    int k = index[threadIdx.x];
#pragma unroll 1
    for (int i = 0; i < 3; i++) data[i * k] = n;  // @second_round
}

KERNEL(pair) {
    int2 both = reinterpret_cast<const int2 *>(index)[threadIdx.x / 2];  // @pair_index
    data[(threadIdx.x == 37) * (both.y * 2 + both.x)] = n;               // @pair
    out[threadIdx.x] = both.x ^ both.y;
}

KERNEL(binned) {
    int bin = index[threadIdx.x] * 0.5f;  // @bin
    data[bin] = n;                        // @binned
    out[threadIdx.x] = bin;
}

// Thread 35 has a wilder address, and only fills with zeros.
KERNEL(masked_copy) {
    __shared__ int tile[64];
    unsigned to = __cvta_generic_to_shared(&tile[threadIdx.x]);
    int k = index[threadIdx.x];
    const int *from = data + k + (k == 35) * 9000000;
    asm volatile("cp.async.ca.shared.global [%0], [%1], 4, %2;" ::"r"(to), "l"(from), "r"(k == 35 ? 0 : 4));  // @masked_copy
    asm volatile("cp.async.wait_all;" ::: "memory");
    out[threadIdx.x] = tile[threadIdx.x];
}

// Only the first eight lanes name a row.
KERNEL(matrix) {
    __shared__ int4 rows[6];
    unsigned from = __cvta_generic_to_shared(rows) + threadIdx.x % 32 * n * 16, got;
    asm volatile("ldmatrix.sync.aligned.m8n8.x1.shared.b16 {%0}, [%1];" : "=r"(got) : "r"(from));
    out[threadIdx.x] = got;
}

KERNEL(misaligned) {
    char *bytes = reinterpret_cast<char *>(data) + threadIdx.x * 4 + (index[threadIdx.x] > 64);
    *reinterpret_cast<int *>(bytes) = n;  // @misaligned
    out[threadIdx.x] = n;
}

// `out` holds a pointer for each thread, and that of thread 37 is null.
KERNEL(null) {
    int *own = reinterpret_cast<int **>(out)[threadIdx.x];  // @null_pointer
    own[1] = n;                                             // @null
    data[threadIdx.x] = n;
}

KERNEL(copy) {
    __shared__ int tile[64];
    unsigned to = __cvta_generic_to_shared(&tile[threadIdx.x]);
    asm volatile("cp.async.ca.shared.global [%0], [%1], 4;" ::"r"(to), "l"(data + index[threadIdx.x]));  // @copy
    asm volatile("cp.async.wait_all;" ::: "memory");
    out[threadIdx.x] = tile[threadIdx.x];
}

// Warp 1 would set the flag, and waits at the barrier first.
KERNEL(timed_by_clock) {
    if (threadIdx.x == 0) {
        long long start = clock64();
        while (*(volatile int *)data == 0) {         // @clock_wait
            if (clock64() - start > 2000) __trap();  // @clock_trap
        }
    }
    __syncthreads();
    if (threadIdx.x == 32) *(volatile int *)data = 1;  // @clock_write
}

KERNEL(timed_by_rounds) {
    if (threadIdx.x == 0) {
        int rounds = 0, seen;
#pragma unroll 1
        do seen = *(volatile int *)data;  // @rounds_wait
        while (seen == 0 && ++rounds < n);
        if (seen == 0) __trap();  // @rounds_trap
    }
    __syncthreads();
    if (threadIdx.x == 32) *(volatile int *)data = 1;  // @rounds_write
}

// The wait has ended, and what came is refused.
KERNEL(not_timed) {
    int seen;
    do seen = *(volatile const int *)(index + 1);
    while (seen == 0);
    if (seen < n) __trap();  // @not_timed
    out[threadIdx.x] = seen;
}

__device__ __noinline__ void check(const int *index, int n) {
    if (index[1] < n) __trap();  // @after_wait
}

KERNEL(after_wait) {
    long long start = clock64();
    while (*(volatile const int *)(index + 1) == 0) {
        if (clock64() - start > 2000) __trap();
    }
    check(index, n);
}

// It traps if the word does come in time.
KERNEL(watchdog) {
    int seen;
    long long start = clock64();
    while ((seen = *(volatile const int *)(index + 1)) == 0 && clock64() - start < 2000) {
    }
    if (seen != 0) __trap();  // @watchdog
}

KERNEL(timed_by_backoff) {
    if (threadIdx.x == 0) {
        unsigned pause = 8;
#pragma unroll 1
        while (*(volatile int *)data == 0 && pause < 1024) __nanosleep(pause *= 2);  // @backoff_wait
        if (*(volatile int *)data == 0) __trap();                                    // @backoff_trap
    }
    __syncthreads();
    if (threadIdx.x == 32) *(volatile int *)data = 1;  // @backoff_write
}

KERNEL(checked) {
    assert(index[threadIdx.x] < n);  // @assert
    out[threadIdx.x] = n;
}
