#include <cub/device/device_partition.cuh>
#include <cub/device/device_run_length_encode.cuh>

struct IsEven {
    __device__ bool operator()(int value) const { return value % 2 == 0; }
};

void run(void *scratch, size_t bytes, int *in, int *out, int *lengths, int *count, int n) {
    cub::DeviceRunLengthEncode::Encode(scratch, bytes, in, out, lengths, count, n);
    cub::DevicePartition::If(scratch, bytes, in, out, count, n, IsEven());
}
