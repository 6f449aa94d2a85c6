// Kernels that wait: locks, flags, queues and barriers.
#include <cstdint>
#include <cstdio>

struct TicketLock {
  unsigned next;
  volatile unsigned serving;

  __device__ void lock() {
    unsigned ticket = atomicAdd(&next, 1);
    while (serving != ticket)
      __nanosleep(20 * (ticket - serving));
    __threadfence();
  }

  __device__ void unlock() {
    __threadfence();
    serving = serving + 1;
  }
};

__global__ void push_heap(TicketLock* guard, volatile float* heap, volatile int* size,
                          const float* items) {
  if (threadIdx.x % 32 != 0) return;
  float item = items[(blockIdx.x * blockDim.x + threadIdx.x) / 32];
  guard->lock();
  int at = *size;
  *size = at + 1;
  while (at > 0 && heap[(at - 1) / 2] > item) {
    heap[at] = heap[(at - 1) / 2];
    at = (at - 1) / 2;
  }
  heap[at] = item;
  guard->unlock();
}

struct WorkQueue {
  int* items;
  unsigned head, tail, capacity;
  int pending;
};

__global__ void drain_queue(WorkQueue* queue, const int2* children, float* cost) {
  __shared__ int task;
  while (true) {
    if (threadIdx.x == 0) {
      unsigned slot = atomicAdd(&queue->head, 1) % queue->capacity;
      while ((task = atomicExch(&queue->items[slot], -1)) < 0) {
        if (*(volatile int*)&queue->pending == 0) break;
      }
    }
    __syncthreads();
    int mine = task;
    if (mine < 0) return;
    cost[mine * blockDim.x + threadIdx.x] *= 0.5f;
    __syncthreads();
    if (threadIdx.x < 2) {
      int child = threadIdx.x ? children[mine].y : children[mine].x;
      if (child >= 0) {
        atomicAdd(&queue->pending, 1);
        unsigned slot = atomicAdd(&queue->tail, 1) % queue->capacity;
        while (atomicCAS(&queue->items[slot], -1, child) != -1) {
        }
      }
      __syncwarp(3);
      if (threadIdx.x == 0)
        atomicSub(&queue->pending, 1);
    }
  }
}

__global__ void solve_lower(const int* starts, const int* columns, const float* entries,
                            const float* right, volatile float* x, volatile int* solved, int n) {
  int row = (blockIdx.x * blockDim.x + threadIdx.x) / 32;
  int lane = threadIdx.x & 31;
  if (row >= n) return;
  int diagonal = starts[row + 1] - 1;
  float sum = 0.f;
  for (int i = starts[row] + lane; i < diagonal; i += 32) {
    int column = columns[i];
    while (!solved[column]) {
    }
    sum += entries[i] * x[column];
  }
  for (int gap = 16; gap; gap /= 2)
    sum += __shfl_down_sync(0xffffffff, sum, gap);
  if (lane == 0) {
    x[row] = (right[row] - sum) / entries[diagonal];
    __threadfence();
    solved[row] = 1;
  }
}

__device__ inline uint2 read_flagged(const uint2* cell, unsigned epoch) {
  uint2 word;
  unsigned spins = 0;
  do {
    asm volatile("ld.volatile.global.v2.u32 {%0, %1}, [%2];"
                 : "=r"(word.x), "=r"(word.y) : "l"(cell));
    if (++spins == 1u << 30)
      printf("thread %d still waits for epoch %u\n", threadIdx.x, epoch);
  } while (word.y != epoch);
  return word;
}

__global__ void exchange_peers(uint2** mailboxes, float* data, int rank, int ranks, int count,
                               unsigned epoch) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i >= count) return;
  unsigned bits = __float_as_uint(data[i]);
  for (int peer = 0; peer < ranks; ++peer) {
    uint2* cell = mailboxes[peer] + rank * count + i;
    asm volatile("st.volatile.global.v2.u32 [%0], {%1, %2};" ::"l"(cell), "r"(bits), "r"(epoch));
  }
  __threadfence_system();
  float sum = 0.f;
  for (int peer = 0; peer < ranks; ++peer)
    sum += __uint_as_float(read_flagged(mailboxes[rank] + peer * count + i, epoch).x);
  data[i] = sum;
}

__global__ void split_k_epilogue(const float* partial, float* out, int* turns, int size) {
  int* turn = turns + blockIdx.x;
  int state = -1;
  while (__syncthreads_and(state != blockIdx.y)) {
    if (threadIdx.x == 0)
      asm volatile("ld.global.acquire.gpu.b32 %0, [%1];" : "=r"(state) : "l"(turn));
  }
  for (int i = threadIdx.x; i < size; i += blockDim.x) {
    int at = blockIdx.x * size + i;
    float earlier = blockIdx.y == 0 ? 0.f : out[at];
    out[at] = earlier + partial[blockIdx.y * gridDim.x * size + at];
  }
  __syncthreads();
  if (threadIdx.x == 0) {
    int next = blockIdx.y + 1 == gridDim.y ? 0 : blockIdx.y + 1;
    asm volatile("st.global.release.gpu.b32 [%0], %1;" ::"l"(turn), "r"(next));
  }
}

__device__ unsigned finished_blocks;

__global__ void sum_last_block(const long* in, int count, volatile long* partial, long* total) {
  __shared__ unsigned long long block_sum;
  __shared__ bool is_last;
  if (threadIdx.x == 0) block_sum = 0;
  __syncthreads();
  long mine = 0;
  for (int i = blockIdx.x * blockDim.x + threadIdx.x; i < count; i += blockDim.x * gridDim.x)
    mine += in[i];
  atomicAdd(&block_sum, (unsigned long long)mine);
  __syncthreads();
  if (threadIdx.x == 0) {
    partial[blockIdx.x] = block_sum;
    __threadfence();
    is_last = atomicInc(&finished_blocks, gridDim.x) == gridDim.x - 1;
  }
  __syncthreads();
  if (is_last && threadIdx.x == 0) {
    long sum = 0;
    for (int block = 0; block < gridDim.x; ++block)
      sum += partial[block];
    *total = sum;
    finished_blocks = 0;
  }
}
