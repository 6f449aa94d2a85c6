#include "circuits.cuh"

__device__ __noinline__ Complex ripple_pole(int index, int order, double ripple) {
    Complex angle = (Complex(M_PI * (index + 0.5), asinh(1 / ripple))) / double(order);
    return product(Complex(0, 1), cos(angle));
}

// Durand and Kerner's iteration, for a monic polynomial.
__device__ __noinline__ Quartic roots(Quartic coefficients) {
    Quartic found;
    for (int i = 0; i < 4; ++i) found[i] = cuda::std::polar(1.1, 0.4 + 1.5 * i);
    for (double moved = 1, round = 0; moved > 1e-24 && round < 60; ++round) {
        moved = 0;
        for (Complex& root : found) {
            Complex value = 1., spread = 1.;
            for (Complex coefficient : coefficients) value = product(value, root) + coefficient;
            for (Complex& other : found)
                if (&other != &root) spread = product(spread, root - other);
            Complex step = quotient(value, spread);
            root -= step;
            moved += norm(step);
        }
    }
    return found;
}

__global__ void sweep(const Part* parts, int count, const double* frequencies, Complex load, Complex* levels, Complex* losses) {
    int at = blockIdx.x * blockDim.x + threadIdx.x;
    Port whole{1., 0., 0., 1.};
    for (int i = 0; i < count; ++i) whole = cascade(whole, port_of(parts[i], Complex(0, frequencies[at])));
    levels[at] = 20. * log10(reflection(whole, load, 50));
    if (norm(whole.b) > 0) losses[at] = image_loss(whole);
}

__global__ void place_poles(const Quartic* loops, double ripple, double period, Complex* poles, double* misses) {
    int at = blockIdx.x * blockDim.x + threadIdx.x;
    Quartic found = roots(loops[at]);
    for (int i = 0; i < 4; ++i) {
        if (found[i].real() > 0) found[i] = -conj(found[i]);
        misses[at] += abs(found[i] - ripple_pole(i, 4, ripple));
        poles[4 * at + i] = exp(found[i] * period);
    }
}
