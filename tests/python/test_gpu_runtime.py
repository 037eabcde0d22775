"""Compiled programs on the mock drivers, whose kernels do nothing, and on the simulator, for their values."""

import contextlib
import ctypes
import json

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.experimental import serialize_executable
from numpy.testing import assert_array_equal
from test_runner import run
from test_storage import compiled, edited, run_on_ones, scaling

VENDORS = pytest.mark.parametrize("target, library", [("sm_90", "libcuda.so.1"), ("gfx942", "libamdhip64.so.7")])
SIMULATED = {"treadle_target": "sim-sm_90"}


@pytest.fixture
def mock_drivers(build_folder, monkeypatch):
    folder = build_folder / "tests/mock_drivers"
    if not (folder / "libcuda.so.1").exists():
        pytest.skip("`make build` builds the mock drivers")
    monkeypatch.setenv("LD_LIBRARY_PATH", str(folder))


@VENDORS
def test_only_running_needs_a_driver(cli, python, target, library):
    with contextlib.suppress(OSError):
        ctypes.CDLL(library)
        pytest.skip("this machine has the driver")
    executable = compiled(cli, scaling(2), "--target", target)
    script = "import jax; f = jax.jit(lambda x: x + 1).lower(1.0).compile(); f(1.0)"
    for message in (
        run_on_ones(cli, executable, status=2),
        run(cli, executable, "--random-inputs", status=2),
        python(script, fails=True, TREADLE_TARGET=target),
    ):
        assert f"no GPU can run code for {target}" in message and f"is not installed ({library}" in message
    assert "[2, 2]" in run_on_ones(cli, executable, "--target=cpu")


@VENDORS
def test_a_missing_or_wrong_gpu_is_named(cli, mock_drivers, monkeypatch, target, library):
    executable = compiled(cli, scaling(2), "--target", target)
    assert "on GPU 1 (Mock 1)" in run(cli, executable, "--random-inputs", "--time")
    assert "runs on GPU 1 (Mock 1)" in cli("targets")
    older = "sm_75" if target == "sm_90" else "gfx90a"
    monkeypatch.setenv("MOCK_GPUS", older)
    assert f"this machine has only Mock 0 ({older})" in run_on_ones(cli, executable, status=2)
    monkeypatch.setenv("MOCK_GPUS", "")
    assert "nodevice" in run_on_ones(cli, executable, status=2).lower().replace("_", "")


COUNT_COPIES = """
import ctypes, json, os, jax, numpy as np
driver = ctypes.CDLL(os.environ["LIBRARY"])
driver.mock_take_log.restype = ctypes.c_char_p
def count(array):
    jax.block_until_ready(array)
    log = driver.mock_take_log()
    counts.append([log.count(b"HtoD"), log.count(b"DtoH"), log.count(b"DtoD"), log.count(b"LaunchKernel")])

counts, weights = [], jax.device_put(np.ones(1000))
step = jax.jit(lambda x, w: x * w, donate_argnums=0)
x = step(np.ones(1000), weights)
count(x)
for _ in range(20):
    x = step(x, weights)
count(x)
count(np.asarray(x))
print(json.dumps(counts))
"""


@VENDORS
def test_arrays_stay_on_the_gpu_between_calls(python, mock_drivers, target, library):
    first, loop, read = json.loads(python(COUNT_COPIES, TREADLE_TARGET=target, LIBRARY=library))
    assert (first, loop, read) == ([2, 0, 0, 1], [0, 0, 0, 20], [0, 1, 0, 0])


def test_arrays_pass_between_a_gpu_and_the_cpu():
    on_gpu = jax.jit(lambda x: 2 * x + 1, donate_argnums=0, compiler_options=SIMULATED)
    on_cpu = jax.jit(lambda x: x - 3, donate_argnums=0)
    x = np.arange(12.0).reshape(3, 4)
    first = on_gpu(jnp.array(x))
    assert_array_equal(first + 0, 2 * x + 1)
    second = on_gpu(first)
    assert first.is_deleted()
    assert_array_equal(second.T, 4 * x.T + 3)
    assert_array_equal(np.from_dlpack(second), 4 * x + 3)
    assert_array_equal(jax.device_put(second, jax.devices()[1]), 4 * x + 3)
    assert_array_equal(on_gpu(on_cpu(second)), 8 * x + 1)


def test_a_stored_program_keeps_its_gpu_code(cli):
    # The source now says 3 and the code 2, so the result tells which of them ran.
    executable = edited(compiled(cli, scaling(2), "--target=sim-gfx942"), b"dense<2.0>", b"dense<3.0>")
    assert "[2, 2]" in run_on_ones(cli, executable)
    assert "[3, 3]" in run_on_ones(cli, executable, "--target=cpu")
    assert "on the simulated GPU" in run(cli, executable, "--input=2xf32=1", "--expect=2xf32=2", "--time")

    run_on_ones(cli, scaling(2), "--cache=cache", "--target=sim-gfx942")
    (entry,) = (cli.folder / "cache").iterdir()
    inode = entry.stat().st_ino
    assert "[2, 2]" in run_on_ones(cli, scaling(2), "--cache=cache", "--target=sim-gfx942")
    assert entry.stat().st_ino == inode


def test_jax_serialises_a_gpu_program_with_loops_and_constants():
    table = np.arange(40.0)
    function = lambda x, n: jax.lax.fori_loop(0, n, lambda _, x: jnp.roll(x, 1) + table, x)
    stored = serialize_executable.serialize(jax.jit(function, compiler_options=SIMULATED).lower(table, 3).compile())
    loaded = serialize_executable.deserialize_and_load(*stored, execution_devices=jax.devices()[:1])
    assert_array_equal(loaded(table, 3), function(table, 3))
