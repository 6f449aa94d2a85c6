// Kernels built from moderngpu's block-wide primitives.
#include <iterator>

#include "device/ctamerge.cuh"
// It uses the header above without including it.
#include "device/ctaloadbalance.cuh"
#include "device/ctascan.cuh"
#include "device/ctasegreduce.cuh"
#include "device/ctasegsort.cuh"
#include "device/ctasortedsearch.cuh"
#include "device/serialsets.cuh"
#include "records.cuh"

using namespace mgpu;
constexpr int NT = 128;

template <int VT>
__device__ int tile_size(long long count) {
    long long left = count - (long long)blockIdx.x * NT * VT;
    return left < NT * VT ? left : NT * VT;
}

template <int VT, bool Stable, class Key, class Value, class Less>
__global__ void sort_tiles(Key* keys, Value* values, long long count, Less less) {
    __shared__ union {
        Key keys[NT * (VT + 1)];
        Value values[NT * VT];
    } shared;
    int tid = threadIdx.x, size = tile_size<VT>(count);
    long long first = (long long)blockIdx.x * NT * VT;
    Key own[VT];
    Value carried[VT];
    DeviceGlobalToShared<NT, VT>(size, values + first, tid, shared.values);
    DeviceSharedToThread<VT>(shared.values, tid, carried);
    DeviceGlobalToShared<NT, VT>(size, keys + first, tid, shared.keys);
    DeviceSharedToThread<VT>(shared.keys, tid, own);
    if (VT * tid < size && VT * tid + VT > size) {
        Key top = own[0];
#pragma unroll
        for (int i = 1; i < VT; ++i) {
            if (VT * tid + i < size && less(top, own[i])) top = own[i];
            if (VT * tid + i >= size) own[i] = top;
        }
    }
    CTAMergesortPairs<NT, VT, Stable>(own, carried, shared.keys, shared.values, size, tid, less);
    DeviceSharedToGlobal<NT, VT>(size, shared.keys, tid, keys + first);
    DeviceThreadToShared<VT>(carried, tid, shared.values);
    DeviceSharedToGlobal<NT, VT>(size, shared.values, tid, values + first);
}

template <int VT, class Key, class Value, class Less>
__global__ void sort_segments(Key* keys, Value* values, const int* heads, int* ranges, int count, Less less) {
    __shared__ Key shared_keys[NT * (VT + 1)];
    __shared__ Value shared_values[NT * VT];
    __shared__ int shared_ranges[NT];
    DeviceSegBlocksort<NT, VT, true, true>(keys, values, tile_size<VT>(count), shared_keys, shared_values, shared_ranges,
                                           heads[blockIdx.x * NT + threadIdx.x], threadIdx.x, blockIdx.x, keys, values,
                                           ranges, less);
}

template <int VT, class Key, class Value, class Less>
__global__ void merge_segments(const Key* keys, const Value* values, const int2* segments, const int4* ranges, int pass,
                               Key* merged, Value* moved, Less less) {
    __shared__ Key shared[NT * (VT + 1)];
    __shared__ int indices[NT * VT];
    int2 segment = segments[blockIdx.x];
    if (segment.x == segment.y) {
        DeviceSegSortCopy<NT, VT, true>(keys, values, threadIdx.x, blockIdx.x, ranges[blockIdx.x].w, merged, moved);
        return;
    }
    DeviceSegSortMerge<NT, VT, true>(keys, values, segment, threadIdx.x, blockIdx.x, ranges[blockIdx.x], pass, shared,
                                     indices, merged, moved, less);
}

template <int VT, bool Extended, class Key, class Value, class Less>
__global__ void merge(const Key* a, const Value* a_values, int a_count, const Key* b, const Value* b_values, int b_count,
                      const int* splits, Key* keys, Value* values, Less less) {
    __shared__ union {
        Key keys[NT * (VT + 1)];
        int indices[NT * VT];
    } shared;
    int4 range = ComputeMergeRange(a_count, b_count, blockIdx.x, 0, NT * VT, splits);
    DeviceMerge<NT, VT, true, Extended>(a, a_values, a_count, b, b_values, b_count, threadIdx.x, blockIdx.x, range,
                                        shared.keys, shared.indices, keys, values, less);
}

