#include "plasma.cuh"

__device__ Vector Wall::normal(Vector place) const {
    double here = distance(place), step = 1e-6;
    return unit({distance(place + Vector{step, 0, 0}) - here, distance(place + Vector{0, step, 0}) - here,
                 distance(place + Vector{0, 0, step}) - here});
}

struct Plate : Wall {
    Vector facing;
    double offset;
    __device__ double distance(Vector place) const override { return place.dot(facing) - offset; }
    __device__ Vector normal(Vector) const override { return facing; }
};

struct Torus : Wall {
    double major, minor;
    __device__ double distance(Vector place) const override {
        return minor - hypot(hypot(place.x, place.y) - major, place.z);
    }
};

__device__ bool meet_walls(Ion &ion, Vector before, const Vessel &vessel) {
    for (int at = 0; at < vessel.wall_count; at++) {
        const Wall *wall = vessel.walls[at];
        if (wall->distance(ion.place) > 0) continue;
        for (int halving = 0; halving < 20; halving++) {
            Vector middle = (before + ion.place) * .5;
            (wall->distance(middle) > 0 ? before : ion.place) = middle;
        }
        ion.is_lost = uniform(ion.stream) < wall->stickiness || ++ion.bounces > 1000;
        Vector normal = wall->normal(before), fresh = thermal(ion.stream, wall->temperature);
        ion.velocity = fresh - normal * (2 * fmin(0., fresh.dot(normal)));
        ion.place = before;
        return true;
    }
    return false;
}

__global__ void build_walls(Wall **walls, double major, double minor) {
    Torus *torus = new Torus;
    Plate *plate = new Plate;
    torus->major = major;
    torus->minor = minor;
    plate->facing = unit({0, minor / major, 1});
    plate->offset = -.8 * minor;
    walls[0] = torus;
    walls[1] = plate;
    for (int at = 0; at < 2; at++) {
        walls[at]->stickiness = .1 + .8 * at;
        walls[at]->temperature = .03;
    }
}
