__device__ __forceinline__ void await(unsigned long long *b, int parity) {
  asm volatile("{.reg .pred p; L: mbarrier.try_wait.parity.shared::cta.b64 p, [%0], %1; @!p bra L;}" ::"r"((unsigned)__cvta_generic_to_shared(b)), "r"(parity) : "memory");
}
__global__ void attend(const int *work, float *out, int tiles) {
  __shared__ unsigned long long full;
  if (threadIdx.x < 128) {
#pragma unroll 1
    for (int t = 0; t < tiles; t++) {
      if (work[t] == 0) { asm volatile("bar.arrive 1, 192;"); continue; }  // the bug: can arrive twice  // @early_arrive
      await(&full, t & 1);  // @await_full
      out[threadIdx.x] += t;
      asm volatile("bar.sync 1, 192;");  // @consumer_sync
    }
  } else {
#pragma unroll 1
    for (int t = 0; t < tiles; t++) {
      if (work[t]) asm volatile("mbarrier.arrive.shared::cta.b64 _, [%0];" ::"r"((unsigned)__cvta_generic_to_shared(&full)) : "memory");  // @arrive_full
      asm volatile("bar.sync 1, 192;");  // @producer_sync
    }
  }
}
extern "C" __global__ void __cluster_dims__(2) pair(float *out) {
  __shared__ unsigned long long full;
  if (blockIdx.x & 1) await(&full, 0);
  asm volatile("barrier.cluster.arrive.aligned; barrier.cluster.wait.aligned;");
  out[threadIdx.x] = 1;
}
