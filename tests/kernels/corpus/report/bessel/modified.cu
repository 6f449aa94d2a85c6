#include "../../xsf.cuh"

#include <xsf/cephes/i0.h>
#include <xsf/cephes/i1.h>
#include <xsf/cephes/k1.h>
#include <xsf/cephes/kn.h>

__device__ double fading_wave(double order, double x) {
    return order > 1 ? xsf::cephes::kn(order, x) : xsf::cephes::i0(x) * xsf::cephes::k1(x);
}
