"""`treadle-run`, which has no compiler, and code for another processor than this one."""

import re
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from test_storage import compiled, edited, scaling

import treadle

RUNNER = treadle.COMMAND_PATH.with_name("treadle-run")


def run(cli, executable, *flags, status=0):
    return cli(cli.save("file", executable), *flags, status=status, command=RUNNER)


def test_the_runner_holds_no_compiler():
    content = RUNNER.read_bytes()
    assert not re.search(rb"N4llvm|N4mlir|libtreadle\.so", content)


def test_the_runner_checks_and_times(cli):
    x = np.random.default_rng(0).standard_normal((70, 70))
    function = lambda x: (jnp.sort(x @ x.T), x + 1)
    executable = compiled(cli, jax.export.export(jax.jit(function, donate_argnums=0))(x).mlir_module())
    np.save(cli.folder / "x.npy", x)
    np.savez(cli.folder / "right.npz", np.sort(x @ x.T), x + 1)
    np.savez(cli.folder / "wrong.npz", np.sort(x @ x.T), x + 1.001)
    said = run(cli, executable, "--input=@x.npy", "--expect=@right.npz", "--time")
    assert "2 of 2 results are as expected" in said and re.search(r"run [\d.]+ ms \(median of \d+", said)
    assert "result[1] is not within" in run(cli, executable, "--input=@x.npy", "--expect=@wrong.npz", status=1)
    run(cli, executable, "--input=@x.npy", "--expect=@wrong.npz", "--tolerance=0.01")


def test_the_runner_makes_up_the_same_inputs_as_the_command(cli):
    program = """func.func @main(%x: tensor<2xf32>) -> tensor<2xf32> {
      %weights = stablehlo.constant dense_resource<__elided__> : tensor<2xf32>
      %y = stablehlo.subtract %x, %weights : tensor<2xf32>
      return %y : tensor<2xf32>
    }"""
    executable = compiled(cli, program, "--random-inputs")
    cli("run", "p.mlir", "--target=interpreter", "--random-inputs", "--output=@y.npy")
    assert np.load(cli.folder / "y.npy").all()
    assert "as expected" in run(cli, executable, "--random-inputs", "--expect=@y.npy")


@pytest.mark.parametrize(
    "flags, message",
    [
        ([], "takes 1 arguments"),
        (["--input=3xf32=1"], "must be f32[2]"),
        (["--input=2xf32=1", "--expect=2xi32=1"], "result[0] is f32[2]"),
        (["--input=2xf32=1", "--expect=2xf32"], "only the type"),
        (["--input=2xf32=1", "--expect=2xf32=2", "--expect=2xf32=2"], "has 1 results"),
        (["--tine"], "the nearest is '--time'"),
    ],
)
def test_the_runner_names_a_mistake(cli, flags, message):
    assert message in run(cli, compiled(cli, scaling(2)), *flags, status=2)


def test_the_runner_takes_code_from_any_machine_that_this_one_can_follow(cli):
    executable = compiled(cli, scaling(2), "--cpu=x86-64-v2")
    producer = re.search(rb"treadle [\d.]+ [0-9a-f]{16,}", executable)[0]
    assert "[2, 2]" in run(cli, edited(executable, producer, producer[:-1] + b"z"), "--input=2xf32=1")

    assert "with sse9.9" in run(cli, edited(executable, b"sse4.2", b"sse9.9"), "--input=2xf32=1", status=2)
    assert "with arm_64" in run(cli, edited(executable, b"x86_64", b"arm_64"), "--input=2xf32=1", status=2)
    release = treadle.__version__.encode() + b"+"
    assert "from Treadle 9" in run(cli, edited(executable, release, b"9" + release[1:]), status=2)
    assert "damaged" in run(cli, executable[:-1], status=2)
    assert "`treadle compile`" in run(cli, scaling(2), status=2)
    assert "no machine code" in run(cli, compiled(cli, scaling(2), "--target=interpreter"), status=2)


def test_each_cpu_level_has_its_own_registers_and_runs_only_where_it_can(cli):
    program = cli.save("wide.mlir", scaling(2, "4096"))
    listed = cli("targets")
    for level, widest in ("x86-64", "xmm"), ("x86-64-v3", "ymm"), ("x86-64-v4", "zmm"):
        assert max(re.findall(r"[xyz]mm", cli("compile", program, "--emit=asm", "--cpu", level))) == widest
        if re.search(rf"{level} +runs here", listed):
            cli("run", program, "--random-inputs", "--compare", "--cpu", level)
        else:
            assert "needs a processor with avx" in cli("run", program, "--random-inputs", "--cpu", level, status=2)
    assert ("avx512vl" in Path("/proc/cpuinfo").read_text()) == bool(re.search("x86-64-v4 +runs here", listed))
    assert "the nearest is 'x86-64-v3'" in cli("compile", program, "--cpu=x86_64_v3", status=2)
    assert re.search("aarch64 +compiles only", listed)
