// Instructions that the libraries lack on some architecture. The compiler sets bits in them that the
// disassembler does not show, so the decoder's table has to see its words.
//
// Each kernel loads the registers a0 to a7 and d0 to d3, and stores the latter. %0 is a global
// address, and %1 a generic one.
#define KERNEL(name, ptx)                                                                      \
    extern "C" __global__ void name(uint4 *global, uint4 **generic) {                          \
        asm volatile("{ .reg .b32 a<8>, d<4>; .reg .b16 h<2>; .reg .b64 w<4>;"                 \
                     " ld.global.v4.b32 {a0, a1, a2, a3}, [%0];"                               \
                     " ld.global.v4.b32 {a4, a5, a6, a7}, [%0+16];"                            \
                     " ld.global.v4.b32 {d0, d1, d2, d3}, [%0+32];"                            \
                     " mov.b32 {h0, h1}, a0; mov.b64 w0, {d0, d1}; mov.b64 w1, {d2, d3};"      \
                     " mov.b64 w2, {a0, a1}; mov.b64 w3, {a2, a3}; " ptx ";"                   \
                     " st.global.v4.b32 [%0], {d0, d1, d2, d3}; }"                             \
                     :                                                                         \
                     : "l"(global + threadIdx.x), "l"(generic[threadIdx.x])                    \
                     : "memory");                                                              \
    }

#define D2 "{d0, d1}"
#define D4 "{d0, d1, d2, d3}"
#define A1 "{a0}"
#define A2 "{a0, a1}"
#define A4 "{a0, a1, a2, a3}"
#define B1 "{a4}"
#define B2 "{a4, a5}"
#define B4 "{a4, a5, a6, a7}"
#define MMA(name, kind, d, a, b, rest) KERNEL(name, "mma" kind " " d ", " a ", " b ", " d rest)
#define DENSE(name, kind, d, a, b) MMA(name, ".sync.aligned.row.col." kind, d, a, b, "")
#define SPARSE(name, kind, d, a, b) \
    MMA(name, ".sp::ordered_metadata.sync.aligned.row.col." kind, d, a, b, ", a7, 0")
#define HALF(ptx) ptx "; mov.b32 d0, {h1, h1}"
#define WIDE(ptx) ptx "; mov.b64 {d0, d1}, w0; mov.b64 {d2, d3}, w1"

DENSE(mma_f16, "m16n8k8.f16.f16.f16.f16", D2, A2, B1)
DENSE(mma_bf16, "m16n8k16.f32.bf16.bf16.f32", D4, A4, B2)
DENSE(mma_tf32, "m16n8k4.f32.tf32.tf32.f32", D4, A2, B1)
DENSE(mma_s8_small, "m8n8k16.s32.s8.u8.s32", D2, A1, B1)
DENSE(mma_s8, "m16n8k32.s32.s8.u8.s32", D4, A4, B2)
DENSE(mma_s4, "m16n8k64.s32.s4.u4.s32", D4, A4, B2)
DENSE(mma_b1, "m16n8k256.s32.b1.b1.s32.and.popc", D4, A4, B2)
SPARSE(sparse_f16, "m16n8k32.f32.f16.f16.f32", D4, A4, B4)
SPARSE(sparse_tf32, "m16n8k8.f32.tf32.tf32.f32", D4, A2, B2)
SPARSE(sparse_s8_small, "m16n8k32.s32.s8.s8.s32", D4, A2, B2)
SPARSE(sparse_s8, "m16n8k64.s32.s8.s8.s32", D4, A4, B4)
KERNEL(mma_f64, WIDE("mma.sync.aligned.m8n8k4.row.col.f64.f64.f64.f64 {w0, w1}, {w2}, {w3}, {w0, w1}"))
KERNEL(transpose, "movmatrix.sync.aligned.m8n8.trans.b16 d0, a0")

KERNEL(add_f32, "atom.global.add.f32 d0, [%0], a0; atom.add.f32 d1, [%1], a1")
KERNEL(add_f16x2, "atom.global.add.noftz.f16x2 d0, [%0], a0; red.add.noftz.f16x2 [%1], a1")
KERNEL(add_f64, WIDE("atom.global.add.f64 w0, [%0], w2; atom.add.f64 w1, [%1], w3"))
KERNEL(narrow_f64, HALF("cvt.rn.f16.f64 h1, w2"))
KERNEL(widen_f16, WIDE("cvt.f64.f16 w0, h0"))
KERNEL(generic_mbarrier, WIDE("mbarrier.init.b64 [%1], a0; mbarrier.arrive.b64 w0, [%1];"
                              " mbarrier.arrive_drop.noComplete.b64 w1, [%1], a1;"
                              " cp.async.mbarrier.arrive.b64 [%1]"))
KERNEL(shared_mbarrier, WIDE("mbarrier.init.shared.b64 [a2], a0; mbarrier.arrive.shared.b64 w0, [a2];"
                             " mbarrier.arrive_drop.noComplete.shared.b64 w1, [a2], a1;"
                             " cp.async.mbarrier.arrive.shared.b64 [a2]"))

#if __CUDA_ARCH__ >= 890
DENSE(mma_f8, "m16n8k32.f32.e4m3.e5m2.f32", D4, A4, B2)
DENSE(mma_f8_to_f16, "m16n8k32.f16.e5m2.e4m3.f16", D2, A4, B2)
SPARSE(sparse_f8, "m16n8k64.f32.e4m3.e5m2.f32", D4, A4, B4)
KERNEL(pack_f8, HALF("cvt.rn.satfinite.e4m3x2.f32 h1, a0, a1"))
KERNEL(unpack_f8, "cvt.rn.f16x2.e5m2x2 d0, h0")
#endif

#if __CUDA_ARCH__ >= 900
KERNEL(add_v4, "atom.global.v4.f32.add " D4 ", [%0], " A4 "; red.global.v2.bf16x2.max.noftz [%0+64], " A2)
KERNEL(between_halves, HALF("cvt.rn.bf16.f16 h1, h0"))
#endif

#ifdef __CUDA_ARCH_FEAT_SM120_ALL
#define SCALES ", a6, {0, 0}, a7, {0, 0}"
#define SCALED(name, kind) MMA(name, ".sync.aligned.row.col.block_scale." kind, D4, A4, B2, SCALES)
#define SPARSE_SCALED(name, kind) \
    MMA(name, ".sp::ordered_metadata.sync.aligned.row.col.block_scale." kind, D4, A4, B4, ", a5, 0" SCALES)
DENSE(mma_f6, "m16n8k32.kind::f8f6f4.f32.e3m2.e2m3.f32", D4, A4, B2)
SPARSE(sparse_f6, "m16n8k64.kind::f8f6f4.f32.e2m1.e3m2.f32", D4, A4, B4)
SCALED(scaled_f8, "m16n8k32.kind::mxf8f6f4.scale_vec::1X.f32.e4m3.e3m2.f32.ue8m0")
SCALED(scaled_f4, "m16n8k64.kind::mxf4nvf4.scale_vec::4X.f32.e2m1.e2m1.f32.ue4m3")
SPARSE_SCALED(sparse_scaled_f8, "m16n8k64.kind::mxf8f6f4.scale_vec::1X.f32.e3m2.e5m2.f32.ue8m0")
SPARSE_SCALED(sparse_scaled_f4, "m16n8k128.kind::mxf4.scale_vec::2X.f32.e2m1.e2m1.f32.ue8m0")
#endif
