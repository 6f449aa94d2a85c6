// Kernels that wait: locks, flags, queues and barriers.
#include <cstdint>
#include <cstdio>

__device__ unsigned blocks_arrived;
__device__ volatile unsigned barrier_generation;

__device__ void wait_for_grid() {
  __syncthreads();
  if (threadIdx.x == 0) {
    unsigned generation = barrier_generation;
    __threadfence();
    if (atomicInc(&blocks_arrived, gridDim.x - 1) == gridDim.x - 1)
      barrier_generation = generation + 1;
    while (barrier_generation == generation) {
    }
    __threadfence();
  }
  __syncthreads();
}

__global__ void relax_persistent(float* even, float* odd, int count, int sweeps) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  bool inside = i > 0 && i < count - 1;
  for (int sweep = 0; sweep < sweeps; ++sweep) {
    if (inside)
      odd[i] = 0.5f * (even[i - 1] + even[i + 1]);
    wait_for_grid();
    if (inside)
      even[i] = 0.5f * (odd[i - 1] + odd[i + 1]);
    wait_for_grid();
  }
}

struct Account {
  int lock;
  long balance;
};

__device__ void acquire(int* lock) {
  while (atomicCAS(lock, 0, 1) != 0)
    __nanosleep(32);
  __threadfence();
}

__device__ void release(int* lock) {
  __threadfence();
  atomicExch(lock, 0);
}

__global__ void transfer_funds(Account* accounts, const int3* orders, int count, int* refused) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i >= count) return;
  int3 order = orders[i];
  int first = min(order.x, order.y);
  int second = max(order.x, order.y);
  acquire(&accounts[first].lock);
  acquire(&accounts[second].lock);
  if (accounts[order.x].balance >= order.z) {
    accounts[order.x].balance -= order.z;
    accounts[order.y].balance += order.z;
  } else {
    atomicAdd(refused, 1);
  }
  release(&accounts[second].lock);
  release(&accounts[first].lock);
}

__global__ void chained_scan(const int* in, int* out, volatile uint64_t* status, int* ticket) {
  __shared__ int tile;
  __shared__ int before;
  if (threadIdx.x == 0)
    tile = atomicAdd(ticket, 1);
  __syncthreads();
  int value = in[tile * 32 + threadIdx.x];
  for (int gap = 1; gap < 32; gap *= 2) {
    int lower = __shfl_up_sync(0xffffffff, value, gap);
    if (threadIdx.x >= gap) value += lower;
  }
  if (threadIdx.x == 31) {
    status[tile] = 1ull << 32 | unsigned(value);
    int sum = 0;
    for (int other = tile - 1; other >= 0; --other) {
      uint64_t word;
      do {
        word = status[other];
      } while (word >> 32 == 0);
      sum += int(word);
      if (word >> 32 == 2) break;
    }
    status[tile] = 2ull << 32 | unsigned(sum + value);
    before = sum;
  }
  __syncthreads();
  out[tile * 32 + threadIdx.x] = before + value;
}

__device__ inline unsigned load_acquire(const unsigned* flag) {
  unsigned value;
  asm volatile("ld.acquire.sys.global.u32 %0, [%1];" : "=r"(value) : "l"(flag) : "memory");
  return value;
}

__device__ inline void store_release(unsigned* flag, unsigned value) {
  asm volatile("st.release.sys.global.u32 [%0], %1;" ::"l"(flag), "r"(value) : "memory");
}

struct Link {
  float4* buffer;
  unsigned* head;
  unsigned* tail;
};

__global__ void ring_reduce(Link from, Link to, const float4* mine, int steps, long patience) {
  for (int step = 0; step < steps; ++step) {
    if (threadIdx.x == 0) {
      long start = clock64();
      while (load_acquire(from.head) <= step) {
        if (clock64() - start > patience) {
          printf("block %d timed out at step %d\n", blockIdx.x, step);
          __trap();
        }
      }
    } else if (threadIdx.x == 32) {
      while (load_acquire(to.tail) + 4 <= step) {
      }
    }
    __syncthreads();
    int slot = step % 4 * blockDim.x + threadIdx.x;
    float4 sum = from.buffer[slot];
    float4 own = mine[step * blockDim.x + threadIdx.x];
    sum.x += own.x;
    sum.y += own.y;
    sum.z += own.z;
    sum.w += own.w;
    to.buffer[slot] = sum;
    __syncthreads();
    if (threadIdx.x == 0) {
      store_release(to.head, step + 1);
      store_release(from.tail, step + 1);
    }
  }
}

__global__ void specialized_warps(const float* in, float* out, int chunks) {
  __shared__ float stage[2][32];
  int lane = threadIdx.x % 32;
  if (threadIdx.x < 32) {
    for (int chunk = 0; chunk < chunks; ++chunk) {
      if (chunk >= 2)
        asm volatile("bar.sync %0, 64;" ::"r"(3 + chunk % 2));
      stage[chunk % 2][lane] = in[chunk * 32 + lane];
      asm volatile("bar.arrive %0, 64;" ::"r"(1 + chunk % 2));
    }
  } else {
    float total = 0.f;
    for (int chunk = 0; chunk < chunks; ++chunk) {
      asm volatile("bar.sync %0, 64;" ::"r"(1 + chunk % 2));
      total = 0.9f * total + tanhf(stage[chunk % 2][lane]);
      asm volatile("bar.arrive %0, 64;" ::"r"(3 + chunk % 2));
    }
    out[lane] = total;
  }
}

__device__ double atomic_max_double(double* cell, double value) {
  unsigned long long* bits = (unsigned long long*)cell;
  unsigned long long seen = *bits;
  while (__longlong_as_double(seen) < value) {
    unsigned long long expected = seen;
    seen = atomicCAS(bits, expected, __double_as_longlong(value));
    if (seen == expected) break;
  }
  return __longlong_as_double(seen);
}

__global__ void residual_norm(const double* a, const double* b, int count, double* worst,
                              unsigned* done, volatile int* converged, double tolerance) {
  __shared__ double peak;
  if (threadIdx.x == 0) peak = 0.0;
  __syncthreads();
  double mine = 0.0;
  for (int i = blockIdx.x * blockDim.x + threadIdx.x; i < count; i += gridDim.x * blockDim.x)
    mine = fmax(mine, fabs(a[i] - b[i]));
  atomic_max_double(&peak, mine);
  if (!__syncthreads_or(mine > tolerance) && blockIdx.x % 2) return;
  if (threadIdx.x == 0) {
    atomic_max_double(worst, peak);
    __threadfence();
    if (atomicAdd(done, 1) == gridDim.x - 1)
      *converged = *worst < tolerance;
  }
}
