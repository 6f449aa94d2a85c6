"""Triton and Gluon kernels of the hang trial: triton_kernels.py CUBIN ARCH KERNEL."""

import sys
from pathlib import Path

import triton
import triton.language as tl
from triton.backends.compiler import GPUTarget
from triton.compiler import ASTSource
from triton.experimental import gluon
from triton.experimental.gluon import language as gl
from triton.experimental.gluon._runtime import GluonASTSource
from triton.experimental.gluon.language.nvidia.hopper import mbarrier


@triton.jit
def weight_gradient(rows, total, lock):
    columns = tl.arange(0, 128)
    part = tl.load(rows + tl.program_id(0) * 128 + columns)
    while tl.atomic_cas(lock, 0, 1) == 1:  # @gradient_lock
        pass
    tl.store(total + columns, tl.load(total + columns) + part)
    tl.debug_barrier()
    tl.atomic_xchg(lock, 0)  # @gradient_unlock


@triton.jit
def normalize(x, total, arrived):
    at = x + tl.program_id(0) * 512 + tl.arange(0, 512)
    values = tl.load(at)
    tl.atomic_add(total, tl.sum(values))
    tl.atomic_add(arrived, 1, sem="release")  # @summed
    # The line table puts this loop on its second line.
    while tl.load(arrived, volatile=True) < tl.num_programs(0):
        pass  # @all_summed
    tl.store(at, values - tl.load(total, volatile=True))


@triton.jit
def all_reduce(own, peers, out, own_signals, peer_signals, epoch):
    block = tl.program_id(0)
    at = block * 128 + tl.arange(0, 128)
    tl.atomic_xchg(peer_signals + block, epoch, sem="release", scope="sys")
    while tl.atomic_add(own_signals + block, 0, sem="acquire", scope="sys") != epoch:  # @peer_ready
        pass
    tl.store(out + at, tl.load(own + at) + tl.load(peers + at))


@gluon.jit
def put(source, ring, step):
    tiles, full, empty = ring
    layout: gl.constexpr = gl.BlockedLayout([1], [32], [4], [0])
    mbarrier.wait(empty.index(step % 2), (step // 2 & 1) ^ 1)  # @slot_empty
    tiles.index(step % 2).store(gl.load(source + step * 128 + gl.arange(0, 128, layout)))
    mbarrier.arrive(full.index(step % 2))


@gluon.jit
def load_ahead(k, v, keys, values, steps, ahead):
    for step in range(steps + ahead):
        if step < steps:
            put(k, keys, step)
        if step >= ahead:
            put(v, values, step - ahead)


@gluon.jit
def accumulate(out, keys, values, steps):
    layout: gl.constexpr = gl.BlockedLayout([1], [32], [4], [0])
    total = gl.zeros([128], gl.float32, layout)
    for step in range(steps):
        slot = step % 2
        mbarrier.wait(keys[1].index(slot), step // 2 & 1)
        score = keys[0].index(slot).load(layout)
        mbarrier.wait(values[1].index(slot), step // 2 & 1)  # @values_full
        total += score * values[0].index(slot).load(layout)
        mbarrier.arrive(keys[2].index(slot))
        mbarrier.arrive(values[2].index(slot))
    gl.store(out + gl.program_id(0) * 128 + gl.arange(0, 128, layout), total)


@gluon.jit
def make_ring():
    plain: gl.constexpr = gl.SwizzledSharedLayout(1, 1, 1, [0])
    tiles = gl.allocate_shared_memory(gl.float32, [2, 128], plain)
    full = gl.allocate_shared_memory(gl.int64, [2, 1], mbarrier.MBarrierLayout())
    empty = gl.allocate_shared_memory(gl.int64, [2, 1], mbarrier.MBarrierLayout())
    for slot in gl.static_range(2):
        mbarrier.init(full.index(slot), count=1)
        mbarrier.init(empty.index(slot), count=1)
    return tiles, full, empty


@gluon.jit
def attention(k, v, out, steps, ahead):
    keys = make_ring()
    values = make_ring()
    consumer = (out, keys, values, steps)
    producer = (k, v, keys, values, steps, ahead)
    gl.warp_specialize([(accumulate, consumer), (load_ahead, producer)], [4], [40])


# Each kernel's types of argument, and its warps.
KERNELS = {
    "weight_gradient": ("*fp32 *fp32 *i32", 4),
    "normalize": ("*i32 *i32 *i32", 16),
    "all_reduce": ("*fp32 *fp32 *fp32 *i32 *i32 i32", 4),
    "attention": ("*fp32 *fp32 *fp32 i32 i32", 4),
}


def write_cubin(cubin, arch, kernel, types, warps, **constants):
    kind = GluonASTSource if kernel.is_gluon() else ASTSource
    source = kind(kernel, dict(zip(kernel.arg_names, types, strict=True)), constants)
    target = GPUTarget("cuda", int(arch.removeprefix("sm_").rstrip("a")), 32)
    compiled = triton.compile(source, target=target, options={"num_warps": warps})
    Path(cubin).write_bytes(compiled.asm["cubin"])


def main(cubin, arch, name):
    types, warps = KERNELS[name]
    write_cubin(cubin, arch, globals()[name], types.split(), warps)


if __name__ == "__main__":
    main(*sys.argv[1:])
