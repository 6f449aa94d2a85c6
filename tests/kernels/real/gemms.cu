// One of CUTLASS's warp-specialized GEMMs, as its builders make it. KIND says which.
#include "cute/tensor.hpp"
#include "cutlass/cutlass.h"
#include "cutlass/device_kernel.h"
#include "cutlass/epilogue/collective/collective_builder.hpp"
#include "cutlass/gemm/collective/collective_builder.hpp"
#include "cutlass/gemm/kernel/gemm_universal.hpp"

using namespace cute;
namespace epilogues = cutlass::epilogue;
namespace gemms = cutlass::gemm;
using Rows = cutlass::layout::RowMajor;
using Columns = cutlass::layout::ColumnMajor;

template <class Arch, class Input, class Tile, class Cluster, class MainSchedule, class EpilogueSchedule>
struct Gemm {
    using Output = cutlass::bfloat16_t;
    using Unit = cutlass::arch::OpClassTensorOp;
    static constexpr int ALIGNMENT = 16 / sizeof(Input);
    using Epilogue = typename epilogues::collective::CollectiveBuilder<
        Arch, Unit, Tile, Cluster, epilogues::collective::EpilogueTileAuto, float, float,
        Output, Rows, 8, Output, Rows, 8, EpilogueSchedule>::CollectiveOp;
    using Stages = gemms::collective::StageCountAutoCarveout<sizeof(typename Epilogue::SharedStorage)>;
    using Main = typename gemms::collective::CollectiveBuilder<
        Arch, Unit, Input, Rows, ALIGNMENT, Input, Columns, ALIGNMENT, float, Tile, Cluster, Stages,
        MainSchedule>::CollectiveOp;
    using Kernel = gemms::kernel::GemmUniversal<Shape<int, int, int, int>, Main, Epilogue>;
};

using Hopper = cutlass::arch::Sm90;
using Blackwell = cutlass::arch::Sm100;
using cooperative = Gemm<Hopper, cutlass::float_e4m3_t, Shape<_256, _128, _128>, Shape<_1, _2, _1>,
                         gemms::KernelTmaWarpSpecializedCooperative, epilogues::TmaWarpSpecializedCooperative>;
using pingpong = Gemm<Hopper, cutlass::bfloat16_t, Shape<_64, _128, _64>, Shape<_2, _1, _1>,
                      gemms::KernelTmaWarpSpecializedPingpong, epilogues::TmaWarpSpecialized>;
using one_sm = Gemm<Blackwell, cutlass::bfloat16_t, Shape<_128, _128, _64>, Shape<_1, _1, _1>,
                    gemms::KernelTmaWarpSpecialized1SmSm100, epilogues::TmaWarpSpecialized1Sm>;
using two_sms = Gemm<Blackwell, cutlass::float_e4m3_t, Shape<_256, _256, _128>, Shape<_2, _1, _1>,
                     gemms::KernelTmaWarpSpecialized2SmSm100, epilogues::TmaWarpSpecialized2Sm>;

void *entry() {
    return (void *)cutlass::device_kernel<KIND::Kernel>;
}
