#include <cassert>

#include "statistics.cuh"

__global__ void scores(double *samples, double a, double b) {
    double x = samples[threadIdx.x], shapes[] = {a, b, a + b};
    assert(x >= 0);
    samples[threadIdx.x] = normal_score(x < 1 ? beta_tails(a, b, x) : gamma_tails(a, x)) - log_moment(shapes, 3);
}
