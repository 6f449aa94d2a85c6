#include "geometry.cuh"

__device__ mesh_query_ray_t cast(uint64_t mesh, vec3 from, vec3 along, float reach) {
    return mesh_query_ray(mesh, from, along, reach);
}

__device__ mesh_query_point_t closest(uint64_t mesh, const vec3 &point, float reach) {
    return mesh_query_point_no_sign(mesh, point, reach);
}

__device__ float winding(uint64_t mesh, const vec3 &point) { return mesh_query_winding_number(mesh, point, 2.f); }

__device__ bool touch(vec3 *first, vec3 *second) {
    return intersect_tri_tri(first[0], first[1], first[2], second[0], second[1], second[2]);
}
