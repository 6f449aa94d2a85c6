// A grid-wide barrier that hangs when the grid has more blocks than fit on the GPU at once.
__device__ unsigned arrived;

__device__ __forceinline__ unsigned peek(volatile unsigned *counter) {
    return *counter;
}

__device__ __forceinline__ void grid_wait(unsigned blocks) {
    __syncthreads();
    if (threadIdx.x == 0) {
        atomicAdd(&arrived, 1);
        while (peek(&arrived) < blocks) {
        }
    }
    __syncthreads();
}

__global__ void relax(float *out, const float *in, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) out[i] = 0.5f * in[i];
    __threadfence();
    grid_wait(gridDim.x);
    if (i > 0 && i < n) out[i] += 0.25f * in[i - 1];
}

// One block always fits, so running this example is safe.
int main() {
    float *data;
    if (cudaMalloc(&data, 512 * sizeof(float)) != cudaSuccess) return 1;
    relax<<<1, 256>>>(data, data + 256, 256);
    return cudaDeviceSynchronize() != cudaSuccess;
}
