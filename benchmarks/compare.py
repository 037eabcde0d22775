#!/usr/bin/env python3
"""Runs JAX programs on XLA:CPU and on Treadle, checks that they agree and prints the ratios.

Every case runs in a fresh process per side and round, the sides taking turns. "compile" includes
whatever the first call costs beyond a later one, so deferring work does not hide it. "memory" is
the growth of peak resident memory from before the compile to after the runs. A ratio above 1
means that Treadle is better. The exit status is 1 if a case fails or a --need is missed.
"""

import argparse
import importlib
import json
import math
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

FIGURES = ("compile", "run", "memory")
MEMORY_FLOOR_MB = 16
TUNED_XLA = "--xla_backend_extra_options=xla_cpu_small_while_loop_byte_threshold=100000000"
TOLERANCE = {8: 1e-8, 4: 5e-4, 2: 3e-2, 1: 0.13}  # by bytes per real element


def load_cases(path):
    sys.path[:0] = [str(path.resolve().parent), str(Path(__file__).resolve().parent)]
    return {case.__name__: case for case in importlib.import_module(path.stem).CASES}


def resident_mb(field):
    lines = Path("/proc/self/status").read_text().splitlines()
    return int(next(line for line in lines if line.startswith(field)).split()[1]) / 1024


def reset_peak_memory():
    Path("/proc/self/clear_refs").write_text("5")


def timed(action):
    start = time.perf_counter()
    result = action()
    return time.perf_counter() - start, result


def warm_up():
    """Pays one-time start-up costs, and makes sure that the selected back end is the one running."""
    import jax

    device = jax.jit(lambda x: x * 3 - 1)(np.ones(5, np.float32)).block_until_ready().device
    version = device.client.platform_version
    if ("treadle" in version.lower()) != (os.environ["JAX_PLATFORMS"] == "treadle"):
        sys.exit(f"wrong back end: {version!r}")


def measure(path, name, out):
    import jax

    function, args, *known = load_cases(path)[name]()
    args = jax.block_until_ready(jax.device_put(args))
    warm_up()
    lowered = jax.jit(function).lower(*args)
    reset_peak_memory()
    before = resident_mb("VmRSS")
    compile_s, executable = timed(lowered.compile)
    call = lambda: jax.block_until_ready(executable(*args))
    first = timed(call)[0]
    runs = []
    while len(runs) < 3 or (sum(runs) < 0.7 and len(runs) < 500):
        runs.append(timed(call)[0])
    run = statistics.median(runs)
    memory = max(resident_mb("VmHWM") - before, MEMORY_FLOOR_MB)
    result = known[0] if known and os.environ["JAX_PLATFORMS"] == "cpu" else call()
    leaves = [np.asarray(leaf) for leaf in jax.tree.leaves(result)]
    widened = [a if a.dtype.kind in "biufc" else a.astype(np.float32) for a in leaves]
    np.savez(out, *widened)
    figures = {"compile": compile_s + max(first - run, 0), "run": run, "memory": memory}
    print(json.dumps(figures | {"dtypes": [a.dtype.name for a in leaves], "widths": [a.real.itemsize for a in leaves]}))


def run_side(platform, path, name, out, timeout, *, python=sys.executable, script=__file__, **extra):
    env = os.environ | extra | {"JAX_PLATFORMS": platform, "JAX_ENABLE_X64": "1", "JAX_ENABLE_COMPILATION_CACHE": "0"}
    env |= {"TREADLE_CACHE": "0", "PYTHONDONTWRITEBYTECODE": "1"}
    command = [python, script, "--programs", str(path), "--child", name, str(out)]
    try:
        done = subprocess.run(command, env=env, capture_output=True, text=True, timeout=timeout)
    except subprocess.TimeoutExpired:
        raise RuntimeError(f"{platform}: no result in {timeout} s") from None
    if done.returncode:
        last = (done.stderr.strip().splitlines() or [f"exit status {done.returncode}"])[-1]
        raise RuntimeError(f"{platform}: {last[:150]}")
    return json.loads(done.stdout.splitlines()[-1])


