// Kernels with no library. Each hangs unless `Fixed`.

__device__ __noinline__ void acquire(int *lock) {
  while (atomicCAS(lock, 0, 1) != 0) __nanosleep(32);  // @acquire
  __threadfence();
}

__device__ __noinline__ void release(int *lock) {
  __threadfence();
  atomicExch(lock, 0);
}

struct Pool {
  int free_lock, free_pages, table_lock, mapped_pages;
};

// Even blocks map a page, and odd ones evict one.
template <bool Fixed>
__global__ void page_cache(Pool *pool, int *pages) {
  __shared__ int page;
  if (threadIdx.x == 0) {
    volatile Pool *counts = pool;
    if (blockIdx.x % 2 == 0) {
      acquire(&pool->free_lock);
      page = --counts->free_pages;
      acquire(&pool->table_lock);
      ++counts->mapped_pages;
    } else {
      acquire(Fixed ? &pool->free_lock : &pool->table_lock);
      page = --counts->mapped_pages;
      acquire(Fixed ? &pool->table_lock : &pool->free_lock);
      ++counts->free_pages;
    }
    release(&pool->table_lock);
    release(&pool->free_lock);
  }
  __syncthreads();
  pages[blockIdx.x * blockDim.x + threadIdx.x] = page;
}

// Far from the origin, a step is less than half an ulp of `t`.
template <bool Fixed>
__global__ void march(const float2 *spans, float *brightness, float step) {
  __shared__ float light[128];
  float2 span = spans[blockIdx.x * 128 + threadIdx.x];
  float t = Fixed ? 0 : span.x, end = Fixed ? span.y - span.x : span.y, through = 1;
#pragma unroll 1
  for (; t < end; t += step) through *= 0.99f;  // @march
  light[threadIdx.x] = through;
  __syncthreads();
  brightness[blockIdx.x * 128 + threadIdx.x] = through + light[threadIdx.x ^ 1];
}

// The first warp prefetches, and the others reduce. It was tuned with 288 threads.
template <bool Fixed>
__global__ void reduce_rows(const int *in, int *out) {
  __shared__ int sums[8];
  int workers = blockDim.x - 32, worker = int(threadIdx.x) - 32;
  if (worker < 0) {
    out[gridDim.x + blockIdx.x * 32 + threadIdx.x] = in[threadIdx.x];
  } else {
    int sum = __reduce_add_sync(~0u, in[blockIdx.x * workers + worker]);
    if (worker % 32 == 0) sums[worker / 32] = sum;
    if (Fixed) asm volatile("bar.sync 3, %0;" ::"r"(workers) : "memory");  // @counted_meet
    if (!Fixed) asm volatile("bar.sync 3, 256;" ::: "memory");  // @workers_meet
    if (worker == 0) {
#pragma unroll 1
      for (int warp = 1; warp < workers / 32; ++warp) sum += sums[warp];
      out[blockIdx.x] = sum;
    }
  }
  __syncthreads();
}

// Back substitution: each tile needs the one after it. Blocks start in ascending order.
template <bool Fixed>
__global__ void __launch_bounds__(1024) back_substitute(float *x, volatile int *is_solved) {
  int tile = Fixed ? gridDim.x - 1 - blockIdx.x : blockIdx.x, i = tile * blockDim.x + threadIdx.x;
  if (tile + 1 < gridDim.x) {
    if (threadIdx.x == 0) {
      while (!is_solved[tile + 1]) {}  // @next_solved
      __threadfence();
    }
    __syncthreads();
    x[i] -= 0.5f * __ldcg(&x[i + blockDim.x]);
  }
  __threadfence();
  __syncthreads();
  if (threadIdx.x == 0) is_solved[tile] = 1;  // @solved
}

void *kernels[] = {
    (void *)page_cache<false>,  (void *)page_cache<true>,  (void *)march<false>,           (void *)march<true>,
    (void *)reduce_rows<false>, (void *)reduce_rows<true>, (void *)back_substitute<false>, (void *)back_substitute<true>,
};
