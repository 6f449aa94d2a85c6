#pragma once
// Warp defines this function in its header, as it compiles each module as one file.
#define __debugbreak inline debugbreak
#include "builtin.h"

using namespace wp;

struct Body {
    transform pose;
    spatial_vector twist;
    mat33 strain;
    uint32 state;
};

__device__ mesh_query_ray_t cast(uint64_t mesh, vec3 from, vec3 along, float reach);
__device__ mesh_query_point_t closest(uint64_t mesh, const vec3 &point, float reach);
__device__ float winding(uint64_t mesh, const vec3 &point);
__device__ bool touch(vec3 *first, vec3 *second);
__device__ mat33 nearest_rotation(mat33 matrix);
__device__ vec3 principal_stretches(const mat33 &matrix, mat33 *axes);
__device__ transform advance(transform pose, const spatial_vector &twist, float step);
__device__ vec3 gust(uint32 *state, vec3 place);
__device__ vec3 drizzle(uint32 *state, vec3 place);
