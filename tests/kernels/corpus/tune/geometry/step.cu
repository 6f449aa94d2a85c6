#include "geometry.cuh"

__device__ vec3 (*forces[])(uint32 *, vec3) = {gust, drizzle};

__global__ void step(Body *bodies, vec3 *triangles, uint64_t mesh, float time) {
    Body body = bodies[threadIdx.x];
    vec3 force = forces[body.state & 1](&body.state, body.pose.p), corners[3];
    mesh_query_ray_t hit = cast(mesh, body.pose.p, force, time);
    body.pose = advance(body.pose, body.twist, hit.result ? hit.t : time);
    mat33 axes;
    vec3 stretches = principal_stretches(body.strain, &axes);
    for (int at = 0; at < 3; at++) corners[at] = transform_point(body.pose, mul(axes.get_row(at), stretches[at]));
    mesh_query_point_t near = closest(mesh, body.pose.p, max(stretches));
    if (near.result && touch(corners, triangles + 3 * near.face)) body.strain = nearest_rotation(body.strain);
    if (winding(mesh, body.pose.p) > .5f) printf("body %d is inside\n", threadIdx.x);
    bodies[threadIdx.x] = body;
}
