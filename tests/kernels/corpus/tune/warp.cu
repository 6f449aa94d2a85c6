#include "builtin.h"

using namespace wp;

__device__ int thread() { return blockIdx.x * blockDim.x + threadIdx.x; }

__global__ void nearest(uint64_t mesh, array_t<vec3> points, array_t<mesh_query_point_t> out, float reach) {
    index(out, thread()) = mesh_query_point_sign_normal(mesh, index(points, thread()), reach);
}

__global__ void overlaps(uint64_t tree, array_t<vec3> lower, array_t<vec3> upper, array_t<int> counts) {
    auto query = bvh_query_aabb(tree, index(lower, thread()), index(upper, thread()));
    for (int other; bvh_query_next(query, other);) atomic_add(counts, other, 1);
}

__global__ void density(uint64_t grid, array_t<vec3> points, array_t<float> out, float radius) {
    vec3 own = index(points, thread());
    auto query = hash_grid_query(grid, own, radius);
    for (int other; hash_grid_query_next(query, other);)
        atomic_add(out, thread(), smoothstep(radius, 0.f, length(sub(own, index(points, other)))));
}

__global__ void decompose(array_t<mat33> in, array_t<mat33> left, array_t<vec3> values, array_t<mat33> right) {
    svd3(index(in, thread()), index(left, thread()), index(values, thread()), index(right, thread()));
}

__global__ void swirl(array_t<vec3> points, uint32 seed, uint32 octaves) {
    index(points, thread()) = curlnoise(seed, index(points, thread()), octaves, 2.f, .5f);
}

__global__ void sample(uint64_t volume, array_t<vec3> points, array_t<float> out) {
    index(out, thread()) = volume_sample_f(volume, volume_world_to_index(volume, index(points, thread())), 1);
}

__global__ void invert(array_t<mat_t<4, 4, double>> matrices) {
    index(matrices, thread()) = inverse(index(matrices, thread()));
}
