// The CUTLASS GEMM, and a kernel that fills in its Params, since CUTLASS's host code needs a driver.
#include "../../real/gemm.cu"

// One column of tiles, with a block for each. `p` is all zeros, and its TMA descriptors stay so.
extern "C" __global__ void fill_params(Kernel::Params *p, int *shared_size, int k) {
  constexpr int tiles = 8, cluster = size<0>(Cluster{});
  p->problem_shape = {tiles * size<0>(TS{}), int(size<1>(TS{})), k, 1};
  p->mainloop.tma_transaction_bytes = Main::TmaTransactionBytes;
  auto &s = p->scheduler;
  s.raster_order_ = decltype(s.raster_order_)::AlongM;
  s.blocks_per_problem_ = tiles;
  s.divmod_batch_ = cutlass::FastDivmodU64(tiles);
  s.divmod_cluster_shape_major_ = cutlass::FastDivmodU64Pow2(cluster);
  s.divmod_cluster_shape_minor_ = cutlass::FastDivmodU64Pow2(1);
  s.divmod_cluster_blk_major_ = cutlass::FastDivmodU64(tiles / cluster);
  *shared_size = Kernel::SharedStorageSize;
}
