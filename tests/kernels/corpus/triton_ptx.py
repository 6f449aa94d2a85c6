"""Compiles a library's Triton kernel to FOLDER/KERNEL.ptx, with no GPU and no PyTorch.

Usage: triton_ptx.py FOLDER ARCH PACKAGE MODULE:KERNEL [NAME[,NAME...]=VALUE...]

A VALUE is the type of a parameter (`*bf16`, `fp32`) or a constant, and a NAME may hold wildcards.
The last match counts. Other parameters are `i32`, and other constants False.
"""

import ast
import contextlib
import re
import sys
from fnmatch import fnmatchcase
from pathlib import Path

import triton
from triton.backends.compiler import GPUTarget
from triton.compiler import ASTSource
from triton.language.extra import libdevice


class Package:
    """Takes from each module its kernels and constants, and leaves what needs PyTorch."""

    def __init__(self, folder):
        self.folder, self.modules = folder, {}

    def load(self, name):
        if name not in self.modules:
            # Liger imports tanh behind a test that needs PyTorch.
            self.modules[name] = {"__name__": name, "tanh": libdevice.tanh}
            stem = self.folder.joinpath(*name.split(".")[1:])
            path = stem / "__init__.py" if stem.is_dir() else stem.with_suffix(".py")
            self.run(ast.parse(path.read_text()).body, path, self.modules[name])
        return self.modules[name]

    def run(self, statements, path, names):
        for node in statements:
            if isinstance(node, ast.If):
                # Such tests ask about the GPU or the environment.
                self.run(node.orelse, path, names)
            elif isinstance(node, ast.ImportFrom) and str(node.module).startswith(self.folder.name):
                found = self.load(node.module)
                taken = [alias for alias in node.names if alias.name in found]
                names.update({alias.asname or alias.name: found[alias.name] for alias in taken})
            elif needs_only_triton(node):
                with contextlib.suppress(NameError, ImportError):
                    exec(compile(ast.Module([node], []), path, "exec"), names)  # noqa: S102


def needs_only_triton(node):
    if isinstance(node, ast.FunctionDef):
        # Autotuning and heuristics are replaced by the values on the command line.
        node.decorator_list = [it for it in node.decorator_list if "triton.jit" in ast.unparse(it)]
        return bool(node.decorator_list)
    if isinstance(node, ast.Import | ast.ImportFrom):
        return ast.unparse(node).split()[1].startswith("triton")
    return isinstance(node, ast.Assign | ast.AnnAssign)


def source_of(kernel, settings):
    types, constants, attributes = {}, {}, {}
    for index, parameter in enumerate(kernel.params):
        name, value = parameter.name, "False" if parameter.is_constexpr else "i32"
        for patterns, given in settings:
            if any(fnmatchcase(name, pattern) for pattern in patterns.split(",")):
                value = given
        if re.fullmatch(r"\*?(i|fp|bf)\d+", value):
            types[name] = value
        else:
            types[name], constants[name] = "constexpr", ast.literal_eval(value)
        # What Triton finds out when it is given aligned tensors.
        if value.startswith("*") or value == "i32" and "stride" in name:
            attributes[index,] = [["tt.divisibility", 16]]
    return ASTSource(kernel, types, constants, attributes)


def main(folder, arch, package, place, *settings):
    module, name = place.split(":")
    kernel = Package(Path(package)).load(f"{Path(package).name}.{module}")[name]
    source = source_of(kernel, [setting.split("=") for setting in settings])
    target = GPUTarget("cuda", int(arch.removeprefix("sm_").removesuffix("a")), 32)
    compiled = triton.compile(source, target=target, options={"num_warps": 4})
    Path(folder, f"{name}.ptx").write_text(compiled.asm["ptx"])


if __name__ == "__main__":
    main(*sys.argv[1:])
