// Cooperative groups' collectives, over libcu++'s vocabulary types.
#include <cooperative_groups.h>
#include <cooperative_groups/memcpy_async.h>
#include <cooperative_groups/reduce.h>
#include <cooperative_groups/scan.h>

#include <cuda/atomic>
#include <cuda/std/array>
#include <cuda/std/complex>
#include <cuda/std/functional>
#include <cuda/std/tuple>

#include "records.cuh"

namespace cg = cooperative_groups;
using cuda::std::complex;

// cg::reduce wants an operator's template argument to be the type that it reduces.
template <class T>
struct Best : Lowest<decltype(T::value)> {};

template <int Items, bool Full, class T, class Op>
__device__ T fold_tile(const T* in, int size, T total, Op op) {
    cuda::std::array<T, Items> own;
#pragma unroll
    for (int i = 0; i < Items; ++i)
        if (Full || i * 128 + threadIdx.x < size) own[i] = in[i * 128 + threadIdx.x];
#pragma unroll
    for (int i = 0; i < Items; ++i)
        if (Full || i * 128 + threadIdx.x < size) total = op(total, own[i]);
    return total;
}

template <int Width, int Items, class T, class Op>
__global__ void reduce(const T* in, long long count, T total, T* out, Op op) {
    __shared__ cg::block_tile_memory<128> memory;
    auto tile = cg::tiled_partition<Width>(cg::this_thread_block(memory));
    long long first = blockIdx.x * 128LL * Items;
    for (; first + 128 * Items <= count; first += gridDim.x * 128LL * Items)
        total = fold_tile<Items, true>(in + first, 0, total, op);
    if (first < count) total = fold_tile<Items, false>(in + first, count - first, total, op);
    total = cg::reduce(tile, total, op);
    if (tile.thread_rank() == 0) out[blockIdx.x * tile.meta_group_size() + tile.meta_group_rank()] = total;
}

// A warp scans a tile, and its lanes look at the 32 tiles before it until one has its prefix.
template <int Items, class T, class Op>
__global__ void chained_scan(T* data, long long count, T identity, cuda::atomic<int, cuda::thread_scope_device>* stages,
                             T* totals, T* prefixes, Op op) {
    auto warp = cg::tiled_partition<32>(cg::this_thread_block());
    int tile = blockIdx.x * warp.meta_group_size() + warp.meta_group_rank(), lane = warp.thread_rank();
    long long first = (tile * 32LL + lane) * Items;
    T own[Items], sum = identity, before = identity;
#pragma unroll
    for (int i = 0; i < Items; ++i) own[i] = sum = first + i < count ? op(sum, data[first + i]) : sum;
    sum = cg::inclusive_scan(warp, sum, op);
    if (lane == 31) {
        totals[tile] = sum;
        stages[tile].store(1, cuda::memory_order_release);
    }
    for (int other = tile - 1 - lane, done = 0; !done; other -= 32) {
        int stage;
        do stage = other < 0 ? 2 : stages[other].load(cuda::memory_order_acquire);
        while (warp.any(stage == 0));
        done = warp.ballot(stage == 2);
        T seen = identity;
        if (other >= 0 && (!done || lane < __ffs(done))) seen = stage == 2 ? prefixes[other] : totals[other];
        before = op(cg::reduce(warp, seen, op), before);
    }
    if (lane == 31) {
        prefixes[tile] = op(before, sum);
        stages[tile].store(2, cuda::memory_order_release);
    }
    sum = warp.shfl_up(sum, 1);
    if (lane > 0) before = op(before, sum);
#pragma unroll
    for (int i = 0; i < Items; ++i)
        if (first + i < count) data[first + i] = op(before, own[i]);
}

// Lanes with the same label combine their values, in divergent code.
template <class T, class Op>
__global__ void by_label(const int* labels, const T* in, long long count, T* running, T* totals, unsigned* used, Op op) {
    for (long long at = blockIdx.x * blockDim.x + threadIdx.x; at < count; at += gridDim.x * blockDim.x) {
        if (labels[at] < 0) continue;
        auto peers = cg::labeled_partition(cg::coalesced_threads(), labels[at]);
        running[at] = cg::inclusive_scan(peers, T(in[at]), op);
        T total = cg::reduce(peers, T(in[at]), op);
        if (peers.thread_rank() == 0) totals[atomicAdd(used, 1)] = total;
    }
}

