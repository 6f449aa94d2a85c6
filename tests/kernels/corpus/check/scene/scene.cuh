#pragma once
#define GLM_ENABLE_EXPERIMENTAL
#include <cuda.h>

#include <glm/glm.hpp>

// GLM's vector arithmetic stays inline, and its extensions become calls.
#undef GLM_FUNC_QUALIFIER
#define GLM_FUNC_QUALIFIER __host__ __device__ __noinline__ inline

struct Ray {
    glm::dvec3 from, along;
};

struct Shape {
    __device__ virtual bool meet(const Ray &ray, glm::dvec3 *place, glm::dvec3 *normal) const = 0;
};

__device__ glm::dmat4 camera(glm::dvec3 eye, glm::dvec3 angles, double time);
__device__ glm::vec3 texture_at(glm::vec3 place, int octaves);
