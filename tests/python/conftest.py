"""The tests run on Treadle, from the package on PYTHONPATH or else the installed one."""

import os
import signal
import subprocess
import sys

import numpy as np
import pytest

import treadle

# A shell has its background jobs ignore Ctrl-C, and the processes that tests start would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)

os.environ["JAX_PLATFORMS"] = "treadle"
os.environ["JAX_ENABLE_X64"] = "1"
os.environ["JAX_NUM_CPU_DEVICES"] = "8"


@pytest.fixture
def python():
    """Runs a script in a new process, with changes to the environment; None removes a variable."""

    def run(script, *, fails=False, **changes):
        environment = {name: value for name, value in (os.environ | changes).items() if value is not None}
        done = subprocess.run(
            [sys.executable, "-c", script], env=environment, capture_output=True, text=True, timeout=300
        )
        assert done.returncode == int(fails), done.stderr
        return done.stderr if fails else done.stdout.strip()

    return run


@pytest.fixture
def build_folder():
    folder = treadle.LIBRARY_PATH.parents[2]
    if not (folder / "CMakeCache.txt").exists():
        pytest.skip("needs the package in a build folder, and not an installed one")
    return folder


class CommandLine:
    """Runs the `treadle` command in a scratch folder."""

    def __init__(self, folder):
        self.folder = folder

    def __call__(self, *arguments, status=0, stdin=b"", command=treadle.COMMAND_PATH):
        """What the command prints: to standard error, unless it should succeed."""
        done = subprocess.run([command, *arguments], input=stdin, cwd=self.folder, capture_output=True, timeout=300)
        assert done.returncode == status, done.stderr.decode(errors="replace")
        return (done.stderr if status else done.stdout).decode(errors="replace")

    def save(self, name, content):
        (self.folder / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return name

    def evaluate(self, program, *arrays, results=1, flags=("--target", "interpreter")):
        """The results of a program on NumPy arrays."""
        np.savez(self.folder / "inputs.npz", *arrays)
        inputs = ["--input", "@inputs.npz"] if arrays else []
        outputs = [f"--output=@result{i}.npy" for i in range(results)]
        self("run", self.save("program", program), *inputs, *outputs, *flags)
        return [np.load(self.folder / f"result{i}.npy") for i in range(results)]


@pytest.fixture
def cli(tmp_path):
    return CommandLine(tmp_path)
