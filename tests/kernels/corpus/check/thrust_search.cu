#include <thrust/adjacent_difference.h>
#include <thrust/binary_search.h>
#include <thrust/execution_policy.h>
#include <thrust/extrema.h>

float *run(float *values, float *wanted, int *places, int n) {
    thrust::lower_bound(thrust::device, values, values + n, wanted, wanted + n, places);
    thrust::adjacent_difference(thrust::device, values, values + n, wanted);
    return thrust::max_element(thrust::device, wanted, wanted + n);
}
