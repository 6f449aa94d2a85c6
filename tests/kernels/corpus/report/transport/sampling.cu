#include "transport.cuh"

constexpr unsigned long long MULTIPLIER = 6364136223846793005, INCREMENT = 1442695040888963407;

__device__ double draw(unsigned long long *seed) {
    *seed = *seed * MULTIPLIER + INCREMENT;
    return ((*seed >> 11) + 1) * 0x1p-53;
}

__device__ unsigned long long skip(unsigned long long seed, unsigned long long steps) {
    for (unsigned long long factor = MULTIPLIER, term = INCREMENT; steps; steps /= 2) {
        if (steps % 2) seed = seed * factor + term;
        term *= factor + 1;
        factor *= factor;
    }
    return seed;
}

__device__ Triple isotropic(unsigned long long *seed) {
    double u, v, squared;
    do {
        u = 2 * draw(seed) - 1;
        v = 2 * draw(seed) - 1;
        squared = u * u + v * v;
    } while (squared >= 1);
    double scale = 2 * sqrt(1 - squared);
    return {u * scale, v * scale, 1 - 2 * squared};
}

__device__ double watt(unsigned long long *seed, double a, double b) {
    double cosine = cos(M_PI / 2 * draw(seed));
    double maxwell = -a * (log(draw(seed)) + log(draw(seed)) * cosine * cosine);
    return maxwell + a * a * b / 4 + (2 * draw(seed) - 1) * sqrt(a * a * b * maxwell);
}
