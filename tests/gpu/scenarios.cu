// Hangs and faults for tests/gpu/record to look at. Each hang ends by itself, so that it can't take a
// GPU from its other users: every spin watches the clock, and every barrier is released when that
// spin ends.
//
// Usage: scenarios NAME SECONDS [--stop]
// It prints "waiting" once the kernel has had time to get stuck. With --stop it then raises SIGINT,
// which hands control to a debugger.

#include <cassert>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <map>
#include <string>
#include <unistd.h>

using Nanoseconds = unsigned long long;
constexpr int MAX_SECONDS = 60;

__device__ volatile int never_set;
__device__ int held_lock;
__device__ unsigned arrived;
// One deadline for the grid, or each wave of an oversubscribed one would wait its own full time.
__device__ Nanoseconds deadline;

__device__ __forceinline__ Nanoseconds now() {
    Nanoseconds time;
    asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(time));
    return time;
}

__device__ __forceinline__ void wait_for_flag() {
    const Nanoseconds end = deadline;
    while (never_set == 0 && now() < end) {}
}

__device__ __noinline__ void wait_in_callee() {
    wait_for_flag();
}

__device__ __forceinline__ void store_inlined(int *to) {
    to[threadIdx.x] = 1;
}

__device__ __noinline__ void store_in_callee(int *to) {
    to[threadIdx.x] = 2;
}

#if __CUDA_ARCH__ >= 900
__device__ __forceinline__ bool wait_for_phase(unsigned barrier, unsigned parity) {
    const Nanoseconds end = deadline;
    unsigned is_done;
    do {
        asm volatile("{ .reg .pred p; mbarrier.try_wait.parity.shared.b64 p, [%1], %2; selp.u32 %0, 1, 0, p; }"
                     : "=r"(is_done) : "r"(barrier), "r"(parity) : "memory");
    } while (!is_done && now() < end);
    return is_done;
}

__device__ __forceinline__ void arrive(unsigned barrier) {
    asm volatile("mbarrier.arrive.shared.b64 _, [%0];" ::"r"(barrier) : "memory");
}
#endif

struct Mesh {
    int columns, rows;
    const int *cells;
    double *values;
};

