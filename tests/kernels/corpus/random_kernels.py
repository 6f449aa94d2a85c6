"""Prints CUDA kernels of random statements, for idioms of ptxas that the tuning libraries lack.

Usage: random_kernels.py SEED
They compute nothing of use, and are never run.
"""

import random
import re
import sys

PRELUDE = """#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <cstdio>
#define INLINE __device__ __forceinline__
template <class K, class V> struct Pair { K key; V value; };
struct Divisor { unsigned long long multiplier; unsigned shift, divisor; };
struct Sizes { int i[8]; long long l[4]; float f[4]; double d[2]; Divisor by[2]; bool b[2]; };
struct alignas(64) Arguments { Sizes sizes; int *i[2]; long long *l[2]; float *f[2]; double *d[2]; };
struct Large { double d[6]; long long l; float f; int i; };
template <class K, class V> INLINE Pair<K, V> least(Pair<K, V> a, Pair<K, V> b) {
    if (a.value < b.value)
        return a;
    if (b.value < a.value)
        return b;
    if (a.key < b.key)
        return a;
    return b;
}
template <class K, class V> INLINE Pair<K, V> most(Pair<K, V> a, Pair<K, V> b) {
    if (b.value > a.value || (a.value == b.value && b.key < a.key))
        return b;
    return a;
}
INLINE unsigned long long quotient(unsigned long long n, const Divisor &by) {
    if (by.multiplier)
        n = __umul64hi(n + 1, by.multiplier);
    return n >> by.shift;
}
INLINE void copy_if(void *to, const void *from, bool is_inside) {
#if __CUDA_ARCH__ >= 800
    unsigned shared = __cvta_generic_to_shared(to);
    asm volatile("{ .reg .pred p; setp.ne.b32 p, %0, 0; @p cp.async.cg.shared.global [%1], [%2], 16; }"
                 :: "r"((int)is_inside), "r"(shared), "l"(from));
    asm volatile("cp.async.commit_group;");
    asm volatile("cp.async.wait_group 1;");
#endif
}
INLINE float load_if(const float *from, bool is_inside) {
    float value = 0;
    asm volatile("{ .reg .pred p; setp.ne.b32 p, %2, 0; @p ld.global.f32 %0, [%1]; }"
                 : "+f"(value) : "l"(from), "r"((int)is_inside));
    return value;
}
INLINE unsigned in_cluster(int axis) {
    unsigned place = 0;
#if __CUDA_ARCH__ >= 900
    if (axis == 0)
        asm volatile("mov.u32 %0, %%cluster_ctaid.x;" : "=r"(place));
    else if (axis == 1)
        asm volatile("mov.u32 %0, %%cluster_ctaid.y;" : "=r"(place));
    else if (axis == 2)
        asm volatile("mov.u32 %0, %%clusterid.x;" : "=r"(place));
    else
        asm volatile("mov.u32 %0, %%cluster_nctaid.x;" : "=r"(place));
#endif
    return place;
}
INLINE void meet_cluster() {
#if __CUDA_ARCH__ >= 900
    asm volatile("barrier.cluster.arrive.relaxed.aligned;");
    asm volatile("barrier.cluster.wait.aligned;");
#endif
}
__device__ __noinline__ Large turn(Large in, double by) {
    for (int k = 0; k < 6; k++)
        in.d[k] = in.d[(k + 2) % 6] / by - in.f;
    return in;
}
"""

