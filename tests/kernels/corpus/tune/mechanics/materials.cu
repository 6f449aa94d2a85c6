#include "mechanics.cuh"

__device__ __noinline__ Axes principal_axes(const Matrix3d& symmetric) {
    Eigen::SelfAdjointEigenSolver<Matrix3d> solver;
    solver.computeDirect(symmetric);
    return {solver.eigenvalues(), solver.eigenvectors()};
}

__device__ __noinline__ Matrix3d rotation_of(Matrix3d deformation) {
    for (int round = 0; round < 20; ++round) {
        Matrix3d inverse = deformation.inverse(), next = (deformation + inverse.transpose()) / 2;
        if ((next - deformation).cwiseAbs().maxCoeff() < 1e-12) break;
        deformation = next;
    }
    return deformation;
}

__device__ Matrix3d stress(const Matrix3d& deformation, double shear, double bulk) {
    double volume = deformation.determinant();
    if (volume < 0.1) return 2 * shear * (deformation - rotation_of(deformation));
    Axes axes = principal_axes(deformation * deformation.transpose());
    Vector3d strain = axes.lengths.array().log() / 2;
    Vector3d principal = 2 * shear * strain + Vector3d::Constant(bulk * strain.sum());
    return axes.directions * principal.asDiagonal() * axes.directions.transpose() / volume;
}
