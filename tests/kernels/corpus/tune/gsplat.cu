#include "Utils.cuh"

using namespace gsplat;

struct Gaussian {
    vec3 mean, scale;
    vec4 rotation;
};

struct Camera {
    mat3 turn;
    vec3 shift;
    float fx, fy, cx, cy;
    uint32_t width, height;
};

__global__ void project(const Gaussian *all, const __grid_constant__ Camera view, vec2 *means, mat2 *shapes) {
    int at = blockIdx.x * blockDim.x + threadIdx.x;
    mat3 world, seen;
    vec3 mean;
    quat_scale_to_covar_preci(all[at].rotation, all[at].scale, &world, nullptr);
    posW2C(view.turn, view.shift, all[at].mean, mean);
    covarW2C(view.turn, world, seen);
    persp_proj(mean, seen, view.fx, view.fy, view.cx, view.cy, view.width, view.height, shapes[at], means[at]);
}

__global__ void project_back(Gaussian *all, Camera view, const mat3 *seen, const vec2 *means, const mat2 *shapes) {
    int at = blockIdx.x * blockDim.x + threadIdx.x;
    Gaussian own = all[at], change{};
    mat3 shape(0.f);
    fisheye_proj_vjp(own.mean, seen[at], view.fx, view.fy, view.cx, view.cy, view.width, view.height,
                     shapes[at], means[at], change.mean, shape);
    quat_scale_to_covar_vjp(own.rotation, own.scale, quat_to_rotmat(own.rotation), shape, change.rotation, change.scale);
    auto peers = cooperative_groups::labeled_partition(
        cooperative_groups::tiled_partition<32>(cooperative_groups::this_thread_block()), at / 7);
    warpSum(change.mean, peers);
    all[at] = change;
}
