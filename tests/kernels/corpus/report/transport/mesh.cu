#include "transport.cuh"

__device__ double dot(const Triple &a, const Triple &b) {
    return a.at[0] * b.at[0] + a.at[1] * b.at[1] + a.at[2] * b.at[2];
}

__device__ Triple along(Triple from, Triple direction, double length) {
    for (int axis = 0; axis < 3; axis++) from.at[axis] += direction.at[axis] * length;
    return from;
}

__device__ Plane face_of(const Problem &problem, int cell, int face) {
    Triple corners[4];
    for (int corner = 0; corner < 4; corner++)
        corners[corner] = problem.vertices[problem.cells[cell].corners[(face + corner) % 4]];
    Triple first = along(corners[2], corners[1], -1), second = along(corners[3], corners[1], -1), normal;
    for (int axis = 0; axis < 3; axis++) {
        int next = (axis + 1) % 3, last = (axis + 2) % 3;
        normal.at[axis] = first.at[next] * second.at[last] - first.at[last] * second.at[next];
    }
    double outwards = dot(normal, corners[1]) - dot(normal, corners[0]);
    normal = along({}, normal, copysign(1., outwards) / sqrt(dot(normal, normal)));
    return {normal, dot(normal, corners[1])};
}

__device__ Segment nearest_face(const Problem &problem, const Neutron &neutron) {
    Segment nearest{1e300, CROSSING, -1};
    for (int face = 0; face < 4; face++) {
        Plane plane = face_of(problem, neutron.cell, face);
        double approach = dot(plane.normal, neutron.direction);
        if (approach <= 0) continue;
        double length = (plane.offset - dot(plane.normal, neutron.position)) / approach;
        if (length < nearest.length) nearest = {fmax(length, 0.), CROSSING, face};
    }
    if (nearest.face < 0) printf("a neutron of %e MeV is lost in cell %d\n", neutron.energy, neutron.cell);
    return nearest;
}

__device__ Fate cross_face(const Problem &problem, Neutron *neutron, int face) {
    constexpr int VACUUM = -1, MIRROR = -2;
    int neighbour = face < 0 ? VACUUM : problem.cells[neutron->cell].neighbours[face];
    if (neighbour == VACUUM) return ESCAPED;
    if (neighbour == MIRROR) {
        Triple normal = face_of(problem, neutron->cell, face).normal;
        neutron->direction = along(neutron->direction, normal, -2 * dot(normal, neutron->direction));
        return FLYING;
    }
    assert(neighbour < problem.cell_count);
    neutron->cell = neighbour;
    return FLYING;
}
