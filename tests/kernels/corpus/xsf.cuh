// SciPy's special functions, each kept out of line.
#pragma once

// xsf's branch for CUDA is for NVRTC, and clashes with the host's library under nvcc.
#include <cassert>
#include <cmath>
#include <complex>
#pragma push_macro("__CUDACC__")
#undef __CUDACC__
#include <xsf/config.h>
#pragma pop_macro("__CUDACC__")

#undef XSF_HOST_DEVICE
#define XSF_HOST_DEVICE __device__ __noinline__
