"""Triton and Gluon kernels that pass signals: triton_signals.py CUBIN ARCH KERNEL [fixed].

One with a FIXED parameter hangs unless that is set. The others hang on their input.
"""

import sys

import triton
import triton.language as tl
from triton.experimental import gluon
from triton.experimental.gluon import language as gl
from triton.experimental.gluon.language.nvidia.hopper import mbarrier, tma
from triton_kernels import make_ring, write_cubin


@triton.jit
def running_total(x, out, states, FIXED: tl.constexpr):
    """A chained scan. A state has 1 in its upper half once its lower half holds the total."""
    block = tl.program_id(0)
    at = block * 128 + tl.arange(0, 128)
    values = tl.load(x + at)
    before = 0
    if block > 0:
        state = tl.full([], 0, tl.int64)
        while state >> 32 != 1:  # @is_published
            state = tl.atomic_add(states + block - 1, 0, sem="acquire")  # @read_state
        before = state.to(tl.int32)
    total = before + tl.sum(values)
    if FIXED:
        total = total.to(tl.uint32, bitcast=True)
    tl.atomic_xchg(states + block, total.to(tl.int64) | (1 << 32), sem="release")  # @publish
    tl.store(out + at, before + tl.cumsum(values, 0))


@triton.jit
def task_graph(queues, needs, is_done, data, length):
    """Each block runs its queue of tasks in order, and each task needs one other or none."""
    columns = tl.arange(0, 64)
    for place in range(length):
        task = tl.load(queues + tl.program_id(0) * length + place)
        need = tl.load(needs + task)
        values = tl.full([64], 1, tl.int32)
        if need >= 0:
            while tl.atomic_add(is_done + need, 0, sem="acquire") == 0:  # @input_done
                pass
            values += tl.load(data + need * 64 + columns)
        tl.store(data + task * 64 + columns, values)
        tl.debug_barrier()
        tl.atomic_xchg(is_done + task, 1, sem="release")


@triton.jit
def gathered_sum(shards, has_landed, out, rank, ranks):
    """Starts with its own shard, and takes the others as the copy engine brings them."""
    columns = tl.program_id(0) * 128 + tl.arange(0, 128)
    total = tl.zeros([128], tl.float32)
    for step in range(ranks):
        shard = (rank + step) % ranks
        # The line table puts this loop on its second line.
        while tl.load(has_landed + shard, volatile=True) == 0:
            pass  # @shard_landed
        total += tl.load(shards + shard * 512 + columns, cache_modifier=".cg")
    tl.store(out + columns, total)


@gluon.jit
def fetch(source, tiles, loaded, step, pred):
    mbarrier.expect(loaded.index(step % 3), source.block_type.nbytes, pred=pred)
    corner = [gl.program_id(0) * 8, step * 32]
    tma.async_load(source, corner, loaded.index(step % 3), tiles.index(step % 3), pred=pred)


@gluon.jit
def short_k(source, out, steps, FIXED: gl.constexpr):
    """Two loads run ahead of the sum, and the last two are drained after the loop."""
    layout: gl.constexpr = gl.BlockedLayout([1, 1], [1, 32], [4, 1], [1, 0])
    tiles = gl.allocate_shared_memory(gl.float32, [3, 8, 32], source.layout)
    loaded = gl.allocate_shared_memory(gl.int64, [3, 1], mbarrier.MBarrierLayout())
    for slot in gl.static_range(3):
        mbarrier.init(loaded.index(slot), count=1)
    for ahead in gl.static_range(2):
        fetch(source, tiles, loaded, ahead, ahead < steps)
    total = gl.zeros([8, 32], gl.float32, layout)
    read = 0
    for step in range(2, steps):
        fetch(source, tiles, loaded, step, True)
        mbarrier.wait(loaded.index(read % 3), read // 3 & 1)
        total += tiles.index(read % 3).load(layout)
        read += 1
    for _ in range(min(2, steps) if FIXED else 2):
        mbarrier.wait(loaded.index(read % 3), read // 3 & 1)  # @drain
        total += tiles.index(read % 3).load(layout)
        read += 1
    rows = gl.program_id(0) * 8 + gl.arange(0, 8, gl.SliceLayout(1, layout))
    gl.store(out + rows, gl.sum(total, 1))


@gluon.jit
def load_rows(x, inputs, steps):
    layout: gl.constexpr = gl.BlockedLayout([4], [32], [1], [0])
    tiles, full, empty = inputs
    for step in range(steps):
        mbarrier.wait(empty.index(step % 2), (step // 2 & 1) ^ 1)
        tiles.index(step % 2).store(gl.load(x + step * 128 + gl.arange(0, 128, layout)))
        mbarrier.arrive(full.index(step % 2))


@gluon.jit
def activate_rows(inputs, outputs, steps, FIXED: gl.constexpr):
    layout: gl.constexpr = gl.BlockedLayout([1], [32], [4], [0])
    for step in range(steps):
        slot, phase = step % 2, step // 2 & 1
        mbarrier.wait(inputs[1].index(slot), phase)
        values = gl.maximum(inputs[0].index(slot).load(layout), 0.0)
        mbarrier.arrive(inputs[2].index(slot))
        mbarrier.wait(outputs[2].index(slot), phase ^ 1 if FIXED else phase)  # @output_free
        outputs[0].index(slot).store(values)
        mbarrier.arrive(outputs[1].index(slot))


@gluon.jit
def store_rows(out, outputs, steps):
    layout: gl.constexpr = gl.BlockedLayout([4], [32], [1], [0])
    tiles, full, empty = outputs
    for step in range(steps):
        mbarrier.wait(full.index(step % 2), step // 2 & 1)
        row = gl.program_id(0) * steps + step
        gl.store(out + row * 128 + gl.arange(0, 128, layout), tiles.index(step % 2).load(layout))
        mbarrier.arrive(empty.index(step % 2))


@gluon.jit
def three_roles(x, out, steps, FIXED: gl.constexpr):
    inputs = make_ring()
    outputs = make_ring()
    gl.warp_specialize(
        [
            (activate_rows, (inputs, outputs, steps, FIXED)),
            (load_rows, (x, inputs, steps)),
            (store_rows, (out, outputs, steps)),
        ],
        [1, 1],
        [40, 40],
    )


TILES = f"tensordesc<fp32[8, 32],{gl.NVMMASharedLayout(128, 32, rank=2)!r}>"

# Each kernel's types of argument, and its warps.
KERNELS = {
    "running_total": (["*i32", "*i32", "*i64", "constexpr"], 4),
    "task_graph": (["*i32", "*i32", "*i32", "*i32", "i32"], 2),
    "gathered_sum": (["*fp32", "*i32", "*fp32", "i32", "i32"], 4),
    "short_k": ([TILES, "*fp32", "i32", "constexpr"], 4),
    "three_roles": (["*fp32", "*fp32", "i32", "constexpr"], 4),
}


def main(cubin, arch, name, version=None):
    types, warps = KERNELS[name]
    constants = {"FIXED": version == "fixed"} if "constexpr" in types else {}
    write_cubin(cubin, arch, globals()[name], types, warps, **constants)


if __name__ == "__main__":
    main(*sys.argv[1:])
