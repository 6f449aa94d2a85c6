#include <cstdio>

#include "scene.cuh"

#include <glm/gtx/intersect.hpp>

struct Ball : Shape {
    glm::dvec3 centre{0, 0, 5};
    __device__ bool meet(const Ray &ray, glm::dvec3 *place, glm::dvec3 *normal) const override {
        return glm::intersectRaySphere(ray.from, ray.along, centre, 1., *place, *normal);
    }
};

struct Triangle : Shape {
    const glm::dvec3 *corners;
    __device__ bool meet(const Ray &ray, glm::dvec3 *place, glm::dvec3 *normal) const override {
        glm::dvec2 shares;
        double distance;
        if (!glm::intersectRayTriangle(ray.from, ray.along, corners[0], corners[1], corners[2], shares, distance))
            return false;
        *place = ray.from + ray.along * distance;
        *normal = glm::normalize(glm::cross(corners[1] - corners[0], corners[2] - corners[0]));
        return true;
    }
};

__global__ void render(glm::vec3 *pixels, const glm::dvec3 *points, double time, int bounces) {
    glm::dvec4 far = camera(points[0], points[1], time) * glm::dvec4(threadIdx.x / 128., blockIdx.x / 128., 1, 1);
    Ray ray{points[0], glm::normalize(glm::dvec3(far) / far.w)};
    Ball ball;
    Triangle triangle;
    triangle.corners = points + 2;
    const Shape *shapes[] = {&ball, &triangle};
    glm::dvec3 place, normal;
    for (int bounce = 0; bounce < bounces && shapes[bounce % 2]->meet(ray, &place, &normal); bounce++)
        ray = {place, glm::reflect(ray.along, normal)};
    if (isnan(ray.from.x)) printf("pixel %d is lost\n", threadIdx.x);
    pixels[blockIdx.x * blockDim.x + threadIdx.x] = texture_at(ray.from, bounces);
}
