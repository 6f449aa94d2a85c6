#include "sampling.cuh"

struct Prices : Sampler {
    curandStatePhilox4_32_10_t fast;
    curandStateMRG32k3a slow;
    double spread;
    __device__ double draw() override {
        double2 pair = curand_log_normal2_double(&fast, 0, spread);
        return curand_uniform_double(&slow) < .5 ? pair.x : pair.y / curand_uniform4(&fast).w;
    }
};

__device__ double with_prices(unsigned long long seed, double spread, int n) {
    Prices prices;
    prices.spread = spread;
    curand_init(seed, threadIdx.x, blockIdx.x, &prices.fast);
    curand_init(seed, threadIdx.x, blockIdx.x, &prices.slow);
    return average(prices, n);
}
