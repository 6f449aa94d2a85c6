#include <curand_kernel.h>

template <class State>
__global__ void seed(State *states, unsigned long long key, unsigned long long offset) {
    curand_init(key, threadIdx.x, offset, &states[threadIdx.x]);
}

__global__ void normal(curandStatePhilox4_32_10_t *states, float4 *out, int n) {
    for (int at = threadIdx.x; at < n; at += blockDim.x) out[at] = curand_normal4(&states[threadIdx.x]);
}

__global__ void log_normal(curandStateMRG32k3a *states, double *out) {
    out[threadIdx.x] = curand_log_normal_double(&states[threadIdx.x], 1.0, 0.5);
}

__global__ void poisson(curandStateXORWOW *states, unsigned *out, double mean) {
    out[threadIdx.x] = curand_poisson(&states[threadIdx.x], mean);
}

void *kernels[] = {(void *)seed<curandStateXORWOW>, (void *)seed<curandStatePhilox4_32_10_t>};