extern "C" {

__global__ void set_deadline(int seconds) {
    deadline = now() + seconds * 1000000000ull;
}

__global__ void flag_poll(int *out) {
    if (threadIdx.x == 0) wait_for_flag();
    __syncthreads();
    out[threadIdx.x] = 1;
}

// The lane that gets the lock keeps it until the deadline.
__global__ void spin_lock(int *out) {
    const Nanoseconds end = deadline;
    bool is_holder;
    while (!(is_holder = atomicCAS(&held_lock, 0, 1) == 0) && now() < end) {}
    if (is_holder) {
        while (now() < end) __nanosleep(1000);
        atomicExch(&held_lock, 0);
    }
    out[threadIdx.x] = is_holder;
}

__global__ void grid_barrier(int *out) {
    const Nanoseconds end = deadline;
    if (threadIdx.x == 0) {
        atomicAdd(&arrived, 1);
        while (*(volatile unsigned *)&arrived < gridDim.x && now() < end) {}
    }
    __syncthreads();
    out[threadIdx.x] = 1;
}

// Three warps wait for a fourth, which comes at the deadline.
__global__ void named_barrier(int *out) {
    if (threadIdx.x / 32 == 3) wait_for_flag();
    __syncwarp();
    asm volatile("bar.sync 1, 128;" ::: "memory");
    out[threadIdx.x] = 1;
}

// Five arrivals are expected and two come, with 48 bytes pending where the GPU counts bytes. These
// numbers can then be told apart in the barrier's word.
__global__ void mbarrier(int *out) {
#if __CUDA_ARCH__ >= 800
    __shared__ unsigned long long word;
    const unsigned barrier = __cvta_generic_to_shared(&word);
    const Nanoseconds end = deadline;
    if (threadIdx.x == 0) asm volatile("mbarrier.init.shared.b64 [%0], 5;" ::"r"(barrier) : "memory");
    __syncthreads();
    if (threadIdx.x < 2) asm volatile("mbarrier.arrive.shared.b64 _, [%0];" ::"r"(barrier) : "memory");
#if __CUDA_ARCH__ >= 900
    if (threadIdx.x == 0) asm volatile("mbarrier.expect_tx.shared.b64 [%0], 48;" ::"r"(barrier) : "memory");
#define WAIT "mbarrier.try_wait.parity.shared.b64"
#else
#define WAIT "mbarrier.test_wait.parity.shared.b64"
#endif
    unsigned is_done;
    do {
        asm volatile("{ .reg .pred p; " WAIT " p, [%1], 0; selp.u32 %0, 1, 0, p; }"
                     : "=r"(is_done) : "r"(barrier) : "memory");
    } while (!is_done && now() < end);
    out[threadIdx.x] = is_done;
#endif
}

__global__ void callee_poll(int *out) {
    if (threadIdx.x == 0) wait_in_callee();
    __syncthreads();
    out[threadIdx.x] = 1;
}

// The other lanes of the polling one's warp wait only to run on together with it.
__global__ void reconverge(int *out) {
    int value = out[threadIdx.x];
    if (threadIdx.x == 0) {
        wait_for_flag();
        value = never_set;
    }
    out[threadIdx.x] = value * value + 3;
}

__global__ void sleeping_poll(int *out) {
    const Nanoseconds end = deadline;
    while (never_set == 0 && now() < end) __nanosleep(1000000);
    out[threadIdx.x] = 1;
}

// One thread keeps the first block of a cluster from the cluster's barrier.
__global__ void
#if __CUDA_ARCH__ >= 900 || !defined(__CUDA_ARCH__) && __CUDA_ARCH_LIST__ >= 900
__cluster_dims__(2)
#endif
cluster_barrier(int *out) {
#if __CUDA_ARCH__ >= 900
    if (blockIdx.x == 0 && threadIdx.x == 0) wait_for_flag();
    __syncwarp();
    asm volatile("barrier.cluster.arrive.aligned; barrier.cluster.wait.aligned;" ::: "memory");
    out[threadIdx.x] = 1;
#endif
}

// Warp 0 fills two stages and warp 1 empties them. `empty` expects two arrivals and gets one, so
// after two rounds each waits for the other.
__global__ void pipeline(int *out) {
#if __CUDA_ARCH__ >= 900
    __shared__ unsigned long long words[4];
    const unsigned full = __cvta_generic_to_shared(words), empty = full + 16;
#pragma unroll
    for (int i = 0; i < 4 && threadIdx.x == 0; i++) {
        asm volatile("mbarrier.init.shared.b64 [%0], %1;" ::"r"(full + 8 * i), "r"(1 + i / 2) : "memory");
    }
    __syncthreads();
#pragma unroll
    for (unsigned round = 0; round < 3; round++) {
        const unsigned stage = 8 * (round % 2), parity = round / 2;
        if (threadIdx.x == 0) {
            if (!wait_for_phase(empty + stage, parity ^ 1)) return;
            arrive(full + stage);
        } else if (threadIdx.x == 32) {
            if (!wait_for_phase(full + stage, parity)) return;
            out[round] = 1;
            arrive(empty + stage);
        }
    }
#endif
}

// No hang: it works until the deadline.
__global__ void working(int *out) {
    const Nanoseconds end = deadline;
    for (unsigned state = threadIdx.x; now() < end; state = state * 1664525 + 1013904223) out[threadIdx.x] = state;
}

// No hang: a graph launches it again and again, and only the launch's number can show that.
__global__ void replayed(int *) {
    const Nanoseconds end = min(deadline, now() + 50000000);
    while (never_set == 0 && now() < end) {}
}

// No hang either: the GPU has nothing to do.
__global__ void idle(int *) {}

__global__ void fault_inlined(int *out) {
    store_inlined(out + (1ll << 38));
}

__global__ void fault_callee(int *out) {
    store_in_callee(out + (1ll << 38));
}

__global__ void fault_misaligned(int *out) {
    out[threadIdx.x] = *(int *)((char *)out + 4 * threadIdx.x + (threadIdx.x == 37));
}

__global__ void fault_shared(int *out) {
    __shared__ int tile[128];
    tile[threadIdx.x == 37 ? 100000 + out[0] : threadIdx.x] = 1;
    __syncthreads();
    out[threadIdx.x] = tile[127 - threadIdx.x];
}

__global__ void fault_assert(int *out) {
    assert(out[threadIdx.x] + threadIdx.x != 37);
}

// A wait that times out.
__global__ void fault_trap(int *out) {
    if (threadIdx.x == 37) {
        wait_for_flag();
        if (never_set == 0) __trap();  // @timed_out
    }
    __syncthreads();
    out[threadIdx.x] = 1;
}

// Only the cell of thread 37 lies outside the mesh.
__global__ void fault_one_lane(Mesh mesh, double value, int count) {
    if (threadIdx.x < count) mesh.values[(long)mesh.cells[threadIdx.x] * mesh.columns + 1] = value;
}
}

