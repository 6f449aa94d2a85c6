// One kernel for each PTX instruction that waits, signals or touches memory in a way of its own.
// The name says what it does, and the decoder's tests expect to find just that in its code.
//
// %0 is a 32-bit result and %1 a 64-bit one. %2 and %3 are shared addresses, %4 a global or
// generic one, %5 a number, and `q` a predicate.
#define KERNEL(name, ptx)                                                                     \
    extern "C" __global__ void name(unsigned *out, long *wide, char *global, unsigned first,  \
                                    unsigned second, unsigned number) {                       \
        unsigned result = number;                                                             \
        long state = (long)wide;                                                              \
        asm volatile("{ .reg .pred q; setp.eq.u32 q, %5, 1; " ptx "; @q add.u32 %0, %0, 1; }" \
                     : "+r"(result), "+l"(state)                                              \
                     : "r"(first + SPREAD), "r"(second), "l"(global + SPREAD), "r"(number)    \
                     : "memory");                                                             \
        *out = result + state + (state >> 32);                                                \
    }

// Addresses that differ from lane to lane give other encodings than uniform ones.
#ifndef SPREAD
#define SPREAD 0
#endif

KERNEL(load_global_1_plain, "ld.global.u8 %0, [%4+3]")
KERNEL(load_global_2_constant, "ld.global.nc.s16 %0, [%4]")
KERNEL(load_global_4_system, "ld.volatile.global.u32 %0, [%4]")
KERNEL(load_global_8_gpu, "ld.relaxed.gpu.global.u64 %1, [%4]")
KERNEL(load_generic_4_sm, "ld.relaxed.cta.u32 %0, [%4+-4]")
KERNEL(load_shared_8, "ld.volatile.shared.u64 %1, [%2+8]")
KERNEL(store_global_8_system, "st.relaxed.sys.global.u64 [%4], %1")
KERNEL(store_generic_2_plain, "st.u16 [%4], %0")
KERNEL(store_shared_16, "st.shared.v4.u32 [%2], {%0, %3, %5, %0}")
KERNEL(atomic_global_4_add, "atom.global.add.u32 %0, [%4], %5")
KERNEL(atomic_global_8_cas, "atom.global.cas.b64 %1, [%4], %1, 7")
KERNEL(atomic_global_4_inc, "atom.global.inc.u32 %0, [%4], %5")
KERNEL(atomic_global_8_max, "atom.global.max.s64 %1, [%4], %1")
KERNEL(atomic_generic_4_exch, "atom.exch.b32 %0, [%4], %5")
KERNEL(atomic_generic_4_cas, "atom.cas.b32 %0, [%4], %3, %5")
KERNEL(atomic_shared_4_cas, "atom.shared.cas.b32 %0, [%2], %3, %5")
KERNEL(atomic_shared_8_exch, "atom.shared.exch.b64 %1, [%2], %1")
KERNEL(atomic_shared_4_dec, "atom.shared.dec.u32 %0, [%2], %5")
KERNEL(atomic_shared_4_count, "red.shared.add.u32 [%2], 1")
KERNEL(atomic_global_8_or, "red.global.or.b64 [%4], %1")
KERNEL(atomic_global_8_add, ".reg .f64 d; mov.b64 d, %1; red.global.add.f64 [%4], d")
KERNEL(barrier_sync, "bar.sync 3, 96")
KERNEL(barrier_sync_registers, "bar.sync %3, %5")
KERNEL(barrier_arrive, "bar.arrive 2, %5")
KERNEL(barrier_reduce, "bar.red.popc.u32 %0, 1, q")
KERNEL(sleep, "nanosleep.u32 %5")
KERNEL(fence, "fence.sc.sys")
KERNEL(texture_fetch, ".reg .b32 x, y, z; tex.1d.v4.u32.s32 {%0, x, y, z}, [%1, {%2}]")
KERNEL(texture_gather, ".reg .b32 x, y, z; tld4.r.2d.v4.u32.f32 {%0, x, y, z}, [%1, {%2, %3}];"
                       " lop3.b32 %0, %0, x, y, 0x96")
KERNEL(texture_level, ".reg .b32 x, y, z; tex.level.3d.v4.u32.f32 {x, %0, y, z}, [%1, {%2, %3, %5, %5}], %0")
KERNEL(texture_query, "txq.width.b32 %0, [%1]")
KERNEL(surface_load, "suld.b.2d.b32.trap {%0}, [%1, {%2, %3}]")
KERNEL(surface_store, "sust.b.1d.b64.clamp [%1, {%2}], {%1}")
KERNEL(prefetch, "prefetch.global.L2 [%4]")

#if __CUDA_ARCH__ >= 800
KERNEL(copy_16, "cp.async.cg.shared.global [%2+32], [%4+64], 16")
KERNEL(copy_4, "cp.async.ca.shared.global [%2], [%4], 4")
KERNEL(copies_wait, "cp.async.ca.shared.global [%2], [%4], 8; cp.async.wait_all")
KERNEL(mbarrier_arrive_one, "mbarrier.arrive.shared.b64 %1, [%2]")
KERNEL(mbarrier_on_copies, "cp.async.mbarrier.arrive.noinc.shared.b64 [%2]")
#endif

