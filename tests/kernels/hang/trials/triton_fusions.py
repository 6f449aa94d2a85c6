"""Fused Triton and Gluon kernels: triton_fusions.py CUBIN ARCH KERNEL [fixed].

Each hangs unless FIXED is set.
"""

import sys

import triton
import triton.language as tl
from triton.experimental import gluon
from triton.experimental.gluon import language as gl
from triton.experimental.gluon.language.nvidia.hopper import mbarrier, tma
from triton_kernels import write_cubin
from triton_signals import TILES


@triton.jit
def two_layers(x, hidden, out, finished, n, FIXED: tl.constexpr):
    """The first blocks compute 256 hidden values each, and the others reduce 128 each."""
    block, writers = tl.program_id(0), tl.cdiv(n, 256)
    if block < writers:
        wide = block * 256 + tl.arange(0, 256)
        tl.store(hidden + wide, tl.maximum(tl.load(x + wide), 0))
        tl.debug_barrier()
        tl.atomic_add(finished, 1, sem="release")
    else:
        wanted = writers if FIXED else tl.cdiv(n, 128)
        while tl.atomic_add(finished, 0, sem="acquire") < wanted:  # @layer_finished
            pass
        narrow = (block - writers) * 128 + tl.arange(0, 128)
        tl.store(out + block - writers, tl.sum(tl.load(hidden + narrow)))


@triton.jit
def split_keys(keys, lengths, out, splits, FIXED: tl.constexpr):
    """Each block takes the maximum of one sequence, in equal splits."""
    length, lanes = tl.load(lengths + tl.program_id(0)), tl.arange(0, 64)
    size = tl.cdiv(length, splits) if FIXED else length // splits
    best, start = tl.zeros([64], tl.int32), 0
    while start < length:  # @more_keys
        part = tl.load(keys + start + lanes, lanes < size, 0, volatile=True)  # @read_split
        best = tl.maximum(best, part)  # @keep_best
        start += size  # @next_split
    tl.store(out + tl.program_id(0) * 64 + lanes, best)


@triton.jit
def scatter_rows(rows, targets, out, locks, FIXED: tl.constexpr):
    """Each row of the output has a lock. One lock once guarded them all."""
    target, columns = tl.load(targets + tl.program_id(0)), tl.arange(0, 128)
    row = tl.load(rows + tl.program_id(0) * 128 + columns)
    while tl.atomic_cas(locks + target, 0, 1) == 1:  # @row_lock
        pass
    at = out + target * 128 + columns
    tl.store(at, tl.load(at, cache_modifier=".cg") * 0.5 + row)
    tl.debug_barrier()
    tl.atomic_xchg(locks + target if FIXED else locks, 0)


@gluon.jit
def gated_tile(source, out, FIXED: gl.constexpr):
    """One mbarrier covers the loads of a tile and its gate."""
    layout: gl.constexpr = gl.BlockedLayout([1, 1], [1, 32], [4, 1], [1, 0])
    tiles = gl.allocate_shared_memory(gl.float32, [2, 8, 32], source.layout)
    loaded = gl.allocate_shared_memory(gl.int64, [1], mbarrier.MBarrierLayout())
    mbarrier.init(loaded, count=1 if FIXED else 2)
    mbarrier.expect(loaded, 2 * source.block_type.nbytes)
    for half in gl.static_range(2):
        corner = [gl.program_id(0) * 8, half * 32]
        # The line table puts the wait on this load's line.
        tma.async_load(source, corner, loaded, tiles.index(half))  # @both_loaded
    mbarrier.wait(loaded, 0)
    gated = tiles.index(0).load(layout) * tiles.index(1).load(layout)
    rows = gl.program_id(0) * 8 + gl.arange(0, 8, gl.SliceLayout(1, layout))
    gl.store(out + rows, gl.sum(gated, 1))


@gluon.jit
def square_rows(x, result, ready, steps, FIXED: gl.constexpr):
    layout: gl.constexpr = gl.BlockedLayout([1], [32], [4], [0])
    total = gl.zeros([128], gl.float32, layout)
    for step in range(steps):
        row = gl.load(x + step * 128 + gl.arange(0, 128, layout))
        total += row * row
    result.store(total)
    if FIXED:
        mbarrier.arrive(ready)


@gluon.jit
def write_result(out, result, ready):
    layout: gl.constexpr = gl.BlockedLayout([1], [32], [4], [0])
    mbarrier.wait(ready, 0)  # @result_ready
    gl.store(out + gl.program_id(0) * 128 + gl.arange(0, 128, layout), result.load(layout))


@gluon.jit
def late_epilogue(x, out, steps, FIXED: gl.constexpr):
    """warp_specialize returns only when all of its partitions have."""
    result = gl.allocate_shared_memory(gl.float32, [128], gl.SwizzledSharedLayout(1, 1, 1, [0]))
    ready = gl.allocate_shared_memory(gl.int64, [1], mbarrier.MBarrierLayout())
    mbarrier.init(ready, count=1)
    gl.warp_specialize(
        [(square_rows, (x, result, ready, steps, FIXED)), (write_result, (out, result, ready))],
        [4],
        [40],
    )
    if not FIXED:
        mbarrier.arrive(ready)


# Each kernel's types of argument before FIXED, and its warps.
KERNELS = {
    "two_layers": (["*i32", "*i32", "*i32", "*i32", "i32"], 4),
    "split_keys": (["*i32", "*i32", "*i32", "i32"], 2),
    "scatter_rows": (["*fp32", "*i32", "*fp32", "*i32"], 4),
    "gated_tile": ([TILES, "*fp32"], 4),
    "late_epilogue": (["*fp32", "*fp32", "i32"], 4),
}


def main(cubin, arch, name, version=None):
    types, warps = KERNELS[name]
    is_fixed = version == "fixed"
    write_cubin(cubin, arch, globals()[name], [*types, "constexpr"], warps, FIXED=is_fixed)


if __name__ == "__main__":
    main(*sys.argv[1:])
