// Each access and wait has its own line in its address: 0x100 times the line, and a little more.
// So the instruction itself says which line it came from, whatever any table or `.loc` says.
#define AT(index) (__LINE__ * 64 + (index))

__device__ __forceinline__ void try_until(unsigned barrier, unsigned phase) {
    asm volatile("{\n.reg .pred P;\nL:\nmbarrier.try_wait.parity.shared::cta.b64 P, [%0], %1, 10000000;\n@P bra D;\nbra L;\nD:\n}" ::"r"(barrier), "r"(phase));
}

__device__ __forceinline__ void wait(unsigned base, int word, unsigned phase) {
    try_until(base + 4 * word, phase);
}

template <class T> __device__ __forceinline__ T read(const volatile T *from) {
    return *from;
}

template <class T> __device__ __forceinline__ T fetch(const T *base, int word) {
    return read(base + word);
}

__device__ __forceinline__ void write(volatile float *to, float value) {
    *to = value;
}

__device__ __forceinline__ void put(float *base, int word, float value) {
    write(base + word, value);
}

template <class F> __device__ __forceinline__ void call(F step, int index) {
    step(index);
}

extern "C" {

__global__ void two_waits_in_turn(float *out, const unsigned *bases) {
    const unsigned base = bases[threadIdx.x];
#pragma unroll
    for (int i = 0; i < 3; i++) {
        wait(base, AT(2 * i), i & 1);
        out[AT(i)] = 1;
        wait(base, AT(2 * i), i & 1);
        out[AT(i)] = 2;
    }
}

__global__ void loads_in_turn(float *out, const float *in) {
    in += threadIdx.x, out += threadIdx.x;
#pragma unroll
    for (int i = 0; i < 4; i++) {
        const float a = fetch(in, AT(i));
        const float b = fetch(in, AT(i)) * a;
        put(out, AT(i), a + b);
        put(out, AT(i), a - b);
    }
}

__global__ void two_types(float *out, const float *in, const int *counts) {
    in += threadIdx.x, out += threadIdx.x, counts += threadIdx.x;
#pragma unroll
    for (int i = 0; i < 3; i++) {
        const float a = fetch(in, AT(i));
        const int b = fetch(counts, AT(i));
        out[AT(i)] = a * b;
    }
}

__global__ void roles(float *out, const unsigned *bases, int rounds) {
    const unsigned base = bases[threadIdx.x];
    for (int round = 0; round < rounds; round++) {
#pragma unroll
        for (int stage = 0; stage < 2; stage++) {
            if (threadIdx.x < 32) {
                wait(base, AT(2 * stage), round & 1);
                put(out, AT(stage), round);
            } else {
                wait(base, AT(2 * stage), ~round & 1);
                put(out, AT(stage), fetch(out, AT(stage)) + 1);
            }
        }
    }
    wait(base, AT(0), 0);
    out[AT(0)] = 3;
}
}

// The chain of its load passes `call` twice.
extern "C" __global__ void nested(float *out, const float *in) {
    in += threadIdx.x;
    call([=](int row) {
        call([=](int column) {
            out[threadIdx.x] = in[AT(column)];
        }, row + 1);
    }, 1);
}
