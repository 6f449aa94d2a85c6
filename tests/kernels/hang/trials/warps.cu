// Lanes and warps that wait for each other, with no library. Each kernel hangs unless `Fixed`.

// The last row that starts at or before `element`.
template <bool Fixed>
__device__ __noinline__ int row_of(const int *starts, int rows, int element) {
  int low = 0, high = rows;
#pragma unroll 1
  while (low < high) {  // @bisect
    int middle = (low + high) / 2, start = starts[middle];  // @probe
    if (start == element) return middle;  // @hit
    start < element ? low = middle + Fixed : high = middle;  // @narrow
  }
  return low - 1;
}

// Nearly every row of this sparse matrix has one element, so nearly every search is a hit.
template <bool Fixed>
__global__ void expand_rows(const int *starts, int rows, int *is_first) {
  __shared__ int found[128];
  int element = blockIdx.x * 128 + threadIdx.x;
  found[threadIdx.x] = row_of<Fixed>(starts, rows, element);
  __syncthreads();
  is_first[element] = threadIdx.x == 0 || found[threadIdx.x - 1] != found[threadIdx.x];
}

// Each lane locks its key's bucket. The warp counts its new keys with a vote.
template <bool Fixed>
__global__ void upsert(const int *keys, int *locks, volatile int *counts, int *new_keys) {
  int i = blockIdx.x * blockDim.x + threadIdx.x, bucket = keys[i] % 256, added;
  while (atomicExch(&locks[bucket], 1) != 0) {}  // @bucket_lock
  __threadfence();
  int count = counts[bucket];
  if (!Fixed) added = __popc(__ballot_sync(~0u, count == 0));
  counts[bucket] = count + 1;
  __threadfence();
  atomicExch(&locks[bucket], 0);  // @bucket_unlock
  if (Fixed) added = __popc(__ballot_sync(~0u, count == 0));
  if (threadIdx.x % 32 == 0) new_keys[i / 32] = added;
}

// Warp 0 was added to fetch scales. Two teams of 128 follow it, each with a barrier of its own.
template <bool Fixed>
__global__ void __launch_bounds__(288) transpose_teams(const float *in, const float *scales, float *out) {
  __shared__ float tiles[256], scale[32];
  int worker = int(threadIdx.x) - 32;
  float value = 0;
  if (worker < 0) {
    scale[threadIdx.x] = scales[threadIdx.x];
  } else {
    tiles[worker] = in[blockIdx.x * 256 + worker];
    int team = (Fixed ? worker : threadIdx.x) / 128;
    asm volatile("bar.sync %0, 128;" ::"r"(1 + team) : "memory");  // @team_meets
    value = tiles[worker ^ 127];
  }
  __syncthreads();
  if (worker >= 0) out[blockIdx.x * 256 + worker] = value * scale[worker % 32];
}

void *kernels[] = {
    (void *)expand_rows<false>, (void *)expand_rows<true>,      (void *)upsert<false>,
    (void *)upsert<true>,       (void *)transpose_teams<false>, (void *)transpose_teams<true>,
};
