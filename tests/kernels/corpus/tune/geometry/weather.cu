#include "geometry.cuh"

__device__ vec3 gust(uint32 *state, vec3 place) { return mul(sample_unit_sphere(*state), noise(*state, place)); }

__device__ vec3 drizzle(uint32 *state, vec3 place) {
    return mul(sample_unit_hemisphere_surface(*state), float(poisson(*state, place[2])));
}
