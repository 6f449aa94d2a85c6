// For the gdb commands: an inline chain, calls three deep, and a name that a shell would choke on.
// Tests find the lines marked `@name` by their marks.
#ifndef STRIDE
#define STRIDE 3
#endif

__device__ __forceinline__ int innermost(volatile int *cell) {
    return *cell;  // @innermost
}

__device__ __forceinline__ int middle(int *cell) {
    return innermost(cell + STRIDE) * 5;  // @middle
}

__device__ __forceinline__ int outermost(int *cell) {
    return middle(cell + 1) ^ 9;  // @outermost
}

__device__ __noinline__ int callee(volatile int *cells) {
    return cells[STRIDE] + 7;  // @callee
}

struct b;
struct x { int cells[64]; };
template <typename T> struct a;

template <typename T, char C> __device__ __noinline__ int f(x &from) {
    int value = callee(from.cells + threadIdx.x);  // @f
    return value * C;
}

__global__ void scene(x *data) {
    int value = f<a<b>, 'c'>(*data);  // @scene
    data->cells[threadIdx.x] = value + outermost(data->cells);  // @chain
}

int main() {
    scene<<<1, 64>>>(nullptr);
}
