"""Compiles a kernel into Triton's cache: handoff.py ARCH WARPS:STAGES...

The first variant is also written to ran.cubin.
"""

import sys
from pathlib import Path

import triton
import triton.language as tl
from triton.backends.compiler import GPUTarget
from triton.compiler import ASTSource


# Its symbol differs from the name of its files in the cache.
@triton.jit(repr=lambda _: "handoff_fp32")
def handoff(flag, x, out):
    while tl.load(flag, volatile=True) == 0:  # @poll
        pass
    at = tl.arange(0, 256)
    value = tl.load(x + at)
    tl.store(out + at, value * 3 + 1)  # @store


def main(arch, *variants):
    source = ASTSource(handoff, {"flag": "*i32", "x": "*fp32", "out": "*fp32"})
    for variant in reversed(variants):
        warps, stages = map(int, variant.split(":"))
        options = {"num_warps": warps, "num_stages": stages, "enable_fp_fusion": False}
        compiled = triton.compile(source, target=GPUTarget("cuda", int(arch), 32), options=options)
    Path("ran.cubin").write_bytes(compiled.asm["cubin"])


if __name__ == "__main__":
    main(*sys.argv[1:])