# In a pattern, a capital letter stands for a variable of a type, and the rest for what `fill` lists.
TYPES = {"I": "int", "L": "long long", "F": "float", "D": "double"}
INTEGER = [
    "$I = $I * $i + $I;",
    "$I = ($I + $n) / $p * $p;",
    "$I = min($I, $i - $I);",
    "$I += $I / $i;",
    "$I = $I % $i + ($I >> $s & $n);",
    "$I = ($I ^ $I << $s) & $m | $I & $n;",
    "$I += __popc($I & $I) + __clz($I);",
    "$I = $c ? $I + $n : $I;",
    "$I += ($c) + ($c) * $p;",
    "$L = $L * $l + $I;",
    "$L = min($L, $L + $n);",
    "$L = max($L - $l, (long long)$I);",
    "$L += quotient($L, a.sizes.by[$b]);",
    "$L = $c ? $L : $L + $I;",
    "$I = $L >> $s;",
    "$I += in_cluster($q);",
]
FLOAT = [
    "$F = $F * $f + $F;",
    "$F = fmaxf($F, $F - $f);",
    "$F = exp2f($F - $F) * $F;",
    "$F = $F / ($F + $n);",
    "$F = rsqrtf($F + $f) * sqrtf($F);",
    "$F = $c ? $F : -$F * $I;",
    "$F += __bfloat162float(((__nv_bfloat16 *)a.f[$b])[$I]);",
    "((__half2 *)a.f[$b])[$I] = __floats2half2_rn($F, $F * $F);",
    "$D = $D * $D - $D * $d;",
    "$D = $D * $D - $D * $D;\n$D = $D * $D - $D * $D;\n$D += $D * $D;",
    "$F = $F * $F - $F * $F;\n$F = $F * $F + $F;",
    "((__nv_bfloat16 *)a.f[$b])[$I] = $F * $F;\n((__nv_bfloat16 *)a.f[$b])[$L] = $F - $F;",
    "{ __nv_bfloat162 two = ((__nv_bfloat162 *)a.f[$b])[$I];\n$F += float(two.x);\n$F *= float(two.y); }",
    "$D = $D / ($D + $D);",
    "$D = sqrt($D * $D + $D * $D);",
    "$D += $D * (1 / $D);",
    "$D = fmin(fabs($D), -$D + $F);",
    "$I += $D * $n;",
]
RARE = [
    "$L = $L / $l;",
    "{ Large r = turn({{$D, $D, $D, $D, $D, $D}, $L, $F, $I}, $D);\n$D = r.d[1] + r.d[4]; }",
    'if ($c && $c)\nprintf("%d %f", $I, $D);',
    "meet_cluster();",
    "if ($c && $c)\nreturn;",
]
MEMORY = [
    "$V += a.$t[$b][$I + $n];",
    "a.$t[$b][$L + threadIdx.x] = $V;",
    "tile_$t[$I & 255] = $V;\n__syncthreads();\n$V += tile_$t[threadIdx.x + $s];",
    "$V += __shfl_xor_sync(~0u, $V, $p);",
    "$I += __ballot_sync(~0u, $c) & $I;",
    "if (__all_sync(~0u, $c))\n$I += atomicAdd(a.i[$b] + $I, $I);",
    "while (__any_sync(~0u, ($I = ((volatile int *)a.i[$b])[$L]) == $n))\n__nanosleep($p);",
    "copy_if(tile_d + $I * 2, a.d[$b] + $L, $c);",
    "#pragma unroll\nfor (int k = 0; k < $u; k++)\n$F += load_if(a.f[$b] + $l * k + $I, $I + k * $p < $i && $c);",
    "#pragma unroll\nfor (int k = 0; k < $u; k++)\nif (FULL || threadIdx.x + k * 128 < $i)\n$V += a.$t[$b][$l + threadIdx.x + k * 128];",
    "#pragma unroll\nfor (int k = 0; k < $u; k++) {\nint at = threadIdx.x + k * 128;\nif (FULL || at < $i)\na.$t[$b][at < $i ? $l + at : $i - at] = tile_$t[at];\n}",
    "#pragma unroll\nfor (int k = 1; k < 32; k *= 2) {\nauto other = __shfl_up_sync(~0u, $v, k);\nif (threadIdx.x % 32 >= k)\n$v += other;\n}",
    "#pragma unroll\nfor (int k = 1; k < 32; k *= 2) {\nPair<$K, $T> other{__shfl_down_sync(~0u, $k, k), __shfl_down_sync(~0u, $v, k)};\nif (threadIdx.x % 32 + k <= $i) {\nother = $o({$k, $v}, other);\n$k = other.key, $v = other.value;\n}\n}",
    "#pragma unroll\nfor (int k = 0; k < $u; k++) {\nauto best = $o<$K, $T>({$k, $v}, {$K($l + k * 128), a.$t[$b][$l + k * 128]});\n$k = best.key, $v = best.value;\n}",
    "for (int k = threadIdx.x; k < $i; k += 128)\n$V += a.$t[$b][k];",
    "for (int low = 0, high = $i; low < high;) {\n$j = (low + high) / 2;\nif (tile_$t[$j] < $v)\nlow = $j + 1;\nelse\nhigh = $j;\n}",
]
TESTS = ["$I < $i", "$I == $n", "$I & $p", "$L < $l", "$L != $L", "$F < $F", "$D >= $D", "$I > $I"]
UNIFORM_TESTS = ["a.sizes.b[$b]", "blockIdx.x < $i", "a.f[$b] != nullptr", "threadIdx.x < 32"]


