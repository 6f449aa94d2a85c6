#include "geometry.cuh"

__device__ mat33 nearest_rotation(mat33 matrix) {
    mat33 rotation, rest;
    qr3(matrix, rotation, rest);
    return rotation;
}

__device__ vec3 principal_stretches(const mat33 &matrix, mat33 *axes) {
    vec3 values;
    eig3(mul(transpose(matrix), matrix), *axes, values);
    return values;
}

__device__ transform advance(transform pose, const spatial_vector &twist, float step) {
    vec3 spin = spatial_top(twist);
    quat turned = mul(quat_from_axis_angle(normalize(spin), length(spin)), pose.q);
    return transform(add(pose.p, mul(spatial_bottom(twist), step)), quat_slerp(pose.q, turned, step));
}
