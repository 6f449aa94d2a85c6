// A small ring collective, and the other places where one rank of its job might be.
__device__ unsigned ready;
__device__ unsigned drained;

__device__ __forceinline__ void await(volatile unsigned *flag, unsigned step) {
    while (*flag < step) {
    }
}

extern "C" __global__ void all_reduce(float *next, const float *own, unsigned step) {
    if (threadIdx.x == 0) await(&drained, step);  // room to send
    __syncthreads();
    next[threadIdx.x] += own[threadIdx.x];  // send
    __threadfence_system();
    if (threadIdx.x == 0) await(&ready, step);  // data to receive
    __syncthreads();
    next[threadIdx.x + blockDim.x] = own[threadIdx.x];
}

extern "C" __global__ void broadcast(float *out, const float *in, unsigned step) {
    if (threadIdx.x == 0) await(&ready, step);  // the root
    __syncthreads();
    out[threadIdx.x] = in[threadIdx.x];
}

extern "C" __global__ void settle(float *data, float tolerance) {
    float x = data[threadIdx.x];
    while (fabsf(x) > tolerance) x = x * x - 1.5f;  // converge
    data[threadIdx.x] = x;
}

// The tests give this kernel a name of the same length that is markup.
extern "C" __global__ void renamed_by_the_tests_into_markup____(unsigned step) {
    await(&ready, step);  // </script></pre><img src=x onerror="window.ran=1"> &amp;
}
