#include <boost/math/special_functions/beta.hpp>
#include <boost/math/special_functions/ellint_rg.hpp>
#include <boost/math/special_functions/powm1.hpp>

#include "../outlined.cuh"

#define EACH(F)                                                                                  \
    F(beta, beta(x, y)) F(powm1, powm1(x, y)) F(gamma_p, gamma_p(x, y))                          \
    F(tgamma1pm1, tgamma1pm1(x)) F(ratio, tgamma_delta_ratio(x, y)) F(rg, ellint_rg(x, y, x + y))
OUTLINE(EACH)
