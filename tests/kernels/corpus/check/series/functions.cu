#include "../../xsf.cuh"

#include <xsf/cephes/besselpoly.h>
#include <xsf/cephes/cbrt.h>
#include <xsf/cephes/erfinv.h>
#include <xsf/cephes/exp10.h>
#include <xsf/cephes/exp2.h>
#include <xsf/cephes/hyperg.h>
#include <xsf/cephes/k0.h>
#include <xsf/cephes/owens_t.h>
#include <xsf/cephes/poch.h>
#include <xsf/cephes/shichi.h>
#include <xsf/cephes/sindg.h>
#include <xsf/cephes/spence.h>
#include <xsf/cephes/tandg.h>
#include <xsf/cephes/tukey.h>
#include <xsf/cephes/zetac.h>

__device__ double everything(double a, double x) {
    namespace cephes = xsf::cephes;
    double shi, chi;
    cephes::shichi(x, shi, chi);
    return shi + chi + cephes::besselpoly(a, x, 2) + cephes::erfinv(x) + cephes::exp10(x) + cephes::exp2(a) +
           cephes::hyperg(a, 2 * a, x) + cephes::k0(x) + cephes::k0e(a) +
           cephes::owens_t(a, x) + cephes::poch(a, x) + cephes::sindg(x) + cephes::cosdg(a) +
           cephes::spence(x) + cephes::tandg(x) + cephes::cotdg(a) + cephes::tukeylambdacdf(x, a) +
           cephes::zetac(x) + cephes::riemann_zeta(a);
}
