__device__ __forceinline__ void await(unsigned long long *b, int parity) {
  asm volatile("{.reg .pred p; L: mbarrier.try_wait.parity.shared::cta.b64 p, [%0], %1; @!p bra L;}" ::"r"((unsigned)__cvta_generic_to_shared(b)), "r"(parity) : "memory");
}
__device__ __forceinline__ unsigned long long acquire(unsigned long long *p) {
  unsigned long long v; asm volatile("ld.acquire.gpu.u64 %0, [%1];" : "=l"(v) : "l"(p) : "memory"); return v;
}
__device__ __noinline__ void product_task(float *out, int n) {
  __shared__ unsigned long long full, done;
  if (threadIdx.x / 32 == 4) await(&full, n & 1);   // the bytes never add up
  else if (threadIdx.x < 128) { await(&done, n & 1); out[threadIdx.x] = n; }
  __syncthreads();
}
__global__ void runner(unsigned long long *events, unsigned long long *queue, float *out) {
  for (unsigned long long t = 0; t < queue[999]; t++) {
    if (threadIdx.x == 0)
      while (acquire(&events[blockIdx.x]) <= t) __nanosleep(10);  // @runner_poll
    __syncthreads();
    product_task(out, t);
    if (threadIdx.x == 0) atomicAdd(&queue[blockIdx.x], 1);  // @runner_done
  }
}
__global__ void dealer(unsigned long long *events, unsigned long long *queue) {
  if (threadIdx.x) return;
  for (unsigned long long t = 0; t < queue[999]; t++) {
    while (acquire(&queue[blockIdx.x]) < t) __nanosleep(10);  // @dealer_poll
    atomicAdd(&events[blockIdx.x], 1);  // @deal
  }
}
