#!/usr/bin/env python3
"""Prints, as a table for the docs, the times of Treadle, of XLA:CPU from two versions of JAX, and of IREE.

Needs the dependency group `peers`, and the environment that scripts/newest_jax_env.sh makes. Each side is measured as
by compare.py --tuned, and checked against this environment's XLA.
"""

import argparse
import functools
import json
import math
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import compare
import numpy as np

IREE_FLAGS = [
    "--iree-input-type=stablehlo",
    "--iree-hal-target-device=local",
    "--iree-hal-local-target-device-backends=llvm-cpu",
    "--iree-llvmcpu-target-cpu=host",
    "--iree-input-demote-f64-to-f32=false",
    "--iree-opt-level=O3",
]
IREE_WITH_LIBM = ["--iree-llvmcpu-link-embedded=false"]  # Its own linking lacks some functions of f64.
IREE_COMPILE_SECONDS = 40
Figures = dict[str, Any]


def measure_iree(path: Path, name: str, out: str) -> None:
    import iree.compiler.tools.binaries
    import iree.runtime
    import jax

    function, args, *_ = compare.load_cases(path)[name]()
    lowered = jax.jit(function, keep_unused=True).lower(*args)
    command = [iree.compiler.tools.binaries.find_tool("iree-compile"), "-", *IREE_FLAGS]
    text = lowered.as_text().encode()
    for flags in [], IREE_WITH_LIBM:
        run = functools.partial(subprocess.run, command + flags, input=text, capture_output=True)
        try:
            compile_seconds, done = compare.timed(functools.partial(run, timeout=IREE_COMPILE_SECONDS))
        except subprocess.TimeoutExpired:
            sys.exit(f"no result in {IREE_COMPILE_SECONDS} s of compiling")
        if b"undefined symbol" not in done.stderr:
            break
    if done.returncode != 0:
        sys.exit("iree-compile fails")

    config = iree.runtime.Config("local-task")
    module = iree.runtime.load_vm_module(iree.runtime.VmModule.copy_buffer(config.vm_instance, done.stdout), config)
    arrays = [iree.runtime.asdevicearray(config.device, np.asarray(leaf)) for leaf in jax.tree.leaves(args)]
    results = module.main(*arrays)
    runs: list[float] = []
    while len(runs) < 3 or (sum(runs) < 0.7 and len(runs) < 500):
        runs.append(compare.timed(lambda: module.main(*arrays))[0])
    types = [np.dtype(info.dtype) for info in jax.tree.leaves(lowered.out_info)]
    leaves = [np.asarray(leaf).view(dtype) for leaf, dtype in zip(jax.tree.leaves(results), types)]
    np.savez(out, *[a if a.dtype.kind in "biufc" else a.astype(np.float32) for a in leaves])
    figures = {"compile": compile_seconds, "run": statistics.median(runs), "memory": math.nan}
    print(json.dumps(figures | {"dtypes": [dtype.name for dtype in types]}))


def measure_case(options: argparse.Namespace, name: str, scratch: Path) -> list[Figures | str]:
    """For each side its best figures, or why it has none."""
    expected, actual = scratch / "expected.npz", scratch / "actual.npz"
    run = lambda platform, out, **how: compare.run_side(platform, options.programs, name, out, options.timeout, **how)
    reference = run("cpu", expected)

    def side(platform: str, samples: list[Figures], tuned: bool = False, **how: str) -> Figures | str:
        try:
            while len(samples) < options.rounds:
                samples.append(run(platform, actual, **how))
                try:
                    compare.check_agreement(reference, samples[-1], expected, actual)
                except RuntimeError:
                    return "differs"
        except RuntimeError as error:
            print(f"{name}: {error}", file=sys.stderr)
            return "timeout" if "no result in" in str(error) else "error"
        best = {figure: min(sample[figure] for sample in samples) for figure in compare.FIGURES}
        try:
            for _ in range(options.rounds if tuned else 0):
                best["run"] = min(best["run"], run(platform, actual, XLA_FLAGS=compare.TUNED_XLA, **how)["run"])
        except RuntimeError as error:
            print(f"{name}: XLA failed with its loop flag, so its default counts ({error})", file=sys.stderr)
        return best

    return [
        side("treadle", []),
        side("cpu", [reference], tuned=True),
        side("cpu", [], tuned=True, python=options.newest),
        side("cpu", [], script=__file__),
    ]


def milliseconds(seconds: float) -> str:
    return f"{seconds * 1e3:.0f}" if seconds >= 0.1 else f"{seconds * 1e3:.3g}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--programs", type=Path, default=Path(__file__).with_name("programs.py"))
    parser.add_argument("--newest", default=".venv-newest/bin/python", help="a Python that has the newest JAX")
    parser.add_argument("--only", help="case names, separated by commas")
    parser.add_argument("--rounds", type=int, default=1)
    parser.add_argument("--timeout", type=int, default=60)
    parser.add_argument("--child", nargs=2, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.child:
        return measure_iree(options.programs, *options.child)

    peers = "XLA | Newest XLA | IREE"
    print(f"| Program | Compile ms, Treadle | {peers} | Run ms, Treadle | {peers} | Memory MB, Treadle | XLA |")
    print("|---" + "|--:" * 10 + "|")
    rows = []
    for name in options.only.split(",") if options.only else compare.load_cases(options.programs):
        with tempfile.TemporaryDirectory() as scratch:
            rows.append(sides := measure_case(options, name, Path(scratch)))
        compiles = [side if isinstance(side, str) else milliseconds(side["compile"]) for side in sides]
        runs = ["" if isinstance(side, str) else milliseconds(side["run"]) for side in sides]
        memories = ["" if isinstance(side, str) else f"{side['memory']:.0f}" for side in sides[:2]]
        print(f"| `{name}` | {' | '.join(compiles + runs + memories)} |", flush=True)

    def mean_ratio(figure: str, side: int) -> str:
        pairs = [(row[side], row[0]) for row in rows]
        ratios = [a[figure] / b[figure] for a, b in pairs if not isinstance(a, str) and not isinstance(b, str)]
        return f"{statistics.geometric_mean(ratios):.1f}x" if ratios else ""

    means = [mean_ratio(figure, side) if side else "" for figure in ("compile", "run") for side in range(4)]
    print(f"| Geometric mean, over Treadle's | {' | '.join(means)} | | {mean_ratio('memory', 1)} |")


if __name__ == "__main__":
    main()
