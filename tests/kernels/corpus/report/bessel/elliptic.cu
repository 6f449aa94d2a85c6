#include "../../xsf.cuh"

#include <xsf/cephes/ellie.h>
#include <xsf/cephes/ellik.h>
#include <xsf/cephes/ellpj.h>

__device__ double pendulum(double m, double time) {
    double sn, cn, dn, angle;
    xsf::cephes::ellpj(time, m, &sn, &cn, &dn, &angle);
    return xsf::cephes::ellie(angle, m) / xsf::cephes::ellik(angle, m) + sn * cn * dn;
}
