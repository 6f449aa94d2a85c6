// Eigen's special functions, each kept out of line.
#include <unsupported/Eigen/SpecialFunctions>

#define FUNCTION(name, ...)                                                                      \
    template <typename T> __device__ __noinline__ T name##_of(T x, T y) {                        \
        return Eigen::numext::name(__VA_ARGS__);                                                 \
    }
#define EACH(F)                                                                                  \
    F(bessel_i0, x) F(bessel_i0e, x) F(bessel_i1, x) F(bessel_i1e, x) F(bessel_j0, x)            \
    F(bessel_j1, x) F(bessel_k0, x) F(bessel_k0e, x) F(bessel_k1, x) F(bessel_k1e, x)            \
    F(bessel_y0, x) F(bessel_y1, x) F(digamma, x) F(erf, x) F(erfc, x) F(lgamma, x) F(ndtri, x)  \
    F(igamma, x, y) F(igammac, x, y) F(igamma_der_a, x, y) F(gamma_sample_der_alpha, x, y)       \
    F(zeta, x, y) F(polygamma, x, y)
EACH(FUNCTION)

#define ADDRESS(name, ...) name##_of,
__device__ double (*doubles[])(double, double) = {EACH(ADDRESS)};
__device__ float (*floats[])(float, float) = {EACH(ADDRESS)};
