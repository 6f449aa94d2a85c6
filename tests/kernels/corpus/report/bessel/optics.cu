#include "../../xsf.cuh"

#include <xsf/cephes/airy.h>
#include <xsf/cephes/fresnl.h>
#include <xsf/cephes/sici.h>

__device__ double fringe(double width, double x) {
    double parts[8];
    xsf::cephes::airy(x, parts, parts + 1, parts + 2, parts + 3);
    xsf::cephes::fresnl(x / width, parts + 4, parts + 5);
    xsf::cephes::sici(x * width, parts[6], parts[7]);
    return parts[int(width) & 7];
}