template <int VT, MgpuBounds Bounds, class Key, class Less>
__global__ void search(const Key* a, const Key* b, const int4* ranges, int* found, int* matches, Less less) {
    __shared__ Key keys[NT * (VT + 2)];
    __shared__ int indices[NT * VT];
    __shared__ typename CTAReduce<NT>::Storage storage;
    int4 range = ranges[blockIdx.x];
    int tid = threadIdx.x, a_count = range.y - range.x, b_count = range.w - range.z;
    DeviceLoad2ToShared<NT, VT, VT + 1>(a + range.x, a_count, b + range.z, b_count, tid, keys);
    int2 hits = CTASortedSearch<NT, VT, Bounds, true, true, true, true>(keys, 0, a_count, a_count, range.x, a_count, b_count,
                                                                        a_count + b_count, range.z, a_count + b_count == NT * VT,
                                                                        tid, indices, less);
    DeviceMemToMemLoop<NT>(a_count + b_count, indices, tid, found + range.x + range.z);
    int total = CTAReduce<NT>::Reduce(tid, hits.x + hits.y, storage);
    if (tid == 0) atomicAdd(matches, total);
}

template <int VT, MgpuSetOp Op, class Key, class Less>
__global__ void combine_sets(const Key* a, const Key* b, const int4* ranges, Key* out, int* counts, Less less) {
    __shared__ Key keys[NT * (VT + 2)];
    __shared__ typename CTAScan<NT>::Storage storage;
    int4 range = ranges[blockIdx.x];
    int tid = threadIdx.x, a_count = range.y - range.x, b_count = range.w - range.z, size = a_count + b_count;
    DeviceLoad2ToShared<NT, VT, VT + 1>(a + range.x, a_count, b + range.z, b_count, tid, keys);
    int diagonal = ::min(VT * tid, size), indices[VT], kept, total;
    int2 split = BalancedPath<true, int>(keys, a_count, keys + a_count, b_count, diagonal, 2, less);
    int b_first = a_count + diagonal - split.x + split.y;
    Key results[VT];
    if (size == NT * VT)
        kept = SerialSetOp<VT, false, Op>(keys, split.x, a_count, b_first, size, split.y, results, indices, less);
    else
        kept = SerialSetOp<VT, true, Op>(keys, split.x, a_count, b_first, size, split.y, results, indices, less);
    int at = CTAScan<NT>::Scan(tid, __popc(kept), storage, &total);
#pragma unroll
    for (int i = 0; i < VT; ++i)
        if (kept >> i & 1) keys[at++] = results[i];
    __syncthreads();
    DeviceSharedToGlobal<NT, VT>(total, keys, tid, out + (size_t)blockIdx.x * NT * VT);
    if (tid == 0) counts[blockIdx.x] = total;
}

template <int VT, class T>
__global__ void expand(int count, const int* starts, const T* values, int runs, const int* splits, T* out) {
    __shared__ int indices[NT * (VT + 1)];
    int tid = threadIdx.x, sources[VT];
    int4 range = CTALoadBalance<NT, VT>(count, starts, runs, blockIdx.x, tid, splits, indices, true);
    T own[VT];
    DeviceSharedToReg<NT, VT>(indices, tid, sources);
    DeviceGather<NT, VT>(range.y - range.x, values, sources, tid, own);
    DeviceRegToGlobal<NT, VT>(range.y - range.x, own, tid, out + range.x);
}

template <int VT, class T, class Op>
__global__ void reduce(const T* in, long long count, T identity, T* out, Op op) {
    __shared__ typename CTAReduce<NT, Op>::Storage storage;
    T total = identity, own[VT];
    for (long long first = (long long)blockIdx.x * NT * VT; first < count; first += (long long)gridDim.x * NT * VT) {
        int size = count - first < NT * VT ? count - first : NT * VT;
        DeviceGlobalToRegDefault<NT, VT>(size, in + first, threadIdx.x, own, identity);
#pragma unroll
        for (int i = 0; i < VT; ++i) total = op(total, own[i]);
    }
    total = CTAReduce<NT, Op>::Reduce(threadIdx.x, total, storage, op);
    if (threadIdx.x == 0) out[blockIdx.x] = total;
}

// One pass: a tile posts its total, then walks back to the last tile that has posted its prefix.
template <int VT, class T, class Op>
__global__ void scan(T* data, long long count, T identity, volatile int* stages, T* totals, T* prefixes, Op op) {
    __shared__ T tile[NT * VT], before;
    __shared__ typename CTAScan<NT, Op>::Storage storage;
    int tid = threadIdx.x, block = blockIdx.x, size = tile_size<VT>(count);
    data += (long long)block * NT * VT;
    T own[VT], total;
    DeviceGlobalToSharedDefault<NT, VT>(size, data, tid, tile, identity);
    DeviceSharedToThread<VT>(tile, tid, own);
#pragma unroll
    for (int i = 1; i < VT; ++i) own[i] = op(own[i - 1], own[i]);
    T start = CTAScan<NT, Op>::Scan(tid, own[VT - 1], storage, &total, MgpuScanTypeExc, identity, op);
    if (tid == 0) {
        totals[block] = total;
        __threadfence();
        stages[block] = 1;
        T sum = identity;
        for (int other = block - 1, stage = 0; other >= 0 && stage != 2; --other) {
            while ((stage = stages[other]) == 0) __nanosleep(40);
            __threadfence();
            sum = op(stage == 2 ? prefixes[other] : totals[other], sum);
        }
        before = sum;
        prefixes[block] = op(sum, total);
        __threadfence();
        stages[block] = 2;
    }
    __syncthreads();
    start = op(before, start);
#pragma unroll
    for (int i = 0; i < VT; ++i) own[i] = op(start, own[i]);
    DeviceThreadToShared<VT>(own, tid, tile);
    DeviceSharedToGlobal<NT, VT>(size, tile, tid, data);
}

