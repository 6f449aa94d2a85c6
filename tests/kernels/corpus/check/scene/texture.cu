#include "scene.cuh"

#include <glm/gtc/noise.hpp>

__device__ glm::vec3 texture_at(glm::vec3 place, int octaves) {
    if (octaves == 0) return glm::vec3(glm::simplex(place));
    return glm::mix(texture_at(place * 2.f, octaves - 1), place, glm::perlin(place));
}
