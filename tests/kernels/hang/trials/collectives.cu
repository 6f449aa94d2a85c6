// Collectives of CUB and cooperative groups inside branches. Each kernel hangs unless `Fixed`.
#include <cooperative_groups.h>

#include <cub/warp/warp_reduce.cuh>

namespace cg = cooperative_groups;

// A block sums one bag of embeddings, which may be shorter than the block.
template <bool Fixed>
__global__ void __launch_bounds__(128) bag_sums(const int *starts, const int *weights, int *sums) {
  using Reduce = cub::WarpReduce<float>;
  __shared__ Reduce::TempStorage storage[4];
  __shared__ float partials[4];
  int warp = threadIdx.x / 32, i = starts[blockIdx.x] + threadIdx.x;
  bool is_inside = i < starts[blockIdx.x + 1];
  if (threadIdx.x % 32 == 0) partials[warp] = 0;
  if (Fixed || is_inside) {
    float weight = is_inside ? weights[i] : 0;  // @read_weight
    float sum = Reduce(storage[warp]).Sum(weight);  // @warp_sum
    if (threadIdx.x % 32 == 0) partials[warp] = sum;
  }
  __syncthreads();  // @partials_ready
  if (threadIdx.x == 0) sums[blockIdx.x] = partials[0] + partials[1] + partials[2] + partials[3];
}

// The first warp exchanges the blocks' maxima, and hands the result to the others.
template <bool Fixed>
__global__ void __cluster_dims__(2, 1, 1) split_maximum(const int *in, int *out) {
  cg::cluster_group cluster = cg::this_cluster();
  __shared__ int own, both;
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (threadIdx.x == 0) own = 0;
  __syncthreads();
  atomicMax(&own, in[i]);
  __syncthreads();
  if (Fixed) cluster.sync();
  if (threadIdx.x < 32) {
    if (!Fixed) cluster.sync();  // @maxima_ready
    both = max(own, *cluster.map_shared_rank(&own, cluster.block_rank() ^ 1));  // @exchange
  }
  __syncthreads();  // @maximum_known
  out[i] = in[i] - both;
  cluster.sync();
}

void *kernels[] = {(void *)bag_sums<false>, (void *)bag_sums<true>, (void *)split_maximum<false>, (void *)split_maximum<true>};
