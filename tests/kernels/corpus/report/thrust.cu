// One of Thrust's algorithms. A macro says which.
#include <thrust/execution_policy.h>
#include <thrust/iterator/zip_iterator.h>
#include <thrust/reduce.h>
#include <thrust/set_operations.h>
#include <thrust/sort.h>
#include <thrust/transform.h>
#include <thrust/transform_reduce.h>
#include <thrust/unique.h>

struct Point {
    float x, y;
    __host__ __device__ bool operator<(Point other) const { return x < other.x || (x == other.x && y < other.y); }
};

struct Decay {
    __host__ __device__ float operator()(thrust::tuple<int, float> pair) const {
        return thrust::get<0>(pair) * expf(-thrust::get<1>(pair));
    }
};

float run(int *keys, int *others, int *out, float *values, float *results, Point *points, int n) {
#if defined(TRANSFORM)
    auto pairs = thrust::make_zip_iterator(thrust::make_tuple(keys, values));
    thrust::transform(thrust::device, pairs, pairs + n, results, Decay());
    thrust::transform(thrust::device, keys, keys + n, others, out, thrust::modulus<int>());
    return thrust::transform_reduce(thrust::device, pairs, pairs + n, Decay(), 0.f, thrust::plus<float>());
#elif defined(SORT)
    thrust::sort(thrust::device, points, points + n);
#elif defined(REDUCE_BY_KEY)
    thrust::reduce_by_key(thrust::device, keys, keys + n, values, out, results);
#elif defined(UNIQUE)
    thrust::unique(thrust::device, keys, keys + n);
    thrust::unique_by_key(thrust::device, others, others + n, values);
#elif defined(SETS)
    thrust::set_intersection(thrust::device, keys, keys + n, others, others + n, out);
    thrust::set_union(thrust::device, keys, keys + n, others, others + n, out);
#endif
    return 0;
}
