#include "transport.cuh"

static __device__ Fate scatter(Problem &, Neutron &neutron, const Nuclide &nuclide) {
    Triple moved = along(neutron.direction, isotropic(&neutron.seed), nuclide.mass);
    double squared = dot(moved, moved);
    neutron.energy *= squared / ((1 + nuclide.mass) * (1 + nuclide.mass));
    neutron.direction = along({}, moved, 1 / sqrt(squared));
    return FLYING;
}

static __device__ Fate capture(Problem &problem, Neutron &neutron, const Nuclide &) {
    neutron.weight /= 2;
    if (neutron.weight > problem.cutoff) return draw(&neutron.seed) < .5 ? FLYING : ABSORBED;
    return ABSORBED;
}

static __device__ Fate fission(Problem &problem, Neutron &neutron, const Nuclide &nuclide) {
    int born = nuclide.yield + neutron.energy / 7.5 + draw(&neutron.seed);
    for (int child = 1; child <= born; child++) {
        Neutron fresh = neutron;
        fresh.seed = skip(neutron.seed, 152917ull * child);
        fresh.direction = isotropic(&fresh.seed);
        fresh.energy = watt(&fresh.seed, .988, 2.249);
        fresh.generation++;
        store(problem.secondaries, fresh);
    }
    return ABSORBED;
}

__device__ Fate (*reactions[CHANNELS])(Problem &, Neutron &, const Nuclide &) = {scatter, capture, fission};

__device__ Fate react(Problem &problem, Neutron &neutron, const double *shares, double total) {
    const Material &material = problem.materials[problem.cells[neutron.cell].material];
    double left = total * draw(&neutron.seed);
    int picked = 0;
    while (picked + 1 < material.count * CHANNELS && (left -= shares[picked]) > 0) picked++;
    neutron.free_paths = -log(draw(&neutron.seed));
    return reactions[picked % CHANNELS](problem, neutron, problem.nuclides[material.nuclides[picked / CHANNELS]]);
}
