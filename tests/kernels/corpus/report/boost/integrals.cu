#include <boost/math/special_functions/cbrt.hpp>
#include <boost/math/special_functions/digamma.hpp>
#include <boost/math/special_functions/ellint_1.hpp>
#include <boost/math/special_functions/ellint_2.hpp>
#include <boost/math/special_functions/erf.hpp>
#include <boost/math/special_functions/expint.hpp>
#include <boost/math/special_functions/gamma.hpp>
#include <boost/math/special_functions/trigamma.hpp>

#include "../../outlined.cuh"

#define EACH(F)                                                                                      \
    F(erf, erf(x)) F(erfc, erfc(x)) F(erf_inv, erf_inv(x)) F(expint, expint(x)) F(cbrt, cbrt(x))     \
    F(digamma, digamma(x)) F(trigamma, trigamma(x)) F(tgamma, tgamma(x)) F(lgamma, lgamma(x))        \
    F(first_kind, ellint_1(x)) F(second_kind, ellint_2(x)) F(rc, ellint_rc(x, y))                    \
    F(rf, ellint_rf(x, y, x + y)) F(rd, ellint_rd(x, y, x + y))
OUTLINE(EACH)
