// Code whose innermost frames lie in the toolkit's headers.
#include <cooperative_groups.h>
#include <cooperative_groups/reduce.h>
#include <cub/block/block_reduce.cuh>
#include <cub/block/block_scan.cuh>
#include <cuda_fp16.h>

namespace cg = cooperative_groups;

__global__ void block_sums(const int *in, int *out) {
    using Scan = cub::BlockScan<int, 128>;
    using Reduce = cub::BlockReduce<int, 128>;
    __shared__ typename Scan::TempStorage scan;
    __shared__ typename Reduce::TempStorage reduce;
    int prefix;
    Scan(scan).ExclusiveSum(in[threadIdx.x], prefix);  // @scan
    out[threadIdx.x] = Reduce(reduce).Sum(prefix);  // @reduce
}

__global__ void tile_norm(__half *values, double *roots) {
    auto tile = cg::tiled_partition<32>(cg::this_thread_block());
    float value = __half2float(values[threadIdx.x]);
    float sum = cg::reduce(tile, value * value, cg::plus<float>());  // @tile
    values[threadIdx.x] = __float2half(value / sqrtf(sum));
    roots[threadIdx.x] = sin(roots[threadIdx.x]) + 1.0 / sum;
}
