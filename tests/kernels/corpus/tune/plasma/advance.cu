#include "plasma.cuh"

__device__ void push(Ion *ion, Species species, Vector electric, Vector magnetic, double step) {
    double kick = species.charge * step / species.mass;
    Vector turn = magnetic * (kick / 2), known = ion->velocity + electric * kick + cross(ion->velocity, turn);
    double matrix[3][4] = {{1, -turn.z, turn.y, known.x}, {turn.z, 1, -turn.x, known.y}, {-turn.y, turn.x, 1, known.z}};
    if (!solve(matrix, &ion->velocity)) printf("no velocity at %g %g %g\n", ion->place.x, ion->place.y, ion->place.z);
    ion->place = ion->place + ion->velocity * step;
}

__global__ void advance(Vessel vessel, Ion *ions, int count, int steps) {
    for (int at = blockIdx.x * blockDim.x + threadIdx.x; at < count; at += gridDim.x * blockDim.x) {
        Ion ion = ions[at];
        assert(ion.species < vessel.species_count);
        for (int step = 0; step < steps && !ion.is_lost; step++) {
            Vector before = ion.place;
            Vector electric = gather(vessel.lattice, stencil_at(vessel.lattice, before));
            if (vessel.tree) electric = electric + tree_field(vessel.tree, 0, before, 12);
            push(&ion, vessel.species[ion.species], electric, mirror_field(before, vessel.mirror_ratio), vessel.step);
            int event = meet_walls(ion, before, vessel) ? 3 : collide(ion, vessel);
            if (event >= 0) atomicAdd(vessel.events + event, 1);
        }
        ions[at] = ion;
    }
}

__global__ void weigh(const Vessel *vessel, const Ion *ions, int count) {
    int at = blockIdx.x * blockDim.x + threadIdx.x;
    if (at >= count || ions[at].is_lost) return;
    float charge = ions[at].weight * vessel->species[ions[at].species].charge;
    deposit(vessel->lattice, stencil_at(vessel->lattice, ions[at].place), charge);
}
