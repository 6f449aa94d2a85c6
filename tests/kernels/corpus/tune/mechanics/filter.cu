#include "mechanics.cuh"

__device__ __noinline__ static Matrix4d inverse_of(const Matrix4d& matrix) { return matrix.inverse(); }

__device__ Track predict(const Track& track, double step, double noise) {
    Matrix4d motion = Matrix4d::Identity();
    motion(0, 2) = motion(1, 3) = step;
    return {motion * track.state, motion * track.covariance * motion.transpose() + noise * Matrix4d::Identity()};
}

__device__ bool correct(Track& track, Vector2d seen, const Matrix2d& noise) {
    Vector2d surprise = seen - track.state.head<2>();
    Matrix2d spread = track.covariance.topLeftCorner<2, 2>() + noise, weight = spread.inverse();
    if (surprise.dot(weight * surprise) > 16) return false;
    Eigen::Matrix<double, 4, 2> gain = track.covariance.leftCols<2>() * weight;
    track.state += gain * surprise;
    track.covariance -= gain * track.covariance.topRows<2>();
    return true;
}

__device__ Track fuse(const Track& a, const Track& b) {
    Matrix4d first = inverse_of(a.covariance), second = inverse_of(b.covariance), both = inverse_of(first + second);
    return {both * (first * a.state + second * b.state), both};
}

__global__ void follow(Track* tracks, const Track* reported, const Body* bodies, Matrix2d noise, int count, double step) {
    for (int at = blockIdx.x * blockDim.x + threadIdx.x; at < count; at += gridDim.x * blockDim.x) {
        Track track = predict(tracks[at], step, 1e-3);
        if (!correct(track, bodies[at].position.head<2>(), noise)) track = fuse(track, reported[at]);
        tracks[at] = track;
    }
}

__global__ void advance(const Body* bodies, const int* starts, const int* neighbours, Body* next, int count, double step) {
    int at = blockIdx.x * blockDim.x + threadIdx.x;
    if (at >= count) return;
    Body body = bodies[at];
    Matrix3d load = stress(body.deformation, 80, 120);
    Vector3d force(0, 0, -9.81 * body.mass), torque = Vector3d::Zero();
    for (int i = starts[at]; i < starts[at + 1]; ++i) {
        Contact contact = touch(body, bodies[neighbours[i]]);
        if (contact.depth <= 0) continue;
        bounce(body, bodies[neighbours[i]], contact, 0.3);
        force += load * contact.normal * contact.depth;
        torque += (contact.point - body.position).cross(load * contact.normal);
    }
    integrate(body, force, torque, step);
    body.attitude = turn_towards(body.attitude, rotation_of(body.deformation), step);
    next[at] = body;
}