def fill(pattern):
    kind, key = random.choice("ILFD"), random.choice("IL")
    # These are the same throughout one pattern.
    fixed = {
        "t": kind.lower(),
        "T": TYPES[kind],
        "K": {"I": "int", "L": "Long"}[key],
        "v": f"{kind.lower()}{random.randrange(3)}",
        "k": f"{key.lower()}3",
        "j": f"i{random.randrange(3)}",
        "o": random.choice(["least", "most"]),
    }

    def one(found):
        letter = kind if found[1] == "V" else found[1]
        if letter in fixed:
            return fixed[letter]
        if letter in TYPES:
            return f"{letter.lower()}{random.randrange(4)}"
        if letter in "ilfd":
            return f"a.sizes.{letter}[{random.randrange({'i': 8, 'd': 2}.get(letter, 4))}]"
        if letter == "c":
            return f"({fill(random.choice(TESTS))})"
        numbers = {
            "n": range(1, 100),
            "p": [2, 4, 8, 16],
            "s": range(1, 9),
            "m": [255, 1023, -32, 0x3FFF],
            "b": [0, 1],
            "q": range(4),
            "u": range(3, 9),
        }
        return str(random.choice(numbers[letter]))

    return re.sub(r"\$(\w)", one, pattern)


def block(count, depth, weights):
    lines = []
    for _ in range(count):
        if depth < 2 and random.random() < 0.14:
            test = fill(random.choice(TESTS + UNIFORM_TESTS))
            head = random.choice([f"if ({test})"] * 3 + [fill("for (int n = 0; n < $i; n++)")])
            lines.append(f"{head} {{\n{block(random.randint(1, 4), depth + 1, weights)}\n}}")
            if head.startswith("if") and random.random() < 0.4:
                lines.append(f"else {{\n{block(random.randint(1, 3), depth + 1, weights)}\n}}")
        else:
            patterns = random.choices([INTEGER, FLOAT, MEMORY, RARE], weights)[0]
            lines.append(fill(random.choice(patterns)))
    return "\n".join(lines)


def kernel(number):
    """Its middle is compiled twice, as for a full tile and a partial one."""
    weights = [random.uniform(1, 5), random.uniform(0, 4), random.uniform(2, 5), 0.3]
    names = [(letter.lower(), kind, n) for letter, kind in TYPES.items() for n in range(4)]
    starts = ["threadIdx.x", "blockIdx.x * 128 + threadIdx.x", "a.sizes.{}[1]", "a.{}[0][threadIdx.x]"]
    arrays = [f"__shared__ {kind} tile_{letter.lower()}[1024];" for letter, kind in TYPES.items()]
    grid_constant = random.choice(["", "const __grid_constant__ "])
    parts = [
        f"__global__ void kernel_{number}({grid_constant}Arguments a) {{",
        *arrays,
        *(f"{kind} {it}{n} = {random.choice(starts).format(it)};" for it, kind, n in names),
        "auto tile = [&](auto is_full) __attribute__((always_inline)) {",
        "constexpr bool FULL = decltype(is_full)::value;",
        block(random.randint(4, 9), 0, weights),
        "};",
        "constexpr bool FULL = false;",
        block(random.randint(2, 8), 0, weights),
        f"if ({fill(random.choice(UNIFORM_TESTS))})\ntile(std::true_type());",
        "else\ntile(std::false_type());",
        block(random.randint(1, 6), 0, weights),
        *(f"a.{it}[1][threadIdx.x] = {it}0 + {it}1 + {it}2 + {it}3;" for it in "ilfd"),
        "}",
    ]
    return re.sub(r"(?m)^(?=[a-z]\w*[. ])", "    ", "\n".join(parts))


random.seed(sys.argv[1])
print(PRELUDE + "#include <type_traits>\nusing Long = long long;")
print("\n".join(kernel(number) for number in range(16)))
