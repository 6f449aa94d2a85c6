// A long inline chain with every step on a line of its own.
#define STEP(name, inner, factor) \
    __device__ __forceinline__ int name(int *cell) { return inner(cell) * cell[factor] + factor; }

__device__ __forceinline__ int step0(int *cell) { return *(volatile int *)cell; }
STEP(step1, step0, 1)
STEP(step2, step1, 2)
STEP(step3, step2, 3)
STEP(step4, step3, 4)
STEP(step5, step4, 5)
STEP(step6, step5, 6)
STEP(step7, step6, 7)
STEP(step8, step7, 8)
STEP(step9, step8, 9)
STEP(step10, step9, 10)
STEP(step11, step10, 11)
STEP(step12, step11, 12)
STEP(step13, step12, 13)
STEP(step14, step13, 14)
STEP(step15, step14, 15)
STEP(step16, step15, 16)
STEP(step17, step16, 17)
STEP(step18, step17, 18)
__global__ void twenty_frames(int *cells) { cells[threadIdx.x] = step18(cells); }
