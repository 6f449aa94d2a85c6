#include "transport.cuh"

struct Flux : Tally {
    __device__ void score(const Neutron &neutron, Segment segment, const Sections &) override {
        int group = min(GROUPS - 1, max(0, int(log10(20 / neutron.energy) * 1.5)));
        atomicAdd(bins + neutron.cell * GROUPS + group, neutron.weight * segment.length);
    }
};

struct Heat : Tally {
    __device__ void score(const Neutron &neutron, Segment segment, const Sections &sections) override {
        if (segment.event != COLLISION) return;
        double released = sections.channel[1] * (neutron.energy + 6) + sections.channel[2] * 193;
        atomicAdd(bins + neutron.cell, neutron.weight * released / sections.total);
    }
};

__device__ void score_all(const Problem &problem, const Neutron &neutron, Segment segment, Sections sections) {
    Flux flux;
    Heat heat;
    flux.bins = problem.flux;
    heat.bins = problem.heat;
    Tally *tallies[] = {&flux, &heat};
    for (int at = !problem.flux; at < 1 + !!problem.heat; at++) tallies[at]->score(neutron, segment, sections);
}