#if __CUDA_ARCH__ >= 900
KERNEL(mbarrier_init, "mbarrier.init.shared.b64 [%2+8], %5")
KERNEL(mbarrier_arrive_count, "mbarrier.arrive.shared.b64 _, [%2], %5")
KERNEL(mbarrier_arrive_one_remote, "mbarrier.arrive.shared::cluster.b64 _, [%2]")
KERNEL(mbarrier_arrive_count_drop, "mbarrier.arrive_drop.shared.b64 _, [%2], %5")
KERNEL(mbarrier_arrive_count_unfinished, "mbarrier.arrive.noComplete.shared.b64 %1, [%2], %5")
KERNEL(mbarrier_arrive_one_expect, "mbarrier.arrive.expect_tx.shared.b64 _, [%2], %5")
KERNEL(mbarrier_expect, "mbarrier.expect_tx.shared.b64 [%2], %5")
KERNEL(mbarrier_complete, "mbarrier.complete_tx.shared.b64 [%2], %5")
KERNEL(mbarrier_test, "mbarrier.test_wait.parity.shared.b64 q, [%2], %5")
KERNEL(mbarrier_try, "mbarrier.try_wait.shared.b64 q, [%2], %1")
KERNEL(mbarrier_invalidate, "mbarrier.inval.shared.b64 [%2]")
KERNEL(completes_bulk, "cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes [%2], [%4], %5, [%3]")
KERNEL(completes_bulk_multicast, "cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes"
                                 ".multicast::cluster [%2], [%4], %5, [%3], 3")
KERNEL(completes_bulk_shared, "cp.async.bulk.shared::cluster.shared::cta.mbarrier::complete_tx::bytes"
                              " [%2], [%0], %5, [%3]")
KERNEL(completes_tensor, "cp.async.bulk.tensor.2d.shared::cluster.global.mbarrier::complete_tx::bytes"
                         " [%2], [%4, {%5, %0}], [%3]")
KERNEL(completes_tensor_hinted, "cp.async.bulk.tensor.4d.shared::cluster.global.mbarrier::complete_tx::bytes"
                                ".multicast::cluster.L2::cache_hint [%2], [%4, {%5, %0, 1, 2}], [%3], 3, %1")
KERNEL(completes_store, "st.async.shared::cluster.mbarrier::complete_tx::bytes.u64 [%2], %1, [%3]")
KERNEL(completes_reduction, "red.async.relaxed.cluster.shared::cluster.mbarrier::complete_tx::bytes"
                            ".add.u32 [%2], %5, [%3]")
KERNEL(bulk_store, "cp.async.bulk.global.shared::cta.bulk_group [%4], [%2], %5")
KERNEL(bulk_reduce, "cp.reduce.async.bulk.global.shared::cta.bulk_group.add.u32 [%4], [%2], %5")
KERNEL(bulk_tensor_store, "cp.async.bulk.tensor.2d.global.shared::cta.bulk_group [%4, {%5, %0}], [%2]")
KERNEL(bulk_tensor_reduce, "cp.reduce.async.bulk.tensor.1d.global.shared::cta.add.bulk_group [%4, {%5}], [%2]")
KERNEL(tensor_map_publish, "tensormap.cp_fenceproxy.global.shared::cta.tensormap::generic.release.gpu"
                           ".sync.aligned [%4], [%2], 128")
KERNEL(tensor_map_acquire, "fence.proxy.tensormap::generic.acquire.gpu [%4], 128")
KERNEL(cluster_arrive, "barrier.cluster.arrive.relaxed")
KERNEL(cluster_wait, "barrier.cluster.wait")
KERNEL(dependency_wait, "griddepcontrol.wait")
KERNEL(dependency_release, "griddepcontrol.launch_dependents")
KERNEL(load_global_4_multicast, "multimem.ld_reduce.relaxed.sys.global.add.u32 %0, [%4]")
KERNEL(load_global_8_multicast, "multimem.ld_reduce.relaxed.sys.global.min.u64 %1, [%4]")
KERNEL(atomic_global_16_exch, ".reg .b128 v; mov.b128 v, {%1, %4}; atom.global.exch.b128 v, [%4], v;"
                              " mov.b128 {%1, _}, v")

extern "C" __global__ __launch_bounds__(384, 1) void registers_raise() { asm volatile("setmaxnreg.inc.sync.aligned.u32 232;"); }
extern "C" __global__ __launch_bounds__(384, 1) void registers_lower() { asm volatile("setmaxnreg.dec.sync.aligned.u32 24;"); }
#endif

#if __CUDA_ARCH__ >= 1000
KERNEL(bulk_zero, "st.bulk.weak.shared::cta [%2], %1, 0")
KERNEL(store_global_later, "st.async.release.gpu.global.u32 [%4], %5")
KERNEL(atomic_global_later, "red.async.release.gpu.global.add.u64 [%4], %1")
KERNEL(completes_launch_cancel, "clusterlaunchcontrol.try_cancel.async.shared::cta"
                                ".mbarrier::complete_tx::bytes.b128 [%2], [%3]")
#endif

#ifdef __CUDA_ARCH_FEAT_SM100_ALL
KERNEL(tensor_memory_allocate, "tcgen05.alloc.cta_group::1.sync.aligned.shared::cta.b32 [%2], 64")
KERNEL(tensor_memory_free, "tcgen05.dealloc.cta_group::1.sync.aligned.b32 %5, 64")
KERNEL(mbarrier_on_tensor_core, "tcgen05.commit.cta_group::1.mbarrier::arrive::one.shared::cluster.b64 [%2]")
KERNEL(tensor_memory_load, "tcgen05.ld.sync.aligned.32x32b.x1.b32 {%0}, [%5]")
KERNEL(tensor_memory_load_halves, "tcgen05.ld.sync.aligned.16x32bx2.x1.b32 {%0}, [%5], 32")
KERNEL(tensor_memory_store_halves, "tcgen05.st.sync.aligned.16x32bx2.x1.b32 [%5], 32, {%0};"
                                   " tcgen05.wait::st.sync.aligned")
KERNEL(tensor_memory_store, "tcgen05.st.sync.aligned.16x128b.x1.b32 [%5], {%0, %3}")
KERNEL(tensor_memory_copy, "tcgen05.cp.cta_group::1.128x256b [%5], %1")
#endif
