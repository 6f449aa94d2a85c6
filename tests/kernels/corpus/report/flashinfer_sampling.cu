#include <flashinfer/sampling.cuh>

using namespace flashinfer::sampling;

constexpr auto SCAN = cub::BLOCK_SCAN_WARP_SCANS;
constexpr auto REDUCE = cub::BLOCK_REDUCE_WARP_REDUCTIONS;

void *kernels[] = {
    (void *)OnlineSoftmaxFusedKernel<1024, 4, float, true>,
    (void *)TopKTopPSamplingFromProbKernel<1024, SCAN, REDUCE, 4, true, float, int>,
    (void *)MinPSamplingFromProbKernel<512, SCAN, REDUCE, 4, false, float, int>,
    (void *)TopPRenormProbKernel<1024, REDUCE, 4, float>,
};
