#include <boost/math/special_functions/bessel.hpp>
#include <boost/math/special_functions/sinc.hpp>

#include "../../outlined.cuh"

#define EACH(F)                                                                                     \
    F(i0, detail::bessel_i0(x)) F(i1, detail::bessel_i1(x)) F(j0, detail::bessel_j0(x))             \
    F(j1, detail::bessel_j1(x)) F(k0, detail::bessel_k0(x)) F(k1, detail::bessel_k1(x))             \
    F(y0, detail::bessel_y0(x, boost::math::policies::policy<>()))                                  \
    F(y1, detail::bessel_y1(x, boost::math::policies::policy<>())) F(sin_pi, sin_pi(x))             \
    F(cos_pi, cos_pi(x)) F(sinc, sinc_pi(x))
OUTLINE(EACH)
