#!/usr/bin/env python3
"""Compiles benchmark programs for GPUs, and prints the most registers and spilled bytes that any kernel has.

NVIDIA's figures come from ptxas, so they also show that it accepts the PTX. Nothing runs.
"""

import argparse
import importlib.util
import os
import re
import shutil
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

import treadle


@dataclass
class Resources:
    kernels: int
    registers: int
    spilled_bytes: int
    seconds: float
    assembly: str


def find_ptxas() -> str:
    """The one from the package nvidia-cuda-nvcc-cu12, or else one on PATH."""
    package = importlib.util.find_spec("nvidia")
    folders = package.submodule_search_locations if package else None
    found = [str(path) for folder in folders or [] for path in Path(folder).glob("*/bin/ptxas")]
    return next(iter(found), None) or shutil.which("ptxas") or sys.exit("no ptxas; pip install nvidia-cuda-nvcc-cu12")


def resources(program: Path, target: str) -> Resources:
    start = time.perf_counter()
    command = [str(treadle.COMMAND_PATH), "compile", str(program), "--target", target, "--emit", "asm"]
    assembly = subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout
    seconds = time.perf_counter() - start
    if target.startswith("sm_"):
        command = [find_ptxas(), f"-arch={target}", "-v", "-o", os.devnull, "-"]
        done = subprocess.run(command, input=assembly, capture_output=True, text=True)
        if done.returncode != 0:
            sys.exit(f"ptxas refuses {program.name}:\n{done.stderr}")
        registers = re.findall(r"Used (\d+) registers", done.stderr)
        spills = re.findall(r"(\d+) bytes stack frame", done.stderr)
    else:
        registers = re.findall(r"\.vgpr_count: +(\d+)", assembly)
        spills = re.findall(r"\.private_segment_fixed_size: +(\d+)", assembly)
    most = lambda numbers: max(map(int, numbers), default=0)
    return Resources(len(registers), most(registers), most(spills), seconds, assembly)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", help="names in programs.py, or files; by default, all of programs.py")
    parser.add_argument("--targets", nargs="+", default=["sm_90", "gfx942"])
    options = parser.parse_args()
    os.environ.update(JAX_PLATFORMS="treadle", JAX_ENABLE_X64="1")
    import jax
    import programs

    cases = {case.__name__: case for case in programs.CASES}
    print(f"{'':28}" + "".join(f"{target:>9}: kernels registers spilled seconds" for target in options.targets))
    with tempfile.TemporaryDirectory() as folder:
        for name in options.cases or cases:
            program = Path(name)
            if name in cases:
                function, arguments = cases[name]()
                (program := Path(folder, f"{name}.mlir")).write_text(jax.jit(function).lower(*arguments).as_text())
            all_ = [resources(program, target) for target in options.targets]
            row = "".join(f"{r.kernels:18}{r.registers:10}{r.spilled_bytes:8}{r.seconds:8.2f}" for r in all_)
            print(f"{program.stem:28}{row}", flush=True)


if __name__ == "__main__":
    main()
