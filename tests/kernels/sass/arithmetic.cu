// Integer functions that are built twice: into kernels, whose machine code pcmap evaluates, and into
// a host program, which prints the truth. It reads lines of `a b c`, and prints `name result`.
typedef unsigned u32;
typedef long long i64;
typedef unsigned long long u64;

#ifdef __CUDACC__
#define PURE static __device__ __forceinline__
#define APART static __device__ __noinline__
#else
#include <cstdio>
#define PURE static
#define APART static
typedef unsigned __int128 u128;
PURE u32 __popc(u32 x) { return __builtin_popcount(x); }
PURE u32 __clz(u32 x) { return x ? __builtin_clz(x) : 32; }
PURE u32 __clzll(u64 x) { return x ? __builtin_clzll(x) : 64; }
PURE u32 __ffs(u32 x) { return __builtin_ffs(x); }
PURE u32 __umulhi(u32 x, u32 y) { return (u64)x * y >> 32; }
PURE int __mulhi(int x, int y) { return (i64)x * y >> 32; }
PURE u64 __umul64hi(u64 x, u64 y) { return (u128)x * y >> 64; }
PURE u32 __funnelshift_l(u32 low, u32 high, u32 n) { return ((u64)high << 32 | low) << n % 32 >> 32; }
PURE u32 __funnelshift_rc(u32 low, u32 high, u32 n) { return ((u64)high << 32 | low) >> (n < 32 ? n : 32); }
PURE u32 __brev(u32 x) {
    u32 reversed = 0;
    for (int i = 0; i < 32; i++) reversed |= (x >> i & 1) << (31 - i);
    return reversed;
}
PURE u32 __byte_perm(u32 x, u32 y, u32 selector) {
    u32 picked = 0;
    for (int i = 0; i < 4; i++) picked |= (u32)(((u64)y << 32 | x) >> 8 * (selector >> 4 * i & 7) & 255) << 8 * i;
    return picked;
}
PURE u32 __usad(u32 x, u32 y, u32 z) { return (x > y ? x - y : y - x) + z; }
PURE u32 __sad(int x, int y, u32 z) { return (x > y ? x - y : y - x) + z; }
// Of a signed T the parts are signed too.
template <class T> PURE T part(T x, int bits, int index) { return (T)((u32)x << (32 - bits * (index + 1))) >> (32 - bits); }
template <class T> PURE T dot(T x, T y, T sum, int count, int first) {
    for (int i = 0; i < count; i++) sum += part(x, 32 / count, i) * part(y, 8, first + i);
    return sum;
}
template <class T> PURE T __dp4a(T x, T y, T z) { return dot(x, y, z, 4, 0); }
template <class T> PURE T __dp2a_lo(T x, T y, T z) { return dot(x, y, z, 2, 0); }
template <class T> PURE T __dp2a_hi(T x, T y, T z) { return dot(x, y, z, 2, 2); }
#endif

template <class T> PURE T least(T x, T y) { return x < y ? x : y; }
template <class T> PURE T most(T x, T y) { return x > y ? x : y; }
PURE u64 pair(u32 high, u32 low) { return (u64)high << 32 | low; }
APART u64 mix(u64 x, u32 y) { return x * 0x9e3779b97f4a7c15 ^ y; }

PURE u64 rounds(u64 x, u32 count) {
#pragma unroll 1
    for (u32 i = 0; i < count; i++) x = x & 1 ? 3 * x + i : x >> 1;
    return x;
}

// Enough predicates at once that ptxas moves them as bits of a register.
PURE u32 flags(u32 bits, u32 x, u32 y) {
    for (int i = 0; i < 16; i++) x = bits >> i & 1 ? x * 3 + y : x;
    return x;
}

