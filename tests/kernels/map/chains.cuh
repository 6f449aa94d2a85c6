// Tests find the lines marked `@name` by their marks, so lines may move freely.
#pragma once

__device__ __forceinline__ int level0(volatile int *cell) {
    return *cell;  // @level0
}

__device__ __forceinline__ int level1(int *cell) {
    return level0(cell + 1) * 3;  // @level1
}

template <int Depth> __device__ __forceinline__ int descend(int *cell) {
    return descend<Depth - 1>(cell) ^ (Depth * 0x1001);  // @descend
}

template <> __device__ __forceinline__ int descend<0>(int *cell) {
    return level1(cell);  // @bottom
}
