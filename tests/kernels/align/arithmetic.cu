// Floating-point code that ptxas expands, fuses, or takes constants out of.
#ifdef OUTLINED
#define PLACED __noinline__
#else
#define PLACED __forceinline__
#endif

// Unlike the compiler's own, these may be fused by ptxas.
__device__ float product(float a, float b) {
    asm("mul.f32 %0, %0, %1;" : "+f"(a) : "f"(b));
    return a;
}
__device__ double product(double a, double b) {
    asm("mul.f64 %0, %0, %1;" : "+d"(a) : "d"(b));
    return a;
}

template <typename T, int SEED> __device__ PLACED void store_all(T *results, T x, T y) {
    T quotient = x / y, root = sqrt(quotient - y), inverse = 1 / (root + x);
    results[0] = quotient;
    results[1] = root;
    results[2] = inverse;
    results[3] = y - product(inverse, -x);
    results[4] = (T(0.1 * SEED) * root - T(0.7 * SEED)) * fabs(inverse) + T(1.3 * SEED);
    results[5] = exp(inverse) / log(fabs(root));
}

__global__ void singles(float *results, float x, float y) { store_all<float, 1>(results, x, y); }
__global__ void doubles(double *results, double x, double y) { store_all<double, 1>(results, x, y); }
__global__ void tripled(double *results, double x, double y) { store_all<double, 3>(results, x, y); }
