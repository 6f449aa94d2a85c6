// Split attention whose partial sums meet in the first block of a cluster. It hangs unless `Fixed`.
#include <cooperative_groups.h>

#include "mbarrier.cuh"

template <bool Fixed>
__global__ void __cluster_dims__(4, 1, 1) merge_splits(const float *scores, const int *lengths, float *out) {
  __shared__ uint64_t gathered;
  __shared__ float partial[4][64];
  auto cluster = cooperative_groups::this_cluster();
  int rank = cluster.block_rank(), sequence = blockIdx.x / 4;
  if (threadIdx.x == 0) mbarrier_init(&gathered, 4);
  cluster.sync();
  int key = rank * 64 + threadIdx.x, length = lengths[sequence];
  if (!Fixed && rank * 64 >= length) return;
  cluster.map_shared_rank(&partial[rank][0], 0)[threadIdx.x] = key < length ? scores[sequence * 256 + key] : 0;
  __syncthreads();
  if (threadIdx.x == 0) {
    asm volatile("{ .reg .b32 first; mapa.shared::cluster.u32 first, %0, 0;"
                 "mbarrier.arrive.release.cluster.shared::cluster.b64 _, [first]; }" ::"r"(shared_address(&gathered)) : "memory");
  }
  if (rank != 0) return;
  mbarrier_wait(&gathered, 0);  // @gathered
  float sum = 0;
  for (auto &split : partial) sum += split[threadIdx.x];
  out[sequence * 64 + threadIdx.x] = sum;
}

void *kernels[] = {(void *)merge_splits<false>, (void *)merge_splits<true>};
