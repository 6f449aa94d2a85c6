#pragma once

struct Tails {
    double lower, upper;
};

__device__ Tails gamma_tails(double shape, double x);
__device__ Tails beta_tails(double a, double b, double x);
__device__ double normal_score(Tails tails);
__device__ double log_moment(const double *shapes, int count);
