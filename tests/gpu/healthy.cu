// A job with nothing wrong, for tests/gpu/record to time with and without dumps enabled.
// It prints the microseconds of an empty launch, of a kernel of many short blocks, and of one that
// only computes.

#include <chrono>
#include <cstdio>

__global__ void empty() {}

__global__ void scale(float *values) {
    values[blockIdx.x * blockDim.x + threadIdx.x] *= 1.5f;
}

__global__ void compute(float *values) {
    float x = threadIdx.x;
    for (int i = 0; i < 100000; i++) x = x * 0.999f + 1;
    values[threadIdx.x] = x;
}

template <class Launch> static double microseconds(int repeats, Launch launch) {
    launch();
    cudaDeviceSynchronize();
    const auto start = std::chrono::steady_clock::now();
    for (int i = 0; i < repeats; i++) launch();
    cudaDeviceSynchronize();
    return std::chrono::duration<double, std::micro>(std::chrono::steady_clock::now() - start).count() / repeats;
}

int main() {
    constexpr int count = 1 << 26, threads = 256;
    float *values;
    if (cudaMalloc(&values, count * sizeof *values) != cudaSuccess) return 1;
    printf("launch %.2f ", microseconds(50000, [] { empty<<<1, 32>>>(); }));
    printf("memory %.1f ", microseconds(1000, [=] { scale<<<count / threads, threads>>>(values); }));
    printf("compute %.1f\n", microseconds(100, [=] { compute<<<1024, threads>>>(values); }));
    return cudaGetLastError() != cudaSuccess;
}