// Those whose names start with `flow` branch or call. x, y and z are the low halves of a, b and c.
#define FUNCTIONS(F)                                                                              \
    F(add, pair(x + y + z, x - y - 7))                                                            \
    F(add_wide, a + b + c)                                                                        \
    F(subtract_wide, a - b - 4)                                                                   \
    F(negate_wide, -a ^ (5 - c))                                                                  \
    F(multiply, pair(x * y + z, x * 12 - z))                                                      \
    F(multiply_wide, a * b + c)                                                                   \
    F(widening, ((u64)x * y + c) ^ ((i64)(int)y * (int)z + a))                                    \
    F(high_halves, pair(__umulhi(x, y) + z, __mulhi(y, z)))                                       \
    F(high_wide, __umul64hi(a, b))                                                                \
    F(element, a + 8 * b)                                                                         \
    F(element_signed, a + 4 * (i64)(int)y)                                                        \
    F(element_before, a - 16 * b + ((u64)z << 3))                                                 \
    F(scaled, pair(x + (y << 5), z - (x << 2)))                                                   \
    F(divide, pair(x / 7 + y % 10, (int)z / 12 + (int)y / 8))                                     \
    F(divide_wide, a / 1000 + (i64)b / 6)                                                         \
    F(shift, pair(x << (y & 31) ^ z >> (x & 31), (int)z >> (y & 31)))                             \
    F(shift_wide, a << (z & 63) ^ b >> (x & 63) ^ (i64)c >> (y & 63))                             \
    F(shift_fixed, a << 13 ^ b >> 45 ^ (i64)c >> 7)                                               \
    F(funnel, pair(__funnelshift_l(x, y, z), __funnelshift_rc(x, y, z & 63)))                     \
    F(logic, (a & ~b | c) ^ (b | 0xf0f0) & ~c)                                                    \
    F(compare, (x < y) + 2 * ((int)x >= (int)z) + 4 * (y == z) + 8 * ((x & y) != 0))              \
    F(compare_wide, (a < b) + 2 * ((i64)a > (i64)c) + 4 * (b != c) + 8 * (a <= 0xfffffffe) + 16 * ((i64)b >= -5)) \
    F(combine, ((x < y) & (y < z) | (x == z)) != ((int)y < 0) ? a : b)                            \
    F(choose, (x & 4 ? 0xffffffff : b) + (y & 1 ? c : -3))                                        \
    F(bounds, pair(least(x, y) + most<int>(y, z), most(least<int>(x + y, z), 9)))                 \
    F(bounds_of_three, pair(least(least(x, y), z), most<int>(most<int>(x, y), z)))                \
    F(bounds_wide, least(a, b) ^ most<i64>(b, c))                                                 \
    F(magnitude, pair((int)x < 0 ? -x : x, y))                                                    \
    F(narrow, (i64)(signed char)x + (short)y + (unsigned char)(z >> 16) + (short)(x >> 16))       \
    F(fields, pair((int)(x << 7) >> 19, y & (1u << (z & 31)) - 1))                                \
    F(bytes, pair(__byte_perm(x, y, z), __byte_perm(x, y, 0x6140)))                               \
    F(count, pair(__popc(x) + 64 * __clz(y) + 4096 * __ffs(z), __brev(x) + __clzll(b)))           \
    F(distance, pair(__usad(x, y, z), __sad(y, z, x)))                                            \
    F(dot_bytes, pair(__dp4a(x, y, z), __dp4a((int)y, (int)z, (int)x)))                           \
    F(dot_halves, pair(__dp2a_lo(x, y, z), __dp2a_hi((int)y, (int)z, (int)x)))                    \
    F(constants, pair(0x3c00, 0x12345678) + (x ? 0 : a))                                          \
    F(packed_flags, flags(z, x, y))                                                               \
    F(flow_loop, rounds(a, y & 7) + c)                                                            \
    F(flow_call, mix(a, y) + mix(c, x))

#define DEFINE(name, formula)                  \
    PURE u64 name##_of(u64 a, u64 b, u64 c) {  \
        u32 x = a, y = b, z = c;               \
        return formula;                        \
    }
FUNCTIONS(DEFINE)

#ifdef __CUDACC__
// Arguments are the same for a whole warp, so ptxas computes with them on the uniform datapath.
#define KERNELS(name, formula)                                                                    \
    extern "C" __global__ void name##_uniform(u64 *out, const u64 *in, u64 a, u64 b, u64 c) {     \
        out[threadIdx.x] = name##_of(a, b, c);                                                    \
    }                                                                                             \
    extern "C" __global__ void name##_loaded(u64 *out, const u64 *in, u64 a, u64 b, u64 c) {      \
        int lane = threadIdx.x;                                                                   \
        out[lane] = name##_of(in[3 * lane], in[3 * lane + 1], in[3 * lane + 2]);                  \
    }
FUNCTIONS(KERNELS)
#else
int main() {
    for (u64 a, b, c; scanf("%llu %llu %llu", &a, &b, &c) == 3;) {
#define PRINT(name, formula) printf(#name " %llu\n", name##_of(a, b, c));
        FUNCTIONS(PRINT)
    }
}
#endif
