// The device library that linked_main.cu calls.
__device__ __forceinline__ int library_helper(volatile int *cell) {
    return *cell;  // @library_helper
}

// Nothing calls this, so the linker removes its code and leaves its line rows behind.
__device__ int never_called(int *cells) {
    return cells[3] * cells[4] - library_helper(cells);
}

__device__ int from_library(int *cells) {
    return library_helper(cells + 8) * 9;  // @from_library
}

__global__ void library_kernel(float *values) {
    values[threadIdx.x] /= values[0];  // @library_kernel
}
