__device__ __forceinline__ void wait(unsigned barrier, unsigned phase) {
  asm volatile("{ .reg .pred P; L: mbarrier.try_wait.parity.shared::cta.b64 P, [%0], %1; @P bra D; bra L; D: }" :: "r"(barrier), "r"(phase));
}
__device__ __forceinline__ float at(const volatile float *p, int i) { return p[i]; }

// Each wait's address is 256 times its line.
__device__ __noinline__ void called(unsigned base, volatile float *out) {
  wait(base + 256 * __LINE__, 0);
  wait(base + 256 * __LINE__, 0);
  out[0] = at(out, 1);
}
__global__ void pair(unsigned) {
  unsigned base = threadIdx.x << 16;
  wait(base + 256 * __LINE__, 0);
  wait(base + 256 * __LINE__, 0);
}
__global__ void caller(volatile float *out) {
  unsigned base = threadIdx.x << 16;
  wait(base + 256 * __LINE__, 0);
  called(base, out);
  wait(base + 256 * __LINE__, 1);
  wait(base + 256 * __LINE__, 0);
}
