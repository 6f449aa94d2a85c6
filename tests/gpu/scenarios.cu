// Hangs for tests/gpu/record to look at. Each ends by itself, so that it can't take a GPU from its
// other users: every spin watches the clock, and every barrier is released when that spin ends.
//
// Usage: scenarios NAME SECONDS [--stop]
// It prints "waiting" once the kernel has had time to get stuck. With --stop it then raises SIGINT,
// which hands control to a debugger.

#include <algorithm>
#include <csignal>
#include <cstdio>
#include <cstdlib>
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

__global__ void fault_inlined(int *out) {
    store_inlined(out + (1ll << 38));
}

__global__ void fault_callee(int *out) {
    store_in_callee(out + (1ll << 38));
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

int main(int argc, char **argv) {
    const struct {
        std::string name;
        void (*kernel)(int *);
    } scenarios[] = {
        {"flag_poll", flag_poll},         {"spin_lock", spin_lock},
        {"grid_barrier", grid_barrier},   {"named_barrier", named_barrier},
        {"mbarrier", mbarrier},           {"callee_poll", callee_poll},
        {"fault_inlined", fault_inlined}, {"fault_callee", fault_callee},
    };
    const int seconds = argc > 2 ? atoi(argv[2]) : 0;
    const auto chosen = std::find_if(std::begin(scenarios), std::end(scenarios), [&](auto &scenario) {
        return argc > 1 && scenario.name == argv[1];
    });
    if (chosen == std::end(scenarios) || seconds < 1 || seconds > MAX_SECONDS) {
        fprintf(stderr, "usage: scenarios NAME SECONDS [--stop], with 1 to %d seconds\n", MAX_SECONDS);
        return 2;
    }

    constexpr int threads = 128;
    int *out;
    check(cudaMalloc(&out, threads * sizeof *out));
    const int blocks = chosen->kernel == grid_barrier ? too_many_blocks(threads) : 2;
    set_deadline<<<1, 1>>>(seconds);
    check(cudaDeviceSynchronize());
    chosen->kernel<<<blocks, threads>>>(out);
    check(cudaGetLastError());
    usleep(500000);
    puts("waiting");
    fflush(stdout);
    if (argc > 3 && std::string(argv[3]) == "--stop") raise(SIGINT);
    check(cudaDeviceSynchronize());
    puts("finished");
}
