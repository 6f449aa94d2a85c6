#pragma once
#define QUALIFIERS static __noinline__ __device__
#include <curand_kernel.h>

struct Sampler {
    __device__ virtual double draw() = 0;
};

__device__ double with_counts(unsigned long long seed, double mean, int n);
__device__ double with_prices(unsigned long long seed, double spread, int n);
__device__ double average(Sampler &sampler, int n);
