#include "transport.cuh"

static __noinline__ __device__ Segment fly(const Problem &problem, Neutron &neutron, double total) {
    double speed = 1.383e9 * sqrt(neutron.energy);
    Segment segment = nearest_face(problem, neutron);
    if (neutron.free_paths / total < segment.length) segment = {neutron.free_paths / total, COLLISION};
    if (neutron.time_left * speed < segment.length) segment = {neutron.time_left * speed, CENSUS};
    neutron.position = along(neutron.position, neutron.direction, segment.length);
    neutron.free_paths -= segment.length * total;
    neutron.time_left -= segment.length / speed;
    return segment;
}

__global__ void track(Problem problem, const Neutron *neutrons, int count) {
    int own = blockIdx.x * blockDim.x + threadIdx.x;
    if (own >= count) return;
    Neutron neutron = neutrons[own];
    Fate fate = FLYING;
    while (fate == FLYING) {
        double shares[MOST_NUCLIDES * CHANNELS];
        Sections sections = macroscopic(problem, neutron, shares);
        Segment segment = fly(problem, neutron, sections.total);
        score_all(problem, neutron, segment, sections);
        switch (segment.event) {
        case COLLISION:
            fate = react(problem, neutron, shares, sections.total);
            break;
        case CROSSING:
            fate = cross_face(problem, &neutron, segment.face);
            break;
        case CENSUS:
            split(problem.census, &neutron, 4);
            fate = STORED;
        }
    }
    atomicAdd(problem.fates + fate, 1);
}

__global__ void emit(Problem problem, unsigned long long seed, double time) {
    int own = blockIdx.x * blockDim.x + threadIdx.x;
    Neutron neutron{};
    neutron.seed = skip(seed, 1000003ull * own);
    neutron.cell = own % problem.cell_count;
    for (int corner : problem.cells[neutron.cell].corners)
        neutron.position = along(neutron.position, problem.vertices[corner], .25);
    neutron.direction = isotropic(&neutron.seed);
    neutron.energy = watt(&neutron.seed, .988, 2.249);
    neutron.weight = 1;
    neutron.time_left = time * draw(&neutron.seed);
    neutron.free_paths = -log(draw(&neutron.seed));
    store(problem.secondaries, neutron);
}
