#include "../../xsf.cuh"
#include "statistics.cuh"

#include <xsf/cephes/igam.h>

__device__ Tails gamma_tails(double shape, double x) {
    return {xsf::cephes::igam(shape, x), xsf::cephes::igamc(shape, x)};
}
