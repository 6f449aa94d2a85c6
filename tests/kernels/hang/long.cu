// NEVER RUN THIS. For the benchmark: a kernel of any length, made of polls, branches and stores.

extern "C" __global__ void relay(volatile int *flags, float *data, int n) {
    const int warp = threadIdx.x / 32;
#pragma unroll
    for (int step = 0; step < STEPS; step++) {
        if (threadIdx.x + step < n) data[threadIdx.x + step * n] *= 3.0f;
        flags[step * 32 + (warp + 1) % 32] = 1;
        while (flags[step * 32 + warp] == 0) {}
    }
}
