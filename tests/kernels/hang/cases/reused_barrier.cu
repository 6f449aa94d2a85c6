__device__ void meet(int *count) {
  __syncthreads();
  if (threadIdx.x == 0) {
    __threadfence();
    atomicAdd(count, blockIdx.x == 0 ? 1 - (int)gridDim.x : 1);  // @arrive
    while (atomicAdd(count, 0) != 0) __threadfence();  // @poll
  }
  __syncthreads();
}
__global__ void twice(int *count, int *out) {
  out[blockIdx.x] = 1;
  meet(count);  // @first_meet
  out[blockIdx.x + 1] += 2;
  meet(count);  // @second_meet
  out[blockIdx.x + 2] += 3;
}
