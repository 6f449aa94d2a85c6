// Its code depends on NAP, so only a build with the project's own flags is a twin.
#ifndef NAP
#define NAP 1
#endif

extern "C" __global__ void nap(int *count) {
    *count += 1;
    asm volatile("nanosleep.u32 %0;" ::"n"(NAP) : "memory"); // planted
    *count *= NAP;
}
