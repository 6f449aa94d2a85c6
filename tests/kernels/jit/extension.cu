// What a JIT compiler might build. Another FACTOR gives a namesake of the same size.
#ifndef FACTOR
#define FACTOR 3
#endif

extern "C" __global__ void scale(float *out, const float *in, int count) {
    int at = blockIdx.x * blockDim.x + threadIdx.x;
    if (at < count) {
        float value = in[at] * FACTOR;
        out[at] = value; // @store
    }
}
