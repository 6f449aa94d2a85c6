"""Compiles Triton and Gluon kernels with no GPU, each to NAME.cubin and NAME.ptx.

Usage: triton_kernels.py tune|report FOLDER [NAME...]
The corrections were worked out on `tune`. Only `report` counts towards the figures.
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
from triton.experimental.gluon.language.nvidia.hopper import mbarrier, tma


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


@triton.jit
def attend(q, k, v, out, n, SPECIALIZED: tl.constexpr):
    queries = tl.make_tensor_descriptor(q, [n, 64], [64, 1], [128, 64])
    keys = tl.make_tensor_descriptor(k, [n, 64], [64, 1], [64, 64])
    values = tl.make_tensor_descriptor(v, [n, 64], [64, 1], [64, 64])
    query = queries.load([tl.program_id(0) * 128, 0])
    highest = tl.full([128], -float("inf"), tl.float32)
    total = tl.zeros([128, 64], tl.float32)
    for start in tl.range(0, n, 64, warp_specialize=SPECIALIZED):
        scores = tl.dot(query, keys.load([start, 0]).T)
        new = tl.maximum(highest, tl.max(scores, 1))
        weights = tl.exp2(scores - new[:, None]).to(tl.float16)
        total = tl.dot(weights, values.load([start, 0]), total * tl.exp2(highest - new)[:, None])
        highest = new
    rows = tl.program_id(0) * 128 + tl.arange(0, 128)
    tl.store(out + rows[:, None] * 64 + tl.arange(0, 64)[None, :], total, mask=rows[:, None] < n)


@triton.jit
def row_of(base, row, n, BLOCK: tl.constexpr):
    columns = tl.arange(0, BLOCK)
    return tl.load(base + row * n + columns, mask=columns < n, other=0.0).to(tl.float32)


@triton.jit
def normalize(x, y, sums, n, BLOCK: tl.constexpr):
    for row in tl.static_range(2):
        value = row_of(x, tl.program_id(0) * 2 + row, n, BLOCK)
        scale = row_of(y, row, n, BLOCK)
        centred = value - tl.sum(value, 0) / n
        result = tl.cumsum(centred * tl.rsqrt(tl.sum(centred * centred, 0)) * scale, 0)
        tl.atomic_add(sums + tl.arange(0, BLOCK), result, mask=tl.arange(0, BLOCK) < n)
        tl.store(x + row * n + tl.arange(0, BLOCK), result.to(tl.float8e4nv).to(tl.bfloat16))


@gluon.jit
def fetch(source, tiles, full, empty, n):
    for step in range(n):
        mbarrier.wait(empty.index(step % 3), (step // 3 & 1) ^ 1)
        mbarrier.expect(full.index(step % 3), source.block_type.nbytes)
        tma.async_load(source, [step * 32, 0], full.index(step % 3), tiles.index(step % 3))


@gluon.jit
def put(target, tiles, full, empty, n):
    for step in range(n):
        mbarrier.wait(full.index(step % 3), step // 3 & 1)
        tma.async_store(target, [step * 32, 0], tiles.index(step % 3))
        tma.store_wait(0)
        mbarrier.arrive(empty.index(step % 3), count=1)
    mbarrier.wait(empty.index(0), n & 1)


@gluon.jit
def tile_copy(x, y, n):
    layout: gl.constexpr = gl.NVMMASharedLayout(128, 32, rank=2)
    source = tma.make_tensor_descriptor(x, [n * 32, 32], [32, 1], [32, 32], layout)
    target = tma.make_tensor_descriptor(y, [n * 32, 32], [32, 1], [32, 32], layout)
    tiles = gl.allocate_shared_memory(gl.float32, [3, 32, 32], layout)
    full = gl.allocate_shared_memory(gl.int64, [3, 1], mbarrier.MBarrierLayout())
    empty = gl.allocate_shared_memory(gl.int64, [3, 1], mbarrier.MBarrierLayout())
    for index in gl.static_range(3):
        mbarrier.init(full.index(index), count=1)
        mbarrier.init(empty.index(index), count=1)
    roles = (target, tiles, full, empty, n), (source, tiles, full, empty, n)
    gl.warp_specialize([(put, roles[0]), (fetch, roles[1])], [1], [24])


@triton.jit
def gated(value):
    return value * tl.sigmoid(value)


@triton.jit
def persistent(a, b, c, bias, n, SPECIALIZED: tl.constexpr):
    left = tl.make_tensor_descriptor(a, [n, n], [n, 1], [128, 64])
    right = tl.make_tensor_descriptor(b, [n, n], [n, 1], [64, 128])
    out = tl.make_tensor_descriptor(c, [n, n], [n, 1], [128, 128])
    across = tl.cdiv(n, 128)
    first, step = tl.program_id(0), tl.num_programs(0)
    for at in tl.range(first, across * across, step, flatten=True, warp_specialize=SPECIALIZED):
        row, column = at // across * 128, at % across * 128
        total = tl.zeros((128, 128), tl.float32)
        for k in range(0, n, 64):
            total = tl.dot(left.load([row, k]), right.load([k, column]), total)
        total += tl.load(bias + column + tl.arange(0, 128))[None, :]
        out.store([row, column], gated(total).to(tl.bfloat16))


@triton.jit
def route(logits, picks, counts, done, n, EXPERTS: tl.constexpr):
    scores = row_of(logits, tl.program_id(0), n, EXPERTS)
    for rank in tl.static_range(2):
        best = tl.argmax(tl.softmax(scores), 0)
        place = tl.atomic_add(counts + best, 1)
        tl.store(picks + best * n + place, tl.program_id(0) * 2 + rank)
        scores = tl.where(tl.arange(0, EXPERTS) == best, -float("inf"), scores)
    tl.atomic_add(done, 1, sem="release")
    while tl.load(done, volatile=True) < n:
        pass
    tl.atomic_max(counts + n, tl.max(tl.load(counts + tl.arange(0, EXPERTS)), 0))


@gluon.jit
def scale_tiles(tiles, loaded, scaled, n):
    layout: gl.constexpr = gl.BlockedLayout([1, 4], [4, 8], [4, 1], [1, 0])
    for step in range(n):
        take(loaded, step)
        tiles.index(step % 2).store(tiles.index(step % 2).load(layout) * 2)
        mbarrier.arrive(scaled.index(step % 2), count=1)


@gluon.jit
def load_tiles(source, tiles, stored, loaded, n):
    for step in range(n):
        take(stored, step + 2)
        mbarrier.expect(loaded.index(step % 2), source.block_type.nbytes)
        tma.async_load(source, [step * 32, 0], loaded.index(step % 2), tiles.index(step % 2))
    take(stored, n)
    take(stored, n + 1)


@gluon.jit
def store_tiles(target, tiles, scaled, stored, n):
    for step in range(n):
        take(scaled, step)
        tma.async_store(target, [step * 32, 0], tiles.index(step % 2))
        tma.store_wait(0)
        mbarrier.arrive(stored.index(step % 2), count=1)


@gluon.jit
def barrier_pair():
    pair = gl.allocate_shared_memory(gl.int64, [2, 1], mbarrier.MBarrierLayout())
    mbarrier.init(pair.index(0), count=1)
    mbarrier.init(pair.index(1), count=1)
    return pair


@gluon.jit
def three_roles(x, y, n):
    layout: gl.constexpr = gl.NVMMASharedLayout(128, 32, rank=2)
    source = tma.make_tensor_descriptor(x, [n * 32, 32], [32, 1], [32, 32], layout)
    target = tma.make_tensor_descriptor(y, [n * 32, 32], [32, 1], [32, 32], layout)
    tiles = gl.allocate_shared_memory(gl.float32, [2, 32, 32], layout)
    loaded, scaled, stored = barrier_pair(), barrier_pair(), barrier_pair()
    gl.warp_specialize(
        [
            (scale_tiles, (tiles, loaded, scaled, n)),
            (load_tiles, (source, tiles, stored, loaded, n)),
            (store_tiles, (target, tiles, scaled, stored, n)),
        ],
        [1, 1],
        [24, 24],
    )


@gluon.jit
def hand_over(mine, theirs, step):
    mbarrier.arrive(theirs.index(step % 2), count=1)
    take(mine, step)


@gluon.jit
def play(data, mine, theirs, n):
    at = gl.arange(0, 128, gl.BlockedLayout([1], [32], [4], [0]))
    hand_over(mine, theirs, n)
    for step in range(n):
        value = gl.load(data + step * 128 + at)
        hand_over(mine, theirs, step)
        if step % 4 == 0:
            mbarrier.wait(theirs.index(0), step & 1)
            gl.atomic_add(data + at, value)
        hand_over(theirs, mine, step + 1)
        gl.store(data + step * 128 + at, value + 1)
    take(theirs, n)


@gluon.jit
def ping_pong(x, y, n):
    left, right = barrier_pair(), barrier_pair()
    gl.warp_specialize([(play, (x, left, right, n)), (play, (y, right, left, n))], [4], [80])


def build(name, kernel, arch, pointers, **constants):
    stem = Path(sys.argv[2], f"{name}-sm_{arch}a")
    if sys.argv[3:] and stem.name not in sys.argv[3:]:
        return
    types = {it: "constexpr" if it in constants else "i32" for it in kernel.arg_names} | pointers
    source = (GluonASTSource if name.startswith("gluon") else ASTSource)(kernel, types, constants)
    compiled = triton.compile(source, target=GPUTarget("cuda", arch, 32), options={"num_warps": 4})
    stem.with_suffix(".cubin").write_bytes(compiled.asm["cubin"])
    stem.with_suffix(".ptx").write_text(compiled.asm["ptx"])


def tune(sm):
    build("triton-softmax", softmax, sm, dict.fromkeys("xy", "*fp32"), BLOCK=1024)
    locked = {"a": "*fp16", "b": "*fp16", "out": "*fp32", "lock": "*i32"}
    build("triton-lock", locked_sum, sm, locked, BLOCK=64)
    halves = dict.fromkeys("abc", "*fp16")
    build("triton-matmul", matmul, sm, halves, BLOCK=128, SPECIALIZED=sm == 100)
    build("gluon-relay", relay, sm, dict.fromkeys("xy", "*fp32"))
    heads = dict.fromkeys("qkv", "*fp16") | {"out": "*fp32"}
    build("triton-attention", attend, sm, heads, SPECIALIZED=sm == 100)
    build("triton-norm", normalize, sm, {"x": "*bf16", "y": "*fp16", "sums": "*fp32"}, BLOCK=512)
    build("gluon-copy", tile_copy, sm, dict.fromkeys("xy", "*fp32"))
    build("gluon-roles", three_roles, sm, dict.fromkeys("xy", "*fp32"))


def report(sm):
    operands = dict.fromkeys("abc", "*bf16") | {"bias": "*fp32"}
    build("triton-persistent", persistent, sm, operands, SPECIALIZED=sm == 100)
    tables = dict.fromkeys(["picks", "counts", "done"], "*i32") | {"logits": "*fp16"}
    build("triton-route", route, sm, tables, EXPERTS=256)
    build("gluon-pingpong", ping_pong, sm, dict.fromkeys("xy", "*fp32"))


for arch in (90, 100):
    {"tune": tune, "report": report}[sys.argv[1]](arch)
