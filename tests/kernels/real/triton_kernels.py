"""Compiles Triton and Gluon kernels with no GPU, each to NAME.cubin and NAME.ptx.

Usage: triton_kernels.py FOLDER
"""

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
def softmax(x, y, n, BLOCK: tl.constexpr):
    at = tl.program_id(0) * n + tl.arange(0, BLOCK)
    inside = tl.arange(0, BLOCK) < n
    row = tl.load(x + at, mask=inside, other=-float("inf"))
    powers = tl.exp(row - tl.max(row, 0))
    tl.store(y + at, powers / tl.sum(powers, 0), mask=inside)


@triton.jit
def tile(base, row, column, stride, SIZE: tl.constexpr):
    rows = row + tl.arange(0, SIZE)
    return tl.load(base + rows[:, None] * stride + column + tl.arange(0, SIZE)[None, :])


@triton.jit
def locked_sum(a, b, out, lock, n, BLOCK: tl.constexpr):
    left = tile(a, tl.program_id(0) * BLOCK, 0, n, BLOCK)
    right = tile(b, 0, tl.program_id(0) * BLOCK, n, BLOCK)
    product = tl.sum(tl.dot(left, right), 0)
    while tl.atomic_cas(lock, 0, 1) == 1:
        pass
    at = out + tl.arange(0, BLOCK)
    tl.store(at, tl.load(at, volatile=True) + product)
    tl.atomic_xchg(lock, 0)


@triton.jit
def matmul(a, b, c, n, BLOCK: tl.constexpr, SPECIALIZED: tl.constexpr):
    left = tl.make_tensor_descriptor(a, [n, n], [n, 1], [BLOCK, 64])
    right = tl.make_tensor_descriptor(b, [n, n], [n, 1], [BLOCK, 64])
    out = tl.make_tensor_descriptor(c, [n, n], [n, 1], [BLOCK, BLOCK])
    row, column = tl.program_id(0) * BLOCK, tl.program_id(1) * BLOCK
    total = tl.zeros((BLOCK, BLOCK), tl.float32)
    for k in tl.range(0, n, 64, warp_specialize=SPECIALIZED):
        first = left.load([row, k])
        second = right.load([column, k])
        total = tl.dot(first, second.T, total)
    out.store([row, column], total.to(tl.float16))


@gluon.jit
def take(barriers, step):
    mbarrier.wait(barriers.index(step % 2), step // 2 & 1)


@gluon.jit
def stage(source, target, buffer, before, after, n):
    layout: gl.constexpr = gl.BlockedLayout([4], [32], [4], [0])
    at = gl.arange(0, 512, layout)
    for step in range(n):
        take(before, step)
        values = gl.load(source + step * 512 + at, mask=at < n, other=0.0)
        buffer.index(step % 2).store(values)
        mbarrier.arrive(after.index(step % 2), count=1)
        take(after, step)
        gl.store(target + step * 512 + at, buffer.index(step % 2).load(layout))


@gluon.jit
def relay(x, y, n):
    buffer = gl.allocate_shared_memory(gl.float32, [2, 512], gl.SwizzledSharedLayout(1, 1, 1, [0]))
    full = gl.allocate_shared_memory(gl.int64, [2, 1], mbarrier.MBarrierLayout())
    empty = gl.allocate_shared_memory(gl.int64, [2, 1], mbarrier.MBarrierLayout())
    for index in gl.static_range(2):
        mbarrier.init(full.index(index), count=1)
        mbarrier.init(empty.index(index), count=1)
    forth, back = (x, y, buffer, empty, full, n), (y, x, buffer, full, empty, n)
    gl.warp_specialize([(stage, forth), (stage, back)], [4], [80])


def build(name, kernel, arch, pointers, **constants):
    types = {it: "constexpr" if it in constants else "i32" for it in kernel.arg_names} | pointers
    source = (GluonASTSource if kernel is relay else ASTSource)(kernel, types, constants)
    compiled = triton.compile(source, target=GPUTarget("cuda", arch, 32), options={"num_warps": 4})
    stem = Path(sys.argv[1], f"{name}-sm_{arch}a")
    stem.with_suffix(".cubin").write_bytes(compiled.asm["cubin"])
    stem.with_suffix(".ptx").write_text(compiled.asm["ptx"])


halves = dict.fromkeys("abc", "*fp16")
floats = dict.fromkeys("xy", "*fp32")
for sm in (90, 100):
    build("triton-softmax", softmax, sm, floats, BLOCK=1024)
    locked = {"a": "*fp16", "b": "*fp16", "out": "*fp32", "lock": "*i32"}
    build("triton-lock", locked_sum, sm, locked, BLOCK=64)
    build("triton-matmul", matmul, sm, halves, BLOCK=128, SPECIALIZED=sm == 100)
    build("gluon-relay", relay, sm, floats)
