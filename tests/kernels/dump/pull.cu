// A kernel with a global variable and a callee that is not inlined, for synthetic dumps.
__device__ volatile int ready;

__device__ __noinline__ int fetch(const int *from) {
    return from[threadIdx.x] + ready;
}

extern "C" __global__ void pull(int *data) {
    data[threadIdx.x] = fetch(data + 64);
}
