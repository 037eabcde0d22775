"""What Treadle makes of a JAX function, and where its time goes."""

import dataclasses
import html
import itertools
import json
import os
import shutil
import time
import uuid
from collections.abc import Callable
from pathlib import Path
from typing import Any

_LEAST_RUNS, _LEAST_SECONDS = 3, 0.3


@dataclasses.dataclass(frozen=True, repr=False)
class Report:
    """Prints as text, and shows as a page in a notebook. `report["kernels"]` is `report.data["kernels"]`."""

    text: str
    data: dict[str, Any]
    """As from `treadle explain --json`."""
    html: str
    trace: str
    """One run in the Trace Event Format. It has no events unless the kernels were timed."""

    def __repr__(self) -> str:
        return self.text

    def __getitem__(self, key: str) -> Any:
        return self.data[key]

    def _repr_html_(self) -> str:
        return f'<iframe sandbox srcdoc="{html.escape(self.html)}" style="width:100%;height:40em;border:0"></iframe>'

    def save_html(self, path: str | os.PathLike[str]) -> None:
        """Writes the report as one page that needs no other file."""
        _write_whole(Path(path), self.html)

    def save_trace(self, path: str | os.PathLike[str]) -> None:
        """Writes one run as a trace that Perfetto opens."""
        _write_whole(Path(path), self.trace)


def explain(function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Report:
    """Compiles the function, jitted or not, and says what was fused, stored and sent between devices, and why.

    Nothing runs, so an argument may be a `jax.ShapeDtypeStruct`.
    """
    return _report(_observed(_jitted(function).lower(*args, **kwargs)), "plan")


def profile(function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Report:
    """Runs the function for a few tenths of a second, and at least three times, with a timer around each kernel.

    It gets copies of the arguments that it donates.
    """
    import jax

    lowered = _jitted(function).lower(*args, **kwargs)
    compiled = _observed(lowered)
    args, kwargs = _without_static(args, kwargs, lowered.args_info)
    fresh = lambda info, x: jax.numpy.copy(x) if info.donated else x
    runs, start = 0, time.perf_counter()
    while runs < _LEAST_RUNS or time.perf_counter() - start < _LEAST_SECONDS:
        positional, named = jax.tree.map(fresh, lowered.args_info, (args, kwargs))
        for result in jax.tree.leaves(compiled(*positional, **named)):
            result.block_until_ready()
        runs += 1
    return _report(compiled, "times")


def _jitted(function: Any) -> Any:
    import jax

    return function if hasattr(function, "lower") else jax.jit(function)


def _without_static(args: tuple[Any, ...], kwargs: dict[str, Any], infos: Any) -> tuple[tuple[Any, ...], Any]:
    """The arguments that a compiled function takes. JAX does not say which those are, but describes each."""
    import jax

    def is_described(info: Any, leaf: Any) -> bool:
        actual = jax.typeof(leaf)
        return bool(info.shape == actual.shape and info.dtype == actual.dtype)

    def fits(info: Any, arg: Any) -> bool:
        try:
            return bool(jax.tree.all(jax.tree.map(is_described, info, arg)))
        except (TypeError, ValueError):
            return False

    positional, named = infos
    choices = [chosen for chosen in itertools.combinations(args, len(positional)) if all(map(fits, positional, chosen))]
    if len(choices) != 1:
        raise ValueError("cannot tell which arguments are static; pass those by name, or bind them in a lambda")
    return choices[0], {name: kwargs[name] for name in named}


def _observed(lowered: Any) -> Any:
    import jax

    if "treadle" not in jax.devices()[0].client.platform_version.lower():
        raise RuntimeError("JAX is not running on Treadle; set JAX_PLATFORMS=treadle before it starts")
    return lowered.compile({"treadle_observation": uuid.uuid4().hex})


def _report(compiled: Any, text: str) -> Report:
    forms = compiled.runtime_executable().cost_analysis()
    return Report(forms[text], json.loads(forms["json"]), forms["html"], forms["trace"])


def _write_whole(path: Path, text: str) -> None:
    if path.exists() and not path.is_file():  # Such as /dev/null, which must not be replaced.
        path.write_text(text, encoding="utf-8")
        return
    path = path.resolve()
    partial = path.with_name(f".{path.name}.{os.getpid()}")
    try:
        partial.write_text(text, encoding="utf-8")
        if path.exists():
            shutil.copymode(path, partial)
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)