template <int Items, class T, class Less>
__global__ void partition(const T* in, int count, T pivot, T* low, T* high, int* sizes, Less less) {
    __shared__ T staged[128 * Items];
    __shared__ cg::block_tile_memory<128> memory;
    auto block = cg::this_thread_block(memory);
    auto tile = cg::tiled_partition<128>(block);
    int first = blockIdx.x * 128 * Items, size = min(count - first, 128 * Items), below = 0;
    cg::memcpy_async(block, staged, in + first, sizeof(T) * size);
    cg::wait(block);
#pragma unroll
    for (int i = 0; i < Items; ++i)
        if (threadIdx.x * Items + i < size) below += less(staged[threadIdx.x * Items + i], pivot);
    cuda::atomic_ref<int, cuda::thread_scope_device> lows(sizes[0]), highs(sizes[1]);
    int at = cg::exclusive_scan_update(tile, lows, below);
#pragma unroll
    for (int i = 0; i < Items; ++i) {
        if (threadIdx.x * Items + i >= size) break;
        T item = staged[threadIdx.x * Items + i];
        if (less(item, pivot))
            low[at++] = item;
        else
            high[cg::exclusive_scan_update(cg::coalesced_threads(), highs, 1)] = item;
    }
}

using Triple = cuda::std::tuple<int, double, long long>;

template <int Items>
__global__ void sort_triples(const int* groups, double* scores, long long* ids, long long count) {
    long long first = (blockIdx.x * 128LL + threadIdx.x) * Items;
    cuda::std::array<Triple, Items> own;
#pragma unroll
    for (int i = 0; i < Items; ++i)
        own[i] = first + i < count ? Triple(groups[first + i], scores[first + i], ids[first + i]) : Triple(INT_MAX, 0., 0LL);
#pragma unroll
    for (int round = 0; round < Items; ++round)
#pragma unroll
        for (int i = round % 2; i + 1 < Items; i += 2)
            if (own[i + 1] < own[i]) own[i].swap(own[i + 1]);
#pragma unroll
    for (int i = 0; i < Items; ++i)
        if (first + i < count) cuda::std::tie(cuda::std::ignore, scores[first + i], ids[first + i]) = own[i];
}

template <class T>
__global__ void map_plane(complex<T>* points, complex<T> pole, int count) {
    int at = blockIdx.x * blockDim.x + threadIdx.x;
    if (at >= count) return;
    complex<T> z = points[at];
    points[at] = norm(z) < 1 ? sqrt(z) / (z - pole) : exp(z * pole);
}

void* kernels[] = {
#if defined(REDUCTIONS)
    (void*)reduce<64, 16, float, cg::greater<float>>,
    (void*)reduce<32, 8, Ranked<double>, Best<Ranked<double>>>,
    (void*)reduce<8, 12, Ranked<int>, Best<Ranked<int>>>,
    (void*)reduce<16, 3, Moments, Pool>,
    (void*)reduce<128, 10, long long, cg::plus<long long>>,
    (void*)by_label<double, cg::plus<double>>,
    (void*)by_label<Ranked<float>, Best<Ranked<float>>>,
    (void*)map_plane<double>,
#elif defined(LONG_TILES)
    (void*)reduce<32, 24, Ranked<float>, Best<Ranked<float>>>,
    (void*)reduce<4, 16, Ranked<long long>, Best<Ranked<long long>>>,
    (void*)reduce<128, 20, double, cg::less<double>>,
    (void*)chained_scan<16, Ranked<double>, Best<Ranked<double>>>,
    (void*)chained_scan<23, long long, cg::greater<long long>>,
    (void*)by_label<Moments, Pool>,
    (void*)partition<11, double, cuda::std::less<double>>,
    (void*)sort_triples<9>,
#else
    (void*)chained_scan<12, unsigned, cg::plus<unsigned>>,
    (void*)chained_scan<8, double, cg::less<double>>,
    (void*)chained_scan<6, Ranked<float>, Best<Ranked<float>>>,
    (void*)chained_scan<2, Moments, Pool>,
    (void*)partition<4, Cell, RowMajor>,
    (void*)sort_triples<6>,
    (void*)map_plane<float>,
#endif
};
