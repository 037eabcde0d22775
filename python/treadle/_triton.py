"""Calls Triton kernels from JAX."""

import os
import re
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import jax
import numpy as np

from treadle._kernels import Sizes, call_kernel, launch_sizes, shape_of

# Treadle makes its own schedule.
_TUNING_HINTS = "num_warps", "num_stages", "num_ctas", "maxnreg"


def triton_call(
    *args: Any,
    kernel: Any,
    grid: Sizes | Callable[[dict[str, Any]], Sizes],
    out_shape: Any,
    input_output_aliases: Mapping[int, int] | None = None,
    zeroed_outputs: bool = False,
    descriptors: Mapping[str, Sequence[int]] | None = None,
    debug: bool = False,
    **constants: Any,
) -> Any:
    """Runs a Triton kernel as one op of a JAX program, and returns arrays like those in `out_shape`.

    Args:
        *args: Arrays, which the kernel gets pointers to, and Python numbers. The outputs' pointers follow them.
        kernel: An `@triton.jit` function; or Triton IR, as text or as the path of a `.ttir` file.
        grid: Up to three sizes, or a function from the arguments by name to those.
        out_shape: Anything with a shape and a dtype, or a tree of such.
        input_output_aliases: From positions in `args` to the outputs that they become, which get no other pointer.
        zeroed_outputs: Whether the other outputs start as zeros. If not, the kernel must write all of them.
        descriptors: The block shape for each parameter that takes a tensor descriptor of its array, not a pointer.
        debug: Whether `tl.device_assert` is kept.
        **constants: The kernel's other parameters, by name.
    """
    positions = [i for i, arg in enumerate(args) if _is_array(arg)]
    aliases = input_output_aliases or {}
    if not set(aliases) <= set(positions):
        raise ValueError(f"input_output_aliases names the arguments {sorted(aliases)}, but the arrays are {positions}")
    for name, value in constants.items():
        if _is_array(value):
            raise TypeError(f"{name} is an array, so it must be passed by position")
    constants = {name: value for name, value in constants.items() if name not in _TUNING_HINTS}

    if isinstance(kernel, str | os.PathLike):
        source, name = _read_ir(kernel)
        named = constants
        scalars = {str(i): arg for i, arg in enumerate(args) if i not in positions} | constants
    else:
        outputs = [output for i, output in enumerate(jax.tree.leaves(out_shape)) if i not in aliases.values()]
        function, named = _bind(kernel, [*args, *map(shape_of, outputs)], constants)
        source, scalars = _to_ir(function, named, descriptors or {}, debug)
        name = _entry_name(source)
    return call_kernel(
        "treadle.triton",
        [args[i] for i in positions],
        out_shape,
        {positions.index(argument): output for argument, output in aliases.items()},
        zeroed_outputs,
        source=source,
        name=name,
        grid=launch_sizes(grid(named) if callable(grid) else grid),
        scalars={key: np.asarray(value)[()] for key, value in scalars.items()},
    )


def _is_array(value: Any) -> bool:
    return isinstance(value, jax.Array | np.ndarray | jax.ShapeDtypeStruct)


def _entry_name(source: str) -> str:
    names: list[str] = re.findall(r'tt\.func public @"?([^"(]+)', source)
    if len(names) != 1:
        raise ValueError(f"Triton IR must have one public tt.func, but this has {names}")
    return names[0]


def _read_ir(kernel: str | os.PathLike[str]) -> tuple[str, str]:
    source = kernel if isinstance(kernel, str) and "\n" in kernel else Path(kernel).read_text()
    return source, _entry_name(source)


def _bind(kernel: Any, positional: Sequence[Any], constants: dict[str, Any]) -> tuple[Any, dict[str, Any]]:
    """The plain function, and its arguments in order. An autotuned kernel gets its first configuration."""
    from triton.runtime import Autotuner, Heuristics, JITFunction

    wrappers = []
    while isinstance(kernel, Autotuner | Heuristics):
        wrappers.append(kernel)
        kernel = kernel.fn
    if not isinstance(kernel, JITFunction):
        raise TypeError(f"the kernel must be an @triton.jit function or Triton IR, not {kernel!r}")
    names = [name for name in kernel.arg_names if name not in constants]
    named = dict(zip(names, positional)) | constants
    for wrapper in wrappers:
        if isinstance(wrapper, Autotuner):
            named = wrapper.configs[0].kwargs | named
        else:
            named |= {name: heuristic(named) for name, heuristic in wrapper.values.items()}
    named = {parameter.name: parameter.default for parameter in kernel.params if parameter.has_default} | named
    if len(positional) > len(names) or set(named) != set(kernel.arg_names):
        raise TypeError(
            f"{kernel.__name__} takes ({', '.join(kernel.arg_names)}), but is given {len(positional)} arguments and "
            f"outputs, and the constants ({', '.join(constants)})"
        )
    return kernel, {name: named[name] for name in kernel.arg_names}


def _to_ir(
    function: Any, arguments: dict[str, Any], descriptors: Mapping[str, Sequence[int]], debug: bool
) -> tuple[str, dict[str, Any]]:
    """Runs Triton's front end. Also gives the numbers that stay parameters, by their positions."""
    from triton._C.libtriton import ir
    from triton._utils import canonicalize_dtype
    from triton.backends.compiler import GPUTarget
    from triton.compiler import ASTSource, make_backend
    from triton.runtime.jit import mangle_type

    if not all(_is_array(arguments.get(name)) for name in descriptors):
        raise ValueError(f"descriptors names {list(descriptors)}, which must all be parameters that are given arrays")
    signature, constexprs, scalars = {}, {}, {}
    position = 0
    for parameter, (name, value) in zip(function.params, arguments.items()):
        is_one = type(value) is int and value == 1 and not parameter.do_not_specialize
        if _is_array(value):
            element = canonicalize_dtype(jax.dtypes.canonicalize_dtype(value.dtype))
            block = list(descriptors.get(name, ()))
            signature[name] = f"tensordesc<{element}{block}>" if block else f"*{element}"
            position += 1 + 2 * len(block)  # A descriptor brings its sizes and strides.
        elif parameter.is_constexpr or is_one or not isinstance(value, int | float | np.generic):
            signature[name], constexprs[name] = "constexpr", value
        else:
            own_type = canonicalize_dtype(value.dtype) if isinstance(value, np.generic) else mangle_type(value)
            signature[name] = parameter.annotation_type or own_type
            scalars[str(position)] = value
            position += 1

    # Triton IR is the same for every target, but the front end wants one, and offers only what that has.
    target = GPUTarget("cuda", 90, 32)
    backend = make_backend(target)
    fp8_types = "fp8e4nv", "fp8e5", "fp8e4b8", "fp8e5b16"
    options = backend.parse_options({"debug": debug, "supported_fp8_dtypes": fp8_types})
    context = ir.context()
    ir.load_dialects(context)
    backend.load_dialects(context)
    source = ASTSource(function, signature, constexprs)
    module = source.make_ir(
        target, options, backend.get_codegen_implementation(options), backend.get_module_map(), context
    )
    return str(_simplified(module, backend, options, source.language)), scalars


def _simplified(module: Any, backend: Any, options: Any, language: Any) -> Any:
    stages: dict[str, Any] = {}
    backend.add_stages(stages, options, language)
    return stages["ttir"](module, {})
