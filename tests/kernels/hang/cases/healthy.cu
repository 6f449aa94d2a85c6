#include <cooperative_groups.h>
#include <cuda/atomic>
#include <cuda/barrier>
namespace cg = cooperative_groups;
// 1. decoupled look-back scan: block b waits only for earlier blocks
extern "C" __global__ void lookback(const int *in, int *out, volatile int *flag, volatile int *agg) {
    __shared__ int prefix;
    int v = in[blockIdx.x * blockDim.x + threadIdx.x];
    int s = __syncthreads_count(v);
    if (threadIdx.x == 0) {
        int p = 0;
        if (blockIdx.x > 0) {
            while (flag[blockIdx.x - 1] == 0) {
            }
            p = agg[blockIdx.x - 1];
        }
        agg[blockIdx.x] = p + s;
        __threadfence();
        flag[blockIdx.x] = 1;
        prefix = p;
    }
    __syncthreads();
    out[blockIdx.x * blockDim.x + threadIdx.x] = prefix + v;
}
// 2. persistent work queue fed by the host
extern "C" __global__ void worker(volatile int *head, float *data) {
    __shared__ int job;
    for (int seen = 0;; seen++) {
        if (threadIdx.x == 0) {
            int h;
            while ((h = *head) == seen) {  // @worker_poll
                __nanosleep(200);
            }
            job = h;
        }
        __syncthreads();
        if (job < 0) return;
        data[job * 256 + threadIdx.x] *= 2.f;
        __syncthreads();
    }
}
// 3. cooperative grid sync
extern "C" __global__ void coop(float *a, int steps) {
    cg::grid_group g = cg::this_grid();
    for (int s = 0; s < steps; s++) {
        a[g.thread_rank()] += a[(g.thread_rank() + 1) % g.size()];
        g.sync();  // @grid_sync
    }
}
// 4. a correct lock, one lane per block
extern "C" __global__ void locked(int *lock, volatile float *sum, const float *in) {
    if (threadIdx.x == 0) {
        while (atomicCAS(lock, 0, 1) != 0) {
        }
        *sum += in[blockIdx.x];
        __threadfence();
        atomicExch(lock, 0);
    }
}
// 5. a correct lock taken by every lane (fine from Volta on)
extern "C" __global__ void lanelock(int *lock, volatile float *sum, const float *in) {
    while (atomicCAS(lock, 0, 1) != 0) {  // @lock
    }
    *sum += in[blockIdx.x * blockDim.x + threadIdx.x];
    __threadfence();
    atomicExch(lock, 0);  // @unlock
}
// 6. two barriers in a row in a loop: tiled GEMM
extern "C" __global__ void tiled(const float *A, float *C, int n) {
    __shared__ float t[256];
    float acc = 0;
#pragma unroll 1
    for (int k = 0; k < n; k++) {
        t[threadIdx.x] = A[k * 256 + threadIdx.x];
        __syncthreads();
        acc += t[255 - threadIdx.x];
        __syncthreads();
    }
    C[blockIdx.x * 256 + threadIdx.x] = acc;
}
// 7. timed delay
extern "C" __global__ void delay(long long cycles) {
    long long t0 = clock64();
    while (clock64() - t0 < cycles) {
    }
}
// 8. float atomic max by CAS
extern "C" __global__ void fmaxk(int *addr, const float *in) {
    float v = in[threadIdx.x];
    int old = *addr, assumed;
    do {
        assumed = old;
        old = atomicCAS(addr, assumed, __float_as_int(fmaxf(v, __int_as_float(assumed))));
    } while (assumed != old);
}
// 9. pointer chase (union-find root)
extern "C" __global__ void findroot(volatile int *parent, int *out) {
    int x = blockIdx.x * blockDim.x + threadIdx.x, p;
    while ((p = parent[x]) != x) x = p;
    out[blockIdx.x * blockDim.x + threadIdx.x] = x;
}
// 10. hash insert by linear probing
extern "C" __global__ void insert(int *tab, const int *keys, int mask) {
    int k = keys[threadIdx.x], h = k & mask;
    while (atomicCAS(&tab[h], -1, k) != -1) h = (h + 1) & mask;
}
// 11. async copy on an mbarrier
extern "C" __global__ void tma(const int4 *in, int4 *out) {
    __shared__ alignas(128) int4 buf[256];
#pragma nv_diag_suppress static_var_with_dynamic_init
    __shared__ cuda::barrier<cuda::thread_scope_block> bar;
    if (threadIdx.x == 0) init(&bar, blockDim.x);
    __syncthreads();
    cuda::memcpy_async(cg::this_thread_block(), buf, in + blockIdx.x * 256, cuda::aligned_size_t<16>(4096), bar);
    bar.arrive_and_wait();  // @copy_wait
    out[blockIdx.x * 256 + threadIdx.x] = buf[255 - threadIdx.x];
}
// 12. producer kernel for a concurrent consumer
extern "C" __global__ void producer(volatile int *head, float *d, int n) {
    float x = d[threadIdx.x];
#pragma unroll 1
    for (int i = 0; i < n; i++) x = x * 1.0001f + 1.f;
    d[threadIdx.x] = x; __threadfence(); *head = 1;  // @publish
}
// 13. programmatic dependent launch
extern "C" __global__ void pdl(float *d) {
    asm volatile("griddepcontrol.wait;" ::: "memory");
    d[blockIdx.x*blockDim.x+threadIdx.x] *= 2.f;
}
// 14. grid-stride loop and work stealing by counter
extern "C" __global__ void steal(int *next, const int *skip, float *d, int n) {
    for (;;) {
        int j = atomicAdd(next, 1);
        if (j >= n) return;
        if (skip[j]) continue;
        d[j] += 1.f;
    }
}
// 15. timer by globaltimer
extern "C" __global__ void gdelay(unsigned long long ns) {
    unsigned long long t0, t;
    asm volatile("mov.u64 %0, %globaltimer;" : "=l"(t0));
    do { __nanosleep(1000); asm volatile("mov.u64 %0, %globaltimer;" : "=l"(t)); } while (t - t0 < ns);
}
