// The compiler lists the blocks of unlikely arms last, and ptxas puts them back.
__device__ __forceinline__ void settle(volatile int *cell, int step) {
    if (__builtin_expect(*cell < step, 0)) {
        while (*cell != 0) cell[1] = step;
    } else if (*cell == 2 * step) {
        while (cell[2] > 0) cell[3] = step;
    }
    cell[4] = step;
}

__global__ void branches(volatile int *cells, int kind) {
    if (__builtin_expect(kind == 0, 0)) {
        settle(cells, 1);
    } else if (__builtin_expect(kind > 5, 1)) {
        settle(cells + 8, 2);
        if (cells[40] == 0) settle(cells + 16, 3);
    } else {
        settle(cells + 24, 4);
    }
    settle(cells + 32, 5);
}
