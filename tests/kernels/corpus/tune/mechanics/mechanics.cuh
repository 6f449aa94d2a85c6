// A separately compiled program on Eigen's small matrices: deformable bodies tracked by a filter.
#pragma once
#include <Eigen/Dense>

using Eigen::Matrix2d;
using Eigen::Matrix3d;
using Eigen::Matrix4d;
using Eigen::Quaterniond;
using Eigen::Vector2d;
using Eigen::Vector3d;
using Eigen::Vector4d;

struct Body {
    Vector3d position, velocity, spin;
    Quaterniond attitude;
    Matrix3d inertia, deformation;
    double mass;
};

struct Axes {
    Vector3d lengths;
    Matrix3d directions;
};

struct Track {
    Vector4d state;
    Matrix4d covariance;
};

struct Contact {
    Vector3d point, normal;
    double depth;
};

__device__ Axes principal_axes(const Matrix3d& symmetric);
__device__ Matrix3d rotation_of(Matrix3d deformation);
__device__ Matrix3d stress(const Matrix3d& deformation, double shear, double bulk);
__device__ Quaterniond turn_towards(Quaterniond attitude, const Matrix3d& target, double share);
__device__ Contact touch(const Body& a, const Body& b);
__device__ void bounce(Body& a, const Body& b, Contact contact, double friction);
__device__ void integrate(Body& body, Vector3d force, Vector3d torque, double step);
__device__ Track predict(const Track& track, double step, double noise);
__device__ bool correct(Track& track, Vector2d seen, const Matrix2d& noise);
__device__ Track fuse(const Track& a, const Track& b);
