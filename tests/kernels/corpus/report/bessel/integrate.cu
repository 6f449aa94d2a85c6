#include <cstdio>

using Function = double(double, double);
__device__ Function standing_wave, fading_wave, pendulum, fringe;
__device__ Function *functions[] = {standing_wave, fading_wave, pendulum, fringe};

struct Span {
    double from, to, parameter;
};

__device__ double integral(Function *function, Span span, int depth) {
    double middle = (span.from + span.to) / 2, inner = function(span.parameter, middle);
    double outer = (function(span.parameter, span.from) + function(span.parameter, span.to)) / 2;
    if (depth == 0 || fabs(inner - outer) < 1e-9) return (2 * inner + outer) / 3 * (span.to - span.from);
    return integral(function, {span.from, middle, span.parameter}, depth - 1) +
           integral(function, {middle, span.to, span.parameter}, depth - 1);
}

__global__ void integrate(const Span *spans, double *out) {
    double sum = integral(functions[blockIdx.x % 4], spans[threadIdx.x], 10);
    if (isnan(sum)) printf("span %d has no integral\n", threadIdx.x);
    atomicAdd(out + blockIdx.x, sum);
}
