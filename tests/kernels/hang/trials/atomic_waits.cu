// Kernels on libcu++'s atomic wait, latch and semaphore. Each hangs unless `Fixed`, or in its launch.
#include <cuda/atomic>
#include <cuda/latch>
#include <cuda/semaphore>

using Word = cuda::atomic_ref<unsigned, cuda::thread_scope_device>;

// A barrier whose last block starts a new generation.
template <bool Fixed>
__global__ void center(const int *in, int *out, int *total, unsigned *arrived, unsigned *generation) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  atomicAdd(total, in[i]);
  __syncthreads();
  if (threadIdx.x == 0) {
    unsigned old = Fixed ? Word(*generation).load() : 0;
    if (Word(*arrived).fetch_add(1) == gridDim.x - 1) {
      Word(*arrived).store(0);
      Word(*generation).fetch_add(1);
      Word(*generation).notify_all();
    } else {
      if (!Fixed) old = Word(*generation).load();  // @read_generation
      Word(*generation).wait(old);  // @next_generation
    }
  }
  __syncthreads();
  out[i] = in[i] - __ldcg(total);
}

using Latch = cuda::latch<cuda::thread_scope_device>;

extern "C" __global__ void make_latch(Latch *latch, int blocks) { new (latch) Latch(blocks); }

// It forwards the host's messages until the host sends a negative one.
extern "C" __global__ void proxy(volatile int *mailbox, volatile int *forwarded) {
  for (int last = 0; last >= 0; *forwarded = last) {
    while (*mailbox == last) __nanosleep(200);
    last = *mailbox;
  }
}

// It is launched with a block for each SM.
extern "C" __global__ void quantize(Latch *measured, int *largest, int *values) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  atomicMax(largest, values[i]);  // @measure
  __syncthreads();
  if (threadIdx.x == 0) measured->arrive_and_wait();  // @all_measured
  __syncthreads();
  values[i] = __ldcg(largest) - values[i];
}

struct Heap {
  cuda::binary_semaphore<cuda::thread_scope_block> guard;
  int used, chunks;
};

__device__ __noinline__ void enter(Heap &heap) { heap.guard.acquire(); }  // @heap_guard

__device__ __noinline__ void grow(Heap &heap, bool is_guarded) {
  if (!is_guarded) enter(heap);
  heap.chunks += 1;  // @add_chunk
  if (!is_guarded) heap.guard.release();
}

// One lane of each warp takes space from the block's heap, which grows when it is full.
template <bool Fixed>
__global__ void bump_heap(const int *sizes, int *offsets) {
  __shared__ alignas(8) char bytes[sizeof(Heap)];
  Heap &heap = *reinterpret_cast<Heap *>(bytes);
  if (threadIdx.x == 0) {
    new (&heap.guard) decltype(heap.guard)(1);
    heap.used = 0, heap.chunks = 1;
  }
  __syncthreads();
  int i = blockIdx.x * blockDim.x + threadIdx.x, offset = 0;
  if (threadIdx.x % 32 == 0) {
    enter(heap);
    offset = heap.used;
    heap.used += sizes[i / 32];
    if (heap.used > heap.chunks * 256) grow(heap, Fixed);
    heap.guard.release();
  }
  offsets[i] = __shfl_sync(~0u, offset, 0) + threadIdx.x % 32;
}

void *kernels[] = {(void *)center<false>, (void *)center<true>, (void *)bump_heap<false>, (void *)bump_heap<true>};
