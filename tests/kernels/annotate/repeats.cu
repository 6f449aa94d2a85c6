// Code whose windows fit several places: a long unrolled run, and kernels that differ in one number.
__global__ void unrolled(float *cells, float factor) {
    float value = cells[threadIdx.x];
#pragma unroll
    for (int i = 0; i < 48; ++i) value = value * factor + 1.0f;
    cells[threadIdx.x] = value;
}

template <int Step> __global__ void sibling(int *cells, int count) {
    int sum = 0;
    for (int i = threadIdx.x; i < count; i += blockDim.x) sum += cells[i] ^ i;
    cells[threadIdx.x] = sum + Step;
}
template __global__ void sibling<3>(int *, int);
template __global__ void sibling<5>(int *, int);

// cuda-gdb 13 spells an address with no descriptor in its own way.
__global__ void staged(int *cells) {
    __shared__ int stage[128];
    stage[threadIdx.x] = cells[threadIdx.x];
    __syncthreads();
    cells[threadIdx.x] = stage[threadIdx.x ^ 1] + stage[5];
}

#include "../map/basic.cu"
