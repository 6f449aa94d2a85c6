#include <cub/device/device_segmented_reduce.cuh>

void run(void *scratch, size_t bytes, double *in, double *sums, cub::KeyValuePair<int, double> *best, int *starts, int n) {
    cub::DeviceSegmentedReduce::Sum(scratch, bytes, in, sums, n, starts, starts + 1);
    cub::DeviceSegmentedReduce::ArgMax(scratch, bytes, in, best, n, starts, starts + 1);
}
