#include "circuits.cuh"

__device__ __noinline__ Complex quotient(Complex top, Complex bottom) { return top / bottom; }

__device__ __noinline__ Complex product(Complex a, Complex b) { return a * b; }

__device__ Port cascade(const Port& first, const Port& second) {
    return {product(first.a, second.a) + product(first.b, second.c), product(first.a, second.b) + product(first.b, second.d),
            product(first.c, second.a) + product(first.d, second.c), product(first.c, second.b) + product(first.d, second.d)};
}

__device__ Port port_of(const Part& part, Complex frequency) {
    Complex along = part.resistance + frequency * part.inductance, across = part.conductance + frequency * part.capacitance;
    if (part.kind == Part::series) return {1., along, 0., 1.};
    if (part.kind == Part::shunt) return {1., 0., across, 1.};
    Complex impedance = sqrt(quotient(along, across)), phase = product(impedance, across) * part.length;
    if (part.kind == Part::stub) return {1., 0., quotient(tanh(phase), impedance), 1.};
    Complex even = cosh(phase), odd = sinh(phase);
    return {even, product(odd, impedance), quotient(odd, impedance), even};
}

__device__ Complex reflection(const Port& port, Complex load, double source) {
    Complex input = quotient(product(port.a, load) + port.b, product(port.c, load) + port.d);
    return quotient(input - source, input + source);
}

__device__ Complex image_loss(const Port& port) { return acosh((port.a + port.d) / 2.); }
