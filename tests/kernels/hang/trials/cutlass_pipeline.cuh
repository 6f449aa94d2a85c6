// What the kernels on CUTLASS's pipelines share.
#pragma once
#include "cutlass/arch/barrier.h"
#include "cutlass/cutlass.h"
#include "cutlass/pipeline/sm90_pipeline.hpp"
#include "mbarrier.cuh"

using cutlass::arch::NamedBarrier;
using Alone = cute::Shape<cute::_1, cute::_1, cute::_1>;
constexpr int TILE = 128;

// CUTLASS's barriers have no constructor, so they can't be variables.
template <class Storage>
__device__ Storage &shared_storage() {
  __shared__ alignas(16) char bytes[sizeof(Storage)];
  return *reinterpret_cast<Storage *>(bytes);
}

// Warp group 0 loads, and warp group 1 consumes.
template <class Pipeline>
__device__ typename Pipeline::Params tma_params(uint32_t bytes) {
  typename Pipeline::Params params;
  params.transaction_bytes = bytes;
  params.role = threadIdx.x < 128 ? Pipeline::ThreadCategory::Producer : Pipeline::ThreadCategory::Consumer;
  params.is_leader = threadIdx.x == 0;
  params.num_consumers = 128;
  return params;
}
