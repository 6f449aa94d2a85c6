#include "sampling.cuh"

struct Counts : Sampler {
    curandStateXORWOW state;
    double mean;
    __device__ double draw() override { return curand_poisson(&state, mean) + curand_normal(&state); }
};

__device__ double with_counts(unsigned long long seed, double mean, int n) {
    Counts counts;
    counts.mean = mean;
    curand_init(seed, threadIdx.x, blockIdx.x, &counts.state);
    return average(counts, n);
}
