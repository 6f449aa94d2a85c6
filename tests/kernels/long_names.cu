// Kernels whose names are long and nearly alike, beside a library's.
#include <thrust/execution_policy.h>
#include <thrust/for_each.h>

#include <utility>

namespace solver {

template <int Threads, int Rows, bool HasBias, typename Input, typename Output>
struct Backward_pass_kernel_traits {};

template <typename Traits, bool IsLast>
__global__ void backward_pass_channels_last_kernel(float *cells) {
    cells[threadIdx.x] = IsLast;  // 最后一遍把每个单元格都设为一，其余各遍把每个单元格都设为零，不做别的事
}

template <int Bits>
using Traits = Backward_pass_kernel_traits<128, 16 << (Bits >> 2), bool(Bits & 2), float, double>;

template <int... Bits>
void launch(float *cells, std::integer_sequence<int, Bits...>) {
    (backward_pass_channels_last_kernel<Traits<Bits>, bool(Bits & 1)><<<1, 32>>>(cells), ...);
}

void launch_all(float *cells) { launch(cells, std::make_integer_sequence<int, 16>{}); }

}  // namespace solver

void update(float *cells, int count) {
    thrust::for_each_n(thrust::device, cells, count, [] __device__(float &cell) { cell += 1; });
    thrust::for_each_n(thrust::device, cells, count, [] __device__(float &cell) { cell *= 3; });
}
