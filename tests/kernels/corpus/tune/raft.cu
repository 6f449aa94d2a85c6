// Those of RAFT's kernels that inline nothing of CUB.
#if defined(QUEUES)
#include <raft/matrix/detail/select_warpsort.cuh>

using namespace raft::matrix::detail::select::warpsort;
void* kernels[] = {
    (void*)block_kernel<warp_sort_immediate, 64, true, float, int64_t>,
    (void*)block_kernel<warp_sort_filtered, 32, false, double, int64_t>,
    (void*)block_kernel<warp_sort_distributed, 16, true, double, uint32_t>,
    (void*)block_kernel<warp_sort_distributed_ext, 64, false, float, int>,
};
#else
#include <raft/linalg/contractions.cuh>
#include <raft/util/cuda_utils.cuh>
// The headers below leave those above to their users.
#include <raft/distance/detail/distance_ops/l1.cuh>
#include <raft/distance/detail/pairwise_matrix/kernel_sm60.cuh>
#include <raft/linalg/detail/coalesced_reduction-inl.cuh>
#include <raft/neighbors/detail/faiss_select/Select.cuh>

using namespace raft::neighbors::detail::faiss_select;
using namespace raft::distance::detail;
using namespace raft::linalg;

template <class Key, class Index, int Kept>
__global__ void nearest(const Key* in, Index count, Key far, int k, Key* keys, Index* indices) {
    __shared__ Key shared_keys[2 * Kept];
    __shared__ Index shared_indices[2 * Kept];
    BlockSelect<Key, Index, false, Comparator<Key>, Kept, 2, 64> queue(far, -1, shared_keys, shared_indices, k);
    in += blockIdx.x * count;
    Index at = threadIdx.x;
    for (; at < count / 32 * 32; at += 64) queue.add(in[at], at);
    if (at < count) queue.addThreadQ(in[at], at);
    queue.reduce();
    for (int i = threadIdx.x; i < k; i += 64) {
        keys[blockIdx.x * k + i] = shared_keys[i];
        indices[blockIdx.x * k + i] = shared_indices[i];
    }
}

template <class T, int Vector, template <class, class, class> class Distance>
void* pairwise() {
    using Any = raft::util::arch::SM_range<raft::util::arch::SM_min, raft::util::arch::SM_future>;
    return (void*)pairwise_matrix_kernel<typename Policy4x4Skinny<T, Vector>::Policy, true, Any, Distance<T, T, int64_t>,
                                         int64_t, T, T, raft::identity_op>;
}

void* kernels[] = {
    (void*)nearest<double, int64_t, 32>,
    pairwise<float, 4, ops::l1_distance_op>(),
    pairwise<double, 2, ops::l1_distance_op>(),
    (void*)detail::coalescedReductionThinKernel<detail::ReductionThinPolicy<8, 128, 4>, double, double, int64_t,
                                                raft::abs_op, raft::max_op, raft::sqrt_op>,
    (void*)detail::coalescedSumThinKernel<detail::ReductionThinPolicy<32, 128, 8>, float, float, int, raft::sq_op,
                                          raft::identity_op>,
};
#endif
