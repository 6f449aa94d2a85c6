#include "../../xsf.cuh"
#include "statistics.cuh"

#include <xsf/cephes/ndtri.h>
#include <xsf/cephes/psi.h>

__device__ double normal_score(Tails tails) {
    return tails.lower < tails.upper ? xsf::cephes::ndtri(tails.lower) : -xsf::cephes::ndtri(tails.upper);
}

__device__ double log_moment(const double *shapes, int count) {
    double sum = 0;
    for (int at = 0; at < count; at++) sum += xsf::cephes::psi(shapes[at]);
    return sum / count;
}
