// One of CUB's device algorithms. A macro says which.
#include <cub/cub.cuh>

struct IsSmall {
    __device__ bool operator()(float value) const { return value < .5f; }
};

struct Descending {
    __device__ bool operator()(long a, long b) const { return a > b; }
};

void run(void *scratch, size_t bytes, void *in, void *out, int *values, int *results, int n) {
#if defined(RADIX_SORT)
    cub::DeviceRadixSort::SortPairs(scratch, bytes, (float *)in, (float *)out, values, results, n);
#elif defined(SCAN)
    cub::DeviceScan::InclusiveSum(scratch, bytes, (double *)in, (double *)out, n);
    cub::DeviceScan::ExclusiveSum(scratch, bytes, values, results, n);
#elif defined(REDUCE)
    cub::DeviceReduce::Sum(scratch, bytes, (float *)in, (float *)out, n);
    cub::DeviceReduce::Max(scratch, bytes, (long *)in, (long *)out, n);
#elif defined(HISTOGRAM)
    cub::DeviceHistogram::HistogramEven(scratch, bytes, (float *)in, results, 129, 0.f, 1.f, n);
#elif defined(SELECT)
    cub::DeviceSelect::If(scratch, bytes, (float *)in, (float *)out, results, n, IsSmall());
    cub::DeviceSelect::Flagged(scratch, bytes, values, (char *)in, (int *)out, results, n);
#elif defined(MERGE_SORT)
    cub::DeviceMergeSort::SortPairs(scratch, bytes, (long *)in, values, n, Descending());
#endif
}
