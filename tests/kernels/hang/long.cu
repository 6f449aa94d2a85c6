// NEVER RUN THIS. For the benchmark: a long kernel, made of polls, branches and stores.
// nvcc unrolls no loop this far. `TIMES` is `ONCE` or `TEN`.

#define ONCE(code) code
#define SIX(code) code code code code code code
#define TEN(code) code code code code code code code code code code

extern "C" __global__ void relay(volatile int *flags, float *data, int n) {
    const int warp = threadIdx.x / 32;
    int step = 0;
    TIMES(SIX(TEN(TEN({
        if (threadIdx.x + step < n) data[threadIdx.x + step * n] *= 3.0f;
        flags[step * 32 + (warp + 1) % 32] = 1;
        while (flags[step * 32 + warp] == 0) {}
        step++;
    }))))
}
