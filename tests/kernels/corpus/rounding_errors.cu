extern __device__ double (*doubles[])(double, double);
extern __device__ float (*floats[])(float, float);

__global__ void rounding_errors(double *points, double order, int which) {
    double x = points[threadIdx.x];
    points[threadIdx.x] = doubles[which](x, order) - floats[which](x, order);
}