static void check(cudaError_t status) {
    if (status == cudaSuccess) return;
    fprintf(stderr, "scenarios: %s\n", cudaGetErrorString(status));
    exit(1);
}

// Twice as many blocks as the GPU holds at once.
static int too_many_blocks(int threads) {
    int per_sm, sms;
    check(cudaOccupancyMaxActiveBlocksPerMultiprocessor(&per_sm, grid_barrier, threads, 0));
    check(cudaDeviceGetAttribute(&sms, cudaDevAttrMultiProcessorCount, 0));
    return 2 * per_sm * sms;
}

constexpr int THREADS = 128;

template <class T> static T *zeros(size_t count) {
    T *buffer;
    check(cudaMalloc(&buffer, count * sizeof(T)));
    check(cudaMemset(buffer, 0, count * sizeof(T)));
    return buffer;
}

static void launch_fault_one_lane() {
    const int far_cell = 7654321;
    int *cells = zeros<int>(THREADS);
    check(cudaMemcpy(cells + 37, &far_cell, sizeof far_cell, cudaMemcpyHostToDevice));
    const Mesh mesh = {80, 80, cells, zeros<double>(80 * 80)};
    printf("cells %p values %p\n", mesh.cells, mesh.values);
    fflush(stdout);
    fault_one_lane<<<1, THREADS>>>(mesh, 0.25, 41);
}

// Queues a second's worth of launches for each second. Those past the deadline end at once.
static void replay(int *out, int seconds) {
    cudaGraph_t graph;
    cudaGraphExec_t instance;
    check(cudaStreamBeginCapture(cudaStreamPerThread, cudaStreamCaptureModeGlobal));
    replayed<<<2, THREADS, 0, cudaStreamPerThread>>>(out);
    check(cudaStreamEndCapture(cudaStreamPerThread, &graph));
    check(cudaGraphInstantiateWithFlags(&instance, graph, 0));
    for (int i = 0; i < 20 * seconds; i++) check(cudaGraphLaunch(instance, cudaStreamPerThread));
}

int main(int argc, char **argv) {
#define SCENARIO(kernel) {#kernel, kernel}
    const std::map<std::string, void (*)(int *)> scenarios = {
        SCENARIO(flag_poll),      SCENARIO(spin_lock),       SCENARIO(grid_barrier),     SCENARIO(named_barrier),
        SCENARIO(mbarrier),       SCENARIO(callee_poll),     SCENARIO(reconverge),       SCENARIO(sleeping_poll),
        SCENARIO(pipeline),       SCENARIO(cluster_barrier), SCENARIO(working),          SCENARIO(idle),
        SCENARIO(fault_inlined),  SCENARIO(fault_callee),    SCENARIO(fault_misaligned), SCENARIO(fault_shared),
        SCENARIO(fault_assert),   SCENARIO(fault_trap),      SCENARIO(replayed),         {"fault_one_lane", nullptr},
    };
    const int seconds = argc > 2 ? atoi(argv[2]) : 0;
    if (seconds < 1 || seconds > MAX_SECONDS || !scenarios.count(argv[1])) {
        fprintf(stderr, "usage: scenarios NAME SECONDS [--stop], with 1 to %d seconds\n", MAX_SECONDS);
        return 2;
    }

    const auto kernel = scenarios.at(argv[1]);
    int *out = zeros<int>(THREADS);
    const int blocks = kernel == grid_barrier ? too_many_blocks(THREADS) : 2;
    set_deadline<<<1, 1>>>(seconds);
    check(cudaDeviceSynchronize());
    if (kernel == replayed) replay(out, seconds);
    else if (kernel) kernel<<<blocks, THREADS>>>(out);
    else launch_fault_one_lane();
    check(cudaGetLastError());
    usleep(500000);
    puts("waiting");
    fflush(stdout);
    if (argc > 3 && std::string(argv[3]) == "--stop") raise(SIGINT);
    if (kernel == idle) sleep(seconds);
    check(cudaDeviceSynchronize());
    puts("finished");
}
