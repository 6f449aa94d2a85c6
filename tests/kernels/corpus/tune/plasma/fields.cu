#include "plasma.cuh"

__device__ Stencil stencil_at(const Lattice &lattice, Vector place) {
    Stencil stencil;
    double parts[] = {place.x, place.y, place.z};
    for (int axis = 0; axis < 3; axis++) {
        double scaled = parts[axis] / lattice.spacing;
        float offset = scaled - rint(scaled);
        stencil.corner[axis] = int(rint(scaled)) - 1;
        stencil.shares[axis][0] = (.5f - offset) * (.5f - offset) / 2;
        stencil.shares[axis][1] = .75f - offset * offset;
        stencil.shares[axis][2] = (.5f + offset) * (.5f + offset) / 2;
    }
    return stencil;
}

static __noinline__ __device__ long point_of(const Lattice &lattice, const Stencil &stencil, int point, float *share) {
    long index = 0;
    *share = 1;
    for (int axis = 0; axis < 3; axis++, point /= 3) {
        int side = lattice.sides[axis];
        index = index * side + ((stencil.corner[axis] + point % 3) % side + side) % side;
        *share *= stencil.shares[axis][point % 3];
    }
    return index;
}

__device__ Vector gather(const Lattice &lattice, const Stencil &stencil) {
    Vector sum{};
    for (int point = 0; point < 27; point++) {
        float share;
        long index = point_of(lattice, stencil, point, &share);
        sum = sum + lattice.field[index] * share;
    }
    return sum;
}

__device__ void deposit(Lattice lattice, Stencil stencil, float charge) {
    for (int point = 0; point < 27; point++) {
        float share;
        long index = point_of(lattice, stencil, point, &share);
        if (share > 1e-6f) atomicAdd(lattice.density + index, charge * share);
    }
}

__device__ Vector tree_field(const Node *tree, int node, Vector place, int depth) {
    Vector apart = place - tree[node].centre, sum{};
    double squared = apart.dot(apart) + 1e-12;
    if (depth == 0 || tree[node].width * tree[node].width < .3 * squared)
        return apart * (tree[node].charge * rsqrt(squared) / squared);
    for (int child : tree[node].children)
        if (child >= 0) sum = sum + tree_field(tree, child, place, depth - 1);
    return sum;
}

__device__ Vector mirror_field(Vector place, double ratio) {
    double bend = tanh(place.z), slope = (ratio - 1) * bend * (1 - bend * bend);
    return {-place.x * slope, -place.y * slope, 1 + (ratio - 1) * bend * bend};
}
