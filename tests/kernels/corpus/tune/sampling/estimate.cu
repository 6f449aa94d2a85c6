#include <cassert>

#include "sampling.cuh"

__device__ double average(Sampler &sampler, int n) {
    assert(n > 0);
    if (n == 1) return sampler.draw();
    return (average(sampler, n / 2) * (n / 2) + average(sampler, n - n / 2) * (n - n / 2)) / n;
}

__global__ void estimate(double *out, unsigned long long seed, double mean, int n) {
    atomicAdd(out, with_counts(seed, mean, n) * with_prices(seed, mean / n, n));
}
