#include "transport.cuh"

static __noinline__ __device__ int interval(const double *grid, int points, double value) {
    int low = 0, high = points - 1;
    while (high - low > 1) {
        int middle = (low + high) / 2;
        if (grid[middle] > value) high = middle;
        else low = middle;
    }
    return low;
}

static __noinline__ __device__ double broadened(const Nuclide &nuclide, double energy, double temperature) {
    double doppler = sqrt(4 * temperature * nuclide.resonance / nuclide.mass);
    double detuning = (energy - nuclide.resonance) / (nuclide.width + doppler);
    double mix = nuclide.width / (nuclide.width + doppler);
    return mix / (1 + 4 * detuning * detuning) + (1 - mix) * exp(-detuning * detuning);
}

__device__ Sections microscopic(const Nuclide &nuclide, double energy, double temperature) {
    int below = interval(nuclide.energies, nuclide.points, energy);
    double share = (energy - nuclide.energies[below]) / (nuclide.energies[below + 1] - nuclide.energies[below]);
    double peak = fabs(energy - nuclide.resonance) < 50 * nuclide.width ? broadened(nuclide, energy, temperature) : 0;
    Sections result{};
    for (int channel = 0; channel < CHANNELS; channel++) {
        double low = nuclide.sections[below].channel[channel], high = nuclide.sections[below + 1].channel[channel];
        result.channel[channel] = (low + share * (high - low)) * (1 + peak * channel);
        result.total += result.channel[channel];
    }
    return result;
}

__device__ Sections macroscopic(const Problem &problem, const Neutron &neutron, double *shares) {
    const Material &material = problem.materials[problem.cells[neutron.cell].material];
    assert(material.count <= MOST_NUCLIDES);
    Sections sum{};
    for (int at = 0; at < material.count; at++) {
        Sections own = microscopic(problem.nuclides[material.nuclides[at]], neutron.energy, material.temperature);
        for (int channel = 0; channel < CHANNELS; channel++) {
            shares[at * CHANNELS + channel] = own.channel[channel] * material.densities[at];
            sum.channel[channel] += shares[at * CHANNELS + channel];
        }
        sum.total += own.total * material.densities[at];
    }
    return sum;
}
