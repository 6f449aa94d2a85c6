// Charged particles in a vessel: pushed by fields, scattered by a gas and absorbed by walls.
#pragma once
#include <cassert>
#include <cstdint>
#include <cstdio>

struct Vector {
    double x, y, z;
    __device__ Vector operator+(Vector other) const { return {x + other.x, y + other.y, z + other.z}; }
    __device__ Vector operator-(Vector other) const { return {x - other.x, y - other.y, z - other.z}; }
    __device__ Vector operator*(double factor) const { return {x * factor, y * factor, z * factor}; }
    __device__ double dot(Vector other) const { return x * other.x + y * other.y + z * other.z; }
};

struct Stream {
    uint32_t words[4];
};

struct Ion {
    Vector place, velocity;
    Stream stream;
    float weight;
    short species, bounces;
    bool is_lost;
};

struct Species {
    double mass, charge, threshold;
    float fit[6];
};

struct Node {
    Vector centre;
    double charge, width;
    int children[8];
};

struct Lattice {
    int sides[3];
    double spacing;
    float *density;
    const Vector *field;
};

struct Stencil {
    int corner[3];
    float shares[3][3];
};

struct Wall {
    __device__ virtual double distance(Vector place) const = 0;
    __device__ virtual Vector normal(Vector place) const;
    double stickiness, temperature;
};

struct Vessel {
    Lattice lattice;
    const Species *species;
    const Node *tree;
    Wall **walls;
    int wall_count, species_count;
    double gas_density, step, mirror_ratio;
    unsigned long long *events;
};

using Process = void (*)(Ion &, const Species &);

__device__ uint32_t next_word(Stream &stream);
__device__ double uniform(Stream &stream);
__device__ Vector thermal(Stream &stream, double temperature);
__device__ Vector cross(Vector a, Vector b);
__device__ Vector unit(Vector vector);
__device__ Vector deflect(Vector vector, double cosine, double azimuth);
__device__ bool solve(double matrix[3][4], Vector *solution);
__device__ Stencil stencil_at(const Lattice &lattice, Vector place);
__device__ Vector gather(const Lattice &lattice, const Stencil &stencil);
__device__ void deposit(Lattice lattice, Stencil stencil, float charge);
__device__ Vector tree_field(const Node *tree, int node, Vector place, int depth);
__device__ Vector mirror_field(Vector place, double ratio);
__device__ void push(Ion *ion, Species species, Vector electric, Vector magnetic, double step);
__device__ int collide(Ion &ion, const Vessel &vessel);
__device__ bool meet_walls(Ion &ion, Vector before, const Vessel &vessel);
