#include "../../xsf.cuh"

#include <xsf/cephes/j0.h>
#include <xsf/cephes/j1.h>
#include <xsf/cephes/yn.h>

__device__ double standing_wave(double order, double x) {
    return order ? xsf::cephes::j1(x) + xsf::cephes::yn(order, x) : xsf::cephes::j0(x);
}
