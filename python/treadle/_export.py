"""A JAX function as a shared library and a C header."""

import os
import subprocess
from collections.abc import Callable
from typing import Any

from treadle._library import COMMAND_PATH


def export(
    function: Callable[..., Any],
    *args: Any,
    path: str | os.PathLike[str],
    target: str = "cpu",
    cpu: str = "native",
    strict: bool = False,
) -> None:
    """Compiles `function` for arguments like `args`, which may be arrays or `jax.ShapeDtypeStruct`s.

    With the path `out/libmodel.so`, this also writes `out/model.h`, which declares `model_run`. That takes the leaves
    of the arguments and then those of the results, in the order of `jax.tree.leaves`. `treadle targets` lists the
    values of `target` and `cpu`. Raises RuntimeError if the program cannot be exported.
    """
    import jax

    exported = jax.export.export(jax.jit(function, keep_unused=True), platforms=["cpu"])(*args)
    settings = [f"--target={target}", f"--cpu={cpu}", "--strict" if strict else "--no-strict"]
    # The command has only the runtime's own custom calls, just as the library will.
    command = [str(COMMAND_PATH), "compile", "-", "--emit=library", "-o", os.path.abspath(path), *settings]
    done = subprocess.run(command, input=bytes(exported.mlir_module_serialized), capture_output=True)
    if done.returncode != 0:
        raise RuntimeError(done.stderr.decode(errors="replace").strip())
