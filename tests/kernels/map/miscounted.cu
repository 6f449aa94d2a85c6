// ptxas adds a row where `mid` starts, and numbers the call sites in `late` without it.
#include "chains.cuh"

__device__ __noinline__ int late(int *cells) {
    return level1(cells) + 7;  // @late
}

__device__ __noinline__ int mid(int *cells) {
    int value = late(cells + threadIdx.x);
    return value * 99;
}

__global__ void nested_calls(int *cells) {
    cells[threadIdx.x] = mid(cells);
}