def check_agreement(peer, ours, peer_file, our_file):
    if peer["dtypes"] != ours["dtypes"]:
        raise RuntimeError(f"result types {ours['dtypes']}, expected {peer['dtypes']}")
    pairs = zip(np.load(peer_file).values(), np.load(our_file).values(), peer["widths"])
    for index, (want, got, width) in enumerate(pairs):
        if want.shape != got.shape:
            raise RuntimeError(f"result {index} has shape {got.shape}, expected {want.shape}")
        exact = np.ones(want.shape, bool) if want.dtype.kind in "biu" else ~np.isfinite(want)
        if not np.array_equal(want[exact], got[exact], equal_nan=True):
            raise RuntimeError(f"result {index} differs in integers, infinities or NaNs")
        if not exact.all():
            want, got = want[~exact].astype(complex), got[~exact].astype(complex)
            error = np.abs(got - want).max() / max(np.abs(want).max(), 1e-300)
            if not error <= TOLERANCE[width]:
                raise RuntimeError(f"result {index} is off by {error:.1e} of its largest value")


def compare(options, name):
    """The best of each figure over the rounds, as (peer, ours)."""
    samples = [], []
    with tempfile.TemporaryDirectory() as scratch:
        files = Path(scratch, "peer.npz"), Path(scratch, "ours.npz")
        for _ in range(options.rounds):
            for platform, file, kept in zip(("cpu", options.platform), files, samples):
                kept.append(run_side(platform, options.programs, name, file, options.timeout))
            check_agreement(samples[0][-1], samples[1][-1], *files)
            if options.tuned:
                try:
                    tuned = run_side("cpu", options.programs, name, files[0], options.timeout, XLA_FLAGS=TUNED_XLA)
                    samples[0].append(samples[0][-1] | {"run": tuned["run"]})
                except RuntimeError as error:
                    print(f"{name}: XLA failed with its loop flag, so its default counts ({error})", file=sys.stderr)
    return [{figure: min(s[figure] for s in side) for figure in FIGURES} for side in samples]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--programs", type=Path, default=Path(__file__).with_name("programs.py"))
    parser.add_argument("--platform", default="treadle", help="'cpu' shows the machine's noise")
    parser.add_argument("--only", help="case names, separated by commas")
    parser.add_argument(
        "--tuned", action="store_true", help="XLA's run time is the better of default and its loop flag"
    )
    parser.add_argument("--rounds", type=int, default=1)
    parser.add_argument("--timeout", type=int, default=180)
    parser.add_argument(
        "--need",
        action="append",
        default=[],
        metavar="FIGURE=RATIO",
        help="least geometric mean of compile, run or memory; worst-run=R bounds every case",
    )
    parser.add_argument("--child", nargs=2, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.child:
        return measure(options.programs, *options.child)

    names = options.only.split(",") if options.only else list(load_cases(options.programs))
    ratios, failed = {figure: [] for figure in FIGURES}, 0
    print(f"{'xla / ' + options.platform:30}{'compile ms':>26}{'run ms':>26}{'memory MB':>26}")
    for name in names:
        try:
            peer, ours = compare(options, name)
        except RuntimeError as error:
            failed += 1
            print(f"{name:30}FAILED {error}", flush=True)
            continue
        cells = []
        for figure, unit in zip(FIGURES, (1e3, 1e3, 1)):
            ratios[figure].append(peer[figure] / ours[figure])
            cells.append(f"{peer[figure] * unit:9.1f} /{ours[figure] * unit:8.1f} {ratios[figure][-1]:5.2f}x")
        print(f"{name:30}{''.join(cells)}", flush=True)

    summary = {figure: statistics.geometric_mean(r) if r else math.nan for figure, r in ratios.items()}
    summary["worst-run"] = min(ratios["run"], default=math.nan)
    print(f"{len(names) - failed}/{len(names)} agree; " + ", ".join(f"{k} {v:.2f}x" for k, v in summary.items()))
    needs = (need.split("=") for need in options.need)
    return int(failed > 0 or not all(summary[figure] >= float(least) for figure, least in needs))


if __name__ == "__main__":
    sys.exit(main())
