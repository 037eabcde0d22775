#!/usr/bin/env python3
"""Prints the run time of XLA:CPU, of Treadle and of a fair limit side by side, on one core.

The limit is the hand-written loop in limits.cc, whose result is checked, or for a program that has none the time to
copy its arguments once. XLA gets the better of its default and its loop flag.
"""

import argparse
import ctypes
import os
import statistics
import tempfile
from pathlib import Path

import numpy as np
from compare import TUNED_XLA, load_cases, run_side, timed

HERE = Path(__file__).resolve().parent
FAMILIES = {
    "small-array loops": [("reported", "kalman_scan_3x3"), ("programs", "ode_rk4")],
    "partial updates": [("reported", "read_then_shift_window"), ("reported", "ragged_loops_under_vmap")],
    "rare branches": [("reported", "rare_branch_under_vmap")],
    "stencils": [("programs", "heat_3d"), ("reported", "shallow_water_rolls")],
    "reductions": [("reported", "all_pairs_gravity"), ("programs", "softmax_and_norm")],
    "gather and scatter": [("programs", "graph_messages")],
}


def median_seconds(action):
    runs = []
    while len(runs) < 5 or sum(runs) < 0.3:
        runs.append(timed(action)[0])
    return statistics.median(runs)


def time_limit(library, name, arguments, expected):
    if not hasattr(library, name):
        copies = [np.empty_like(a) for a in arguments]
        return median_seconds(lambda: [np.copyto(c, a) for c, a in zip(copies, arguments)]), "copy"
    results = [np.empty_like(e) for e in expected]
    pointers = [a.ctypes.data_as(ctypes.c_void_p) for a in (*arguments, *results)]
    seconds = median_seconds(lambda: getattr(library, name)(*pointers))
    for got, want in zip(results, expected):
        np.testing.assert_allclose(got, want, atol=np.sqrt(np.finfo(want.dtype).eps) * np.abs(want).max())
    return seconds, "C"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--library", default=HERE.parent / "build/benchmarks/liblimits.so")
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    library = ctypes.CDLL(options.library)
    os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})

    print("| Family | Program | XLA ms | Treadle ms | Limit ms | Limit is |\n|---|---|--:|--:|--:|---|")
    with tempfile.TemporaryDirectory() as scratch:
        out = Path(scratch, "results.npz")
        for family, cases in FAMILIES.items():
            for file, name in cases:
                path = HERE / f"{file}.py"
                rounds = []
                for _ in range(options.rounds):
                    xla = min(run_side("cpu", path, name, out, 180, XLA_FLAGS=f)["run"] for f in ("", TUNED_XLA))
                    ours = run_side("treadle", path, name, out, 180)["run"]
                    limit, kind = time_limit(library, name, load_cases(path)[name]()[1], list(np.load(out).values()))
                    rounds.append((xla, ours, limit))
                cells = " | ".join(f"{min(times) * 1e3:.3g}" for times in zip(*rounds))
                print(f"| {family} | `{name}` | {cells} | {kind} |", flush=True)


if __name__ == "__main__":
    main()
