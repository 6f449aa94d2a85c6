#include "scene.cuh"

#include <glm/gtc/matrix_transform.hpp>
#include <glm/gtc/quaternion.hpp>

__device__ glm::dmat4 camera(glm::dvec3 eye, glm::dvec3 angles, double time) {
    glm::dquat aimed = glm::quat_cast(glm::lookAt(eye, glm::dvec3(0), glm::dvec3(0, 1, 0)));
    glm::dmat4 view = glm::translate(glm::mat4_cast(glm::slerp(aimed, glm::dquat(angles), time)), -eye);
    return glm::inverse(glm::perspective(angles.x, 1.5, .1, 100.) * view);
}
