#include <cooperative_groups.h>
#include <cstdio>
#include <cassert>
namespace cg = cooperative_groups;
struct Mesh { int nx, ny; const int* map; double* u; };
__device__ unsigned arrived;
__device__ __forceinline__ void put(double* u, long k, double v) {
  u[k] = v;
}
__global__ void scatter(Mesh m, const double* __restrict__ src, double dt, int n) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i > n) return;
  int cell = m.map[i];
  double v = src[i] * dt;
  put(m.u, (long)cell * m.nx + 1, v);
}
__device__ void grid_barrier(unsigned goal) {
  __syncthreads();
  if (threadIdx.x == 0) {
    __threadfence();
    atomicAdd(&arrived, 1);  // @arrive
    while (*(volatile unsigned*)&arrived < goal) {}  // @poll
  }
  __syncthreads();  // @barrier_end
}
__global__ void jacobi(double* a, double* b, int n, int steps) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (blockIdx.x * blockDim.x >= n) return;
  for (int s = 0; s < steps; s++) {
    if (i > 0 && i < n - 1) b[i] = 0.5 * (a[i - 1] + a[i + 1]);
    grid_barrier((s + 1) * gridDim.x);
    double* t = a; a = b; b = t;
  }
}
__global__ void coop(double* a, double* b, int n) {
  cg::grid_group g = cg::this_grid();
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i >= n) return;
  b[i] = a[i] * 2;
  g.sync();  // @grid_sync
  a[i] = b[(i + 1) % n];
}
__global__ void newton(double* x, double tol, int n) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  double v = x[i];
  while (!(fabs(v * v - 2) < tol))  // @newton_test
    v = v * (1.5 - 0.25 * v * v);  // @newton_step
  __syncthreads();  // @newton_sync
  x[i] = v;
}
__global__ void checked(int* a, int n) {
  int i = threadIdx.x;
  assert(a[i] < n);
  if (a[i] < 0) __trap();
  a[i] = a[i] / n;
}
int main() { scatter<<<1,1>>>({},0,0,0); }
