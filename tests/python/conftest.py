"""The tests run on Treadle, from the package on PYTHONPATH or else the installed one."""

import os
import subprocess
import sys

import pytest

os.environ["JAX_PLATFORMS"] = "treadle"
os.environ["JAX_ENABLE_X64"] = "1"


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
