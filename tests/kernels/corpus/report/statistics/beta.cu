#include "../../xsf.cuh"
#include "statistics.cuh"

#include <xsf/cephes/incbet.h>

__device__ Tails beta_tails(double a, double b, double x) {
    return {xsf::cephes::incbet(a, b, x), xsf::cephes::incbet(b, a, 1 - x)};
}
