// A long run of one instruction, which a test overwrites with words of its own.
extern "C" __global__ void filler() {
#pragma unroll
    for (int i = 0; i < 3000; i++) asm volatile("pmevent 1;");
}
