"""Compiles a source with NVRTC. Usage: with_nvrtc.py WHEEL_FOLDER SOURCE CUBIN OPTION..."""

import ctypes
import sys
from pathlib import Path

wheel, source, cubin, *options = sys.argv[1:]
[builtins] = Path(wheel).glob("nvidia/*/lib/libnvrtc-builtins.so.*")
ctypes.CDLL(str(builtins))
[library] = Path(wheel).glob("nvidia/*/lib/libnvrtc.so.*")
nvrtc = ctypes.CDLL(str(library))

program, size = ctypes.c_void_p(), ctypes.c_size_t()
text = Path(source).read_bytes()
assert nvrtc.nvrtcCreateProgram(ctypes.byref(program), text, source.encode(), 0, None, None) == 0
words = (ctypes.c_char_p * len(options))(*(option.encode() for option in options))
assert nvrtc.nvrtcCompileProgram(program, len(options), words) == 0
assert nvrtc.nvrtcGetCUBINSize(program, ctypes.byref(size)) == 0
code = ctypes.create_string_buffer(size.value)
assert nvrtc.nvrtcGetCUBIN(program, code) == 0
Path(cubin).write_bytes(code.raw)
