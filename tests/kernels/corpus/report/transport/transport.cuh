// Monte Carlo transport of neutrons through a mesh of tetrahedra, with continuous energies.
#pragma once
#include <cassert>
#include <cstdio>

constexpr int CHANNELS = 3, MOST_NUCLIDES = 12, GROUPS = 16;
enum Event { COLLISION, CROSSING, CENSUS };
enum Fate { FLYING, ABSORBED, ESCAPED, STORED };

struct Triple {
    double at[3];
};

struct Neutron {
    Triple position, direction;
    double energy, weight, time_left, free_paths;
    unsigned long long seed;
    int cell, generation;
};

struct Sections {
    double channel[CHANNELS], total;
};

struct Nuclide {
    const double *energies;
    const Sections *sections;
    int points;
    double mass, yield, resonance, width;
};

struct Material {
    int count, nuclides[MOST_NUCLIDES];
    double densities[MOST_NUCLIDES], temperature;
};

struct Cell {
    int corners[4], neighbours[4], material;
};

struct Plane {
    Triple normal;
    double offset;
};

struct Segment {
    double length;
    Event event;
    int face;
};

struct Bank {
    Neutron *neutrons;
    int *size, capacity;
};

struct Tally {
    __device__ virtual void score(const Neutron &neutron, Segment segment, const Sections &sections) = 0;
    double *bins;
};

struct Problem {
    const Triple *vertices;
    const Cell *cells;
    const Material *materials;
    const Nuclide *nuclides;
    Bank secondaries, census;
    double *flux, *heat, cutoff;
    int *fates, cell_count;
};

__device__ double draw(unsigned long long *seed);
__device__ unsigned long long skip(unsigned long long seed, unsigned long long steps);
__device__ Triple isotropic(unsigned long long *seed);
__device__ double watt(unsigned long long *seed, double a, double b);
__device__ double dot(const Triple &a, const Triple &b);
__device__ Triple along(Triple from, Triple direction, double length);
__device__ Plane face_of(const Problem &problem, int cell, int face);
__device__ Segment nearest_face(const Problem &problem, const Neutron &neutron);
__device__ Fate cross_face(const Problem &problem, Neutron *neutron, int face);
__device__ Sections microscopic(const Nuclide &nuclide, double energy, double temperature);
__device__ Sections macroscopic(const Problem &problem, const Neutron &neutron, double *shares);
__device__ Fate react(Problem &problem, Neutron &neutron, const double *shares, double total);
__device__ void store(Bank bank, Neutron neutron);
__device__ void split(const Bank &bank, Neutron *neutron, int depth);
__device__ void score_all(const Problem &problem, const Neutron &neutron, Segment segment, Sections sections);
