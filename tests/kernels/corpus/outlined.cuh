// Each of Boost.Math's functions that a driver lists is kept out of line, in double and in float.
#pragma once

#define FUNCTION(name, call)                                              \
    template <typename T> __device__ __noinline__ T name##_of(T x, T y) { \
        return boost::math::call;                                         \
    }
#define ADDRESS(name, call) name##_of,
#define OUTLINE(EACH)                                                 \
    EACH(FUNCTION)                                                    \
    __device__ double (*doubles[])(double, double) = {EACH(ADDRESS)}; \
    __device__ float (*floats[])(float, float) = {EACH(ADDRESS)};
