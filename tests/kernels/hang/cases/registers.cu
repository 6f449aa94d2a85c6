__device__ __forceinline__ void await(unsigned long long *b, int parity) {
  asm volatile("{.reg .pred p; L: mbarrier.try_wait.parity.shared::cta.b64 p, [%0], %1; @!p bra L;}" ::"r"((unsigned)__cvta_generic_to_shared(b)), "r"(parity) : "memory");
}
__device__ __forceinline__ void tell(unsigned long long *b) {
  asm volatile("mbarrier.arrive.shared::cta.b64 _, [%0];" ::"r"((unsigned)__cvta_generic_to_shared(b)) : "memory");
}
template <int Low, int High> __global__ void __launch_bounds__(384, 1) tiles(float *out, int n) {
  __shared__ unsigned long long full, empty;
  __syncthreads();
  if (threadIdx.x < 128) {
    if (Low) asm volatile("setmaxnreg.dec.sync.aligned.u32 %0;" ::"n"(Low ? Low : 24));  // @decrease
#pragma unroll 1
    for (int i = 0; i < n; i++) { await(&empty, i & 1); tell(&full); }  // @producer
  } else {
    asm volatile("setmaxnreg.inc.sync.aligned.u32 %0;" ::"n"(High));  // @increase
#pragma unroll 1
    for (int i = 0; i < n; i++) { await(&full, i & 1); out[threadIdx.x] += i; tell(&empty); }  // @consumer
  }
}
template __global__ void tiles<24, 232>(float *, int);
template __global__ void tiles<0, 232>(float *, int);
