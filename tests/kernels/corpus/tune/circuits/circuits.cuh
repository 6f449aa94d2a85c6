// A separately compiled program on libcu++'s complex numbers: filters and transmission lines.
#pragma once
#include <cuda/std/array>
#include <cuda/std/complex>

using Complex = cuda::std::complex<double>;

// A two-port's chain matrix.
struct Port {
    Complex a, b, c, d;
};

struct Part {
    enum { series, shunt, line, stub } kind;
    double resistance, inductance, conductance, capacitance, length;
};

using Quartic = cuda::std::array<Complex, 4>;

__device__ Complex quotient(Complex top, Complex bottom);
__device__ Complex product(Complex a, Complex b);
__device__ Port cascade(const Port& first, const Port& second);
__device__ Port port_of(const Part& part, Complex frequency);
__device__ Complex reflection(const Port& port, Complex load, double source);
__device__ Complex image_loss(const Port& port);
__device__ Complex ripple_pole(int index, int order, double ripple);
__device__ Quartic roots(Quartic coefficients);
