#include "mechanics.cuh"

__device__ __noinline__ static Matrix3d mobility(const Body& body) {
    Matrix3d rotation = body.attitude.toRotationMatrix(), inverse = body.inertia.inverse();
    return rotation * inverse * rotation.transpose();
}

__device__ Quaterniond turn_towards(Quaterniond attitude, const Matrix3d& target, double share) {
    return attitude.slerp(share, Quaterniond(target)).normalized();
}

__device__ Contact touch(const Body& a, const Body& b) {
    Axes axes = principal_axes(a.inertia);
    Vector3d local = axes.directions.transpose() * (a.attitude.conjugate() * (b.position - a.position));
    Vector3d gaps = axes.lengths.cwiseSqrt() - local.cwiseAbs();
    int face = gaps.x() < gaps.y() ? (gaps.x() < gaps.z() ? 0 : 2) : (gaps.y() < gaps.z() ? 1 : 2);
    Vector3d normal = a.attitude * Vector3d(axes.directions.col(face) * copysign(1., local[face]));
    return {b.position + normal * gaps[face], normal, gaps[face]};
}

__device__ void bounce(Body& a, const Body& b, Contact contact, double friction) {
    Vector3d arm = contact.point - a.position, other = contact.point - b.position;
    Vector3d closing = a.velocity + a.spin.cross(arm) - b.velocity - b.spin.cross(other);
    double speed = closing.dot(contact.normal);
    if (speed <= 0) return;
    Vector3d give = (mobility(a) * arm.cross(contact.normal)).cross(arm) +
                    (mobility(b) * other.cross(contact.normal)).cross(other);
    double push = speed / (1 / a.mass + 1 / b.mass + give.dot(contact.normal));
    Vector3d impulse = -push * (contact.normal + friction * (closing - speed * contact.normal).normalized());
    a.velocity += impulse / a.mass;
    a.spin += mobility(a) * arm.cross(impulse);
}

__device__ void integrate(Body& body, Vector3d force, Vector3d torque, double step) {
    body.velocity += force * (step / body.mass);
    body.position += body.velocity * step;
    body.spin += mobility(body) * (torque - body.spin.cross(body.inertia * body.spin)) * step;
    double rate = body.spin.norm();
    if (rate > 1e-9) body.attitude = Quaterniond(Eigen::AngleAxisd(rate * step, body.spin / rate)) * body.attitude;
}
