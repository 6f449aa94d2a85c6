// Inline chains, templates, callees that stay calls, and routines that the compiler makes up.
#include "chains.cuh"

__global__ void shallow(int *cells) {
    cells[threadIdx.x] = level1(cells);  // @shallow
}

__global__ void deep(int *cells) {
    cells[threadIdx.x] = descend<12>(cells);  // @deep
}

template <typename T, int Width, bool Clamp> __global__ void scale(T *values, const T *factors) {
    T sum = 0;
    for (int i = 0; i < Width; ++i) sum += values[threadIdx.x * Width + i] * factors[i];
    values[threadIdx.x] = Clamp && sum < 0 ? 0 : sum;  // @scale
}
template __global__ void scale<float, 4, true>(float *, const float *);
template __global__ void scale<int, 2, false>(int *, const int *);

__device__ __noinline__ int fetch(int *cells) {
    return level0(cells) + 7;  // @fetch
}

__global__ void caller(int *cells) {
    cells[threadIdx.x] = fetch(cells + blockIdx.x);  // @caller
}

__global__ void divide(float *out, const float *in) {
    out[threadIdx.x] = in[threadIdx.x] / in[0];  // @divide
}

__device__ __forceinline__ int first_of_two(volatile int *cell) {
    return *cell;  // @first_of_two
}

__device__ __forceinline__ int second_of_two(int *cell) {
    return __ldg(cell) * 5;  // @second_of_two
}

__device__ __forceinline__ void pause(int *cell) {
    *cell = clock();  // @pause
}

#define WAIT_FOR(cell) while (first_of_two(cell) == 0) pause(cell + 1)

__global__ void one_line(int *cells) {
    while (first_of_two(cells) < second_of_two(cells + 2)) pause(cells + 1);  // @one_line
    WAIT_FOR(cells + 4);
}

namespace {
__global__ void hidden(int *cells) {
    cells[0] = level0(cells + 9);  // @hidden
}
}  // namespace

extern "C" __global__ void branchy(int *cells, int mode) {
    switch (mode) {
    case 0: cells[0] = cells[1] * 11; break;
    case 1: cells[2] = cells[3] >> 3; break;
    case 2: atomicAdd(cells, 4); break;
    case 3: cells[5] = __popc(cells[6]); break;
    default: __threadfence();
    }
}

int main() {
    hidden<<<1, 1>>>(nullptr);
}
