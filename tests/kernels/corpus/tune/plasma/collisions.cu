#include "plasma.cuh"

static __device__ void elastic(Ion &ion, const Species &species) {
    double screening = species.threshold / (species.mass * ion.velocity.dot(ion.velocity));
    double draw = uniform(ion.stream);
    double cosine = 1 - 2 * screening * draw / (1 + screening - draw);
    ion.velocity = deflect(ion.velocity, cosine, 6.283185307179586 * uniform(ion.stream));
}

static __device__ void excite(Ion &ion, const Species &species) {
    double energy = species.mass * ion.velocity.dot(ion.velocity) / 2;
    if (energy < species.threshold) return;
    ion.velocity = ion.velocity * sqrt(1 - species.threshold / energy);
    elastic(ion, species);
}

static __device__ void exchange(Ion &ion, const Species &species) {
    ion.velocity = thermal(ion.stream, .025 / species.mass);
    ion.weight *= .98f;
}

__device__ Process processes[] = {elastic, excite, exchange};

static __noinline__ __device__ float cross_section(const Species &species, int process, float speed) {
    float scaled = speed / species.fit[2 * process];
    return species.fit[2 * process + 1] * log1pf(scaled) / powf(1 + scaled, 1.3f);
}

__device__ int collide(Ion &ion, const Vessel &vessel) {
    const Species &species = vessel.species[ion.species];
    float speed = sqrt(ion.velocity.dot(ion.velocity)), sums[4] = {};
    for (int process = 0; process < 3; process++)
        sums[process + 1] = sums[process] + cross_section(species, process, speed);
    if (uniform(ion.stream) > -expm1(-vessel.gas_density * sums[3] * speed * vessel.step)) return -1;
    int process = 0;
    for (double pick = uniform(ion.stream) * sums[3]; process < 2 && sums[process + 1] < pick;) process++;
    processes[process](ion, species);
    return process;
}