template <int VT, bool Half, class T, class Op>
__global__ void reduce_rows(const T* in, int count, const int* starts, const int* limits, T identity, T* out, T* carries,
                            Op op) {
    using Reduce = CTASegReduce<NT, VT, Half, T, Op>;
    __shared__ typename Reduce::Storage storage;
    __shared__ int offsets[NT * (VT + 1)];
    int tid = threadIdx.x, first = blockIdx.x * NT * VT, rows[VT + 1], row_starts[VT];
    T own[VT];
    DeviceGlobalToThreadDefault<NT, VT>(tile_size<VT>(count), in + first, tid, own, identity);
    SegReduceRange range = DeviceShiftRange(limits[blockIdx.x], limits[blockIdx.x + 1]);
    DeviceGlobalToSharedLoop<NT, VT>(range.end - range.begin, starts + range.begin, tid, offsets);
    SegReduceTerms terms =
        DeviceSegReducePrepare<NT, VT>(offsets, range.end - range.begin, tid, first, range.flushLast, rows, row_starts);
    Reduce::ReduceToGlobal(rows, range.total, terms.tidDelta, range.begin, blockIdx.x, tid, own, out, carries, identity, op,
                           storage);
}

using Long = long long;
void* kernels[] = {
#if defined(SORTS)
    (void*)sort_tiles<7, true, float, int, less<float>>,
    (void*)sort_tiles<11, false, Long, double, greater<Long>>,
    (void*)sort_tiles<5, true, Cell, Long, RowMajor>,
    (void*)sort_segments<7, double, int, less<double>>,
    (void*)sort_segments<3, Cell, short, RowMajor>,
    (void*)merge_segments<7, unsigned, Long, less<unsigned>>,
#elif defined(MERGES)
    (void*)merge<11, true, int, double, less<int>>,
    (void*)merge<5, false, Cell, Long, RowMajor>,
    (void*)merge<7, false, double, Cell, greater<double>>,
    (void*)search<7, MgpuBoundsLower, Long, less<Long>>,
    (void*)search<3, MgpuBoundsUpper, Cell, RowMajor>,
    (void*)expand<9, double>,
    (void*)expand<5, Cell>,
#elif defined(SETS)
    (void*)combine_sets<7, MgpuSetOpIntersection, int, less<int>>,
    (void*)combine_sets<5, MgpuSetOpUnion, Cell, RowMajor>,
    (void*)combine_sets<9, MgpuSetOpDiff, double, less<double>>,
    (void*)combine_sets<7, MgpuSetOpSymDiff, Long, greater<Long>>,
#elif defined(SCANS)
    (void*)scan<15, int, plus<int>>,
    (void*)scan<9, double, maximum<double>>,
    (void*)scan<7, Ranked<float>, Lowest<float>>,
    (void*)scan<3, Moments, Pool>,
    (void*)reduce_rows<11, false, float, plus<float>>,
    (void*)reduce_rows<7, true, Long, minimum<Long>>,
#elif defined(REDUCTIONS)
    (void*)reduce<16, int, maximum<int>>,
    (void*)reduce<12, double, plus<double>>,
    (void*)reduce<8, Ranked<double>, Lowest<double>>,
    (void*)reduce<11, Ranked<short>, Lowest<short>>,
    (void*)reduce<4, Moments, Pool>,
    (void*)reduce_rows<5, false, Ranked<double>, Lowest<double>>,
#elif defined(LONG_TILES)
    (void*)sort_tiles<13, true, short, float, greater<short>>,
    (void*)merge<17, false, Long, int, less<Long>>,
    (void*)merge_segments<9, Cell, double, RowMajor>,
    (void*)search<15, MgpuBoundsUpper, double, less<double>>,
    (void*)combine_sets<19, MgpuSetOpUnion, unsigned, less<unsigned>>,
    (void*)combine_sets<11, MgpuSetOpIntersection, Cell, RowMajor>,
    (void*)scan<15, Ranked<double>, Lowest<double>>,
    (void*)reduce<20, Ranked<int>, Lowest<int>>,
    (void*)reduce_rows<13, true, Ranked<float>, Lowest<float>>,
    (void*)reduce_rows<7, false, Moments, Pool>,
#endif
};
