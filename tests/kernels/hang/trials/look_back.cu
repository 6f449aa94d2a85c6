// A persistent scan on CUB's decoupled look-back. It hangs unless all of its blocks fit at once.
#include <cub/agent/single_pass_scan_operators.cuh>
#include <cub/block/block_scan.cuh>
#include <cuda/std/functional>

using TileState = cub::ScanTileState<int>;

extern "C" __global__ void clear_tiles(TileState state, int tiles) { state.InitializeStatus(tiles); }

extern "C" __global__ void __launch_bounds__(128) strided_scan(TileState state, const int *in, int *out, int tiles) {
  using Scan = cub::BlockScan<int, 128, cub::BLOCK_SCAN_WARP_SCANS>;
  using Prefix = cub::TilePrefixCallbackOp<int, cuda::std::plus<>, TileState>;
  __shared__ Scan::TempStorage for_scan;
  __shared__ Prefix::TempStorage for_prefix;
#pragma unroll 1
  for (int tile = blockIdx.x; tile < tiles; tile += gridDim.x) {
    int value = in[tile * 128 + threadIdx.x], total;
    if (tile == 0) {
      Scan(for_scan).ExclusiveSum(value, value, total);
      if (threadIdx.x == 0) state.SetInclusive(0, total);  // @first_tile_done
    } else {
      Prefix prefix(state, for_prefix, {}, tile);
      Scan(for_scan).ExclusiveSum(value, value, prefix);  // @look_back
    }
    out[tile * 128 + threadIdx.x] = value;
    __syncthreads();
  }
}
