// Different formulas whose code is nearly all libdevice's, so that they look alike.
#define FORMULA(name) __global__ void name(double *points, double order)
#define X points[threadIdx.x]

__device__ __noinline__ double rising(double x) { return (x + 1) * (x + 2); }
__device__ __noinline__ double falling(double x) { return x * (x - 1) / 2; }

FORMULA(damped_wave) {
    double phase = X - 0.75;
    double wave = rising(order) * cos(phase);
    X = wave * exp(-X);
}

FORMULA(growing_wave) {
    double growth = exp(X * order);
    X = growth * sin(X) + falling(X);
}

FORMULA(entropy) {
    double share = X / order;
    double own = share * log(share);
    X = -own - (1 - share) * log(1 - share);
}

FORMULA(log_ratio) {
    double above = log(X + 3);
    double below = log(order * order);
    X = above / below;
}

FORMULA(stirling) {
    double power = (X - 0.5) * log(X);
    X = exp(power - X) * 2.5;
}

FORMULA(softplus) {
    double grown = exp(order * X);
    X = log(grown + 1);
}
