__device__ double everything(double a, double x);

__global__ void tabulate(double *points, double a) { points[threadIdx.x] = everything(a, points[threadIdx.x]); }
