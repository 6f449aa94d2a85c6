#include <erfa.h>

// Stands in for the table of leap seconds.
extern "C" __device__ __noinline__ int eraDat(int year, int, int, double, double *seconds) {
    *seconds = year < 2017 ? 36 : 37;
    return year < 1960;
}

// The linker drops every function that no kernel can reach.
__device__ void *functions[] = {
#include <addresses.h>
};

__global__ void almanac(double *dates, int which) {
    dates[threadIdx.x] = reinterpret_cast<double (*)(double)>(functions[which])(dates[threadIdx.x]);
}
