"""Calls CUDA kernels from JAX."""

import functools
import os
import re
import shutil
import subprocess
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from treadle._kernels import Sizes, call_kernel, launch_sizes

Source = str | bytes | os.PathLike[str]

_BITCODE_MAGIC = b"BC\xc0\xde", b"\xde\xc0\x17\x0b"
_LLVM_DEFINITION = re.compile(rb"^\s*(define\s[^@\n]*)?@[^\s(]+(\(.*\{|\s=\s)", re.MULTILINE)
_FILE_NAME = re.compile(r".*\.(cu|ll|bc)")
_INCLUDE = re.compile(rb"^\s*#\s*include", re.MULTILINE)
# Treadle reads the bitcode of LLVM 22 and older.
_COMPILERS = "clang-22", "clang", *(f"clang-{version}" for version in range(21, 15, -1))
# The oldest GPU among the targets. Treadle keeps nothing that the result says about it.
_FLAGS = (
    *("-x", "cuda", "--cuda-device-only", "--cuda-gpu-arch=sm_80", "--cuda-feature=+ptx80", "-nocudainc", "-nocudalib"),
    *("-std=c++17", "-O2", "-gline-tables-only", "-include", str(Path(__file__).with_name("prelude.cuh"))),
    *("-emit-llvm", "-c", "-o", "-"),
)


def cuda_call(
    source: Source,
    name: str,
    *,
    grid: Sizes,
    block: Sizes,
    out_shape: Any,
    shared_bytes: int = 0,
    input_output_aliases: Mapping[int, int] | None = None,
    zeroed_outputs: bool = False,
    libraries: Sequence[Source] = (),
    flags: Sequence[str] = (),
) -> Any:
    """Gives a function that runs a CUDA kernel as one op of a JAX program and returns arrays like those in `out_shape`.

    The kernel gets that function's arguments, and then a pointer to each output. A parameter that is no pointer takes
    a scalar of its type; Python's `int` and `float` are 32 bits wide.

    Args:
        source: CUDA C++, LLVM IR or bitcode, or the path of a file of any of those. The first needs clang.
        name: That of the kernel, with or without C++'s mangling.
        grid: Up to three sizes.
        block: Likewise.
        out_shape: Anything with a shape and a dtype, or a tree of such.
        shared_bytes: The size of `extern __shared__` memory.
        input_output_aliases: From positions of arguments to the outputs that they become, which get no other pointer.
        zeroed_outputs: Whether the other outputs start as zeros. If not, the kernel must write all of them.
        libraries: More sources, from which what is still undefined is linked, in order.
        flags: More options for clang, such as `-DWIDTH=8`.
    """
    attributes = {
        "source": _to_llvm(source, flags),
        "name": name,
        "grid": launch_sizes(grid),
        "block": launch_sizes(block),
        "shared_bytes": np.int64(shared_bytes),
        # -fgpu-rdc keeps device functions visible. Attributes are sorted by key.
        "libraries": {f"{i:04}": _to_llvm(library, (*flags, "-fgpu-rdc")) for i, library in enumerate(libraries)},
    }

    def launch(*args: Any) -> Any:
        arrays = [_as_array(arg) for arg in args]
        return call_kernel("treadle.cuda", arrays, out_shape, input_output_aliases or {}, zeroed_outputs, **attributes)

    return launch


def _as_array(value: Any) -> Any:
    narrow = {int: np.int32, float: np.float32}.get(type(value))
    return narrow(value) if narrow else value


def _to_llvm(source: Source, flags: Sequence[str]) -> bytes:
    if isinstance(source, str) and _FILE_NAME.fullmatch(source):
        source = Path(source)
    if isinstance(source, os.PathLike):
        content = Path(source).read_bytes()
    else:
        content = source.encode() if isinstance(source, str) else source
    if content.startswith(_BITCODE_MAGIC) or _LLVM_DEFINITION.search(content):
        return content
    to_bitcode = _compile if _INCLUDE.search(content) else _compile_once  # A header may have changed.
    if not isinstance(source, os.PathLike):
        return to_bitcode(content, "<source>", tuple(flags))
    return to_bitcode(content, Path(source).name, (*flags, f"-I{Path(source).parent}"))


def _compile(content: bytes, file_name: str, flags: tuple[str, ...]) -> bytes:
    compiler = next(filter(None, map(shutil.which, _COMPILERS)), None)
    if compiler is None:
        raise RuntimeError("CUDA C++ needs clang, which is not on PATH; install it, or pass LLVM IR")
    text = f'#line 1 "{file_name}"\n'.encode() + content
    done = subprocess.run([compiler, *_FLAGS, *flags, "-"], input=text, capture_output=True, check=False)
    if done.returncode != 0:
        raise ValueError(f"clang cannot compile the kernel:\n{done.stderr.decode(errors='replace')}")
    return done.stdout


_compile_once = functools.lru_cache(maxsize=256)(_compile)
