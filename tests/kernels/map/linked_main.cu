// With linked_library.cu, a program for separate compilation (-rdc).
#include "chains.cuh"

__device__ int from_library(int *cells);

__global__ void linked(int *cells) {
    int mine = level1(cells);  // @linked_inline
    cells[threadIdx.x] = mine + from_library(cells);  // @linked_call
}

int main() {
    linked<<<1, 1>>>(nullptr);
}
