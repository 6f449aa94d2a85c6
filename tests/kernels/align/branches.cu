// The compiler lists the blocks of unlikely arms last, and ptxas puts them back.
__device__ __forceinline__ void settle(volatile int *cell, int step) {
    if (__builtin_expect(*cell < step, 0)) {
        while (*cell != 0) cell[1] = step;
    }
    cell[2] = step;
}

__global__ void branches(volatile int *cells, int kind) {
    settle(cells, 1);
    if (__builtin_expect(kind > 5, 0)) {
        settle(cells + 8, 2);
        if (cells[40] == 0) settle(cells + 16, 3);
    }
    settle(cells + 24, 4);
}
