"""Compiles a kernel with Triton. Usage: with_triton.py FOLDER. Each cubin is named after its GPU."""

import sys
from pathlib import Path

import triton
import triton.language as tl
from triton.backends.compiler import GPUTarget
from triton.compiler import ASTSource


@triton.jit
def nap(count):
    tl.store(count, 1)  # planted


for arch in (80, 90):
    kernel = triton.compile(ASTSource(nap, {"count": "*i32"}), target=GPUTarget("cuda", arch, 32))
    Path(sys.argv[1], f"{arch}.cubin").write_bytes(kernel.asm["cubin"])
