"""`treadle reduce`, and the op that `run --compare` and `run --check-nans` name."""

import inspect
import re
import shlex
import signal

import jax
import jax.numpy as jnp
import ml_dtypes
import numpy as np
import pytest
from jax import lax
from jax._src.interpreters import mlir
from jax.extend.mlir import ir

import treadle

TREADLE = shlex.quote(str(treadle.COMMAND_PATH))


def save(cli, function, *arguments):
    np.savez(cli.folder / "inputs.npz", *arguments)
    return cli.save("p.mlir", jax.jit(function).lower(*arguments).as_text(debug_info=True))


def place_of(function, word):
    lines, first = inspect.getsourcelines(function)
    return f"{__file__}:{first + next(i for i, line in enumerate(lines) if word in line)}"


def verified_ops(text):
    """The names of the ops, once StableHLO's own verifier has accepted them."""
    with mlir.make_ir_context():
        assert ir.Module.parse(text).operation.verify()
    return [op for op in re.findall(r'"stablehlo\.(\w+)"', text) if op not in ("return", "constant")]


def many_kinds(x, n):
    image = x.reshape(1, 2, 3, 6)
    pool = lambda image: lax.reduce_window(image, -np.inf, lax.max, (1, 1, 2, 2), (1, 1, 1, 2), "SAME").sum()
    square = x @ x.T + jnp.eye(6)
    return (
        lax.conv(image, jnp.ones((3, 2, 2, 2)), (1, 2), "SAME"),
        jax.grad(pool)(image),
        lax.fori_loop(0, n, lambda i, y: y.at[i].add(x[n] * jnp.cumsum(y[i])), x),
        lax.switch(n, [jnp.sin, jax.scipy.special.erf, lambda y: y[::-1] + x], x),
        jnp.fft.irfft(jnp.fft.rfft(x) * np.array([1j, 2, np.inf, 4], np.complex128)),
        jnp.linalg.qr(x[:4])[1],
        jnp.linalg.solve(square, x),
        jnp.take_along_axis(jnp.pad(x, 1), jnp.argsort(x, axis=0)[:, :1].repeat(8, 1), 0),
        lax.rng_bit_generator(jnp.array([1, 2], np.uint64) + n.astype(np.uint64), (3,))[1],
        (x > 0) ^ (np.arange(36).reshape(6, 6) % 3 == 0),
        (x.reshape(-1)[:, None] * np.arange(70).astype(ml_dtypes.bfloat16)).argmax(0),
        lax.bitcast_convert_type(lax.optimization_barrier(x), np.int32),
    )


@pytest.mark.parametrize("inputs", [[], ["--input=@inputs.npz"]], ids=["with_arguments", "self_contained"])
def test_reduce_writes_valid_stablehlo_with_the_same_meaning(cli, inputs):
    program = save(cli, many_kinds, np.random.default_rng(0).standard_normal((6, 6)), np.int32(2))
    # Each candidate costs a process, so the command ends the search once it has the whole program.
    cli("reduce", program, *inputs, "--while", "cp {} whole.mlir; false", status=2)
    ops = verified_ops((cli.folder / "whole.mlir").read_text())
    assert {"convolution", "select_and_scatter", "while", "case", "fft", "custom_call", "scatter", "sort"} <= set(ops)
    run = lambda *flags: cli("run", *flags, "--target=interpreter", *["--output=-"] * 12)
    assert run("whole.mlir", *([] if inputs else ["--input=@inputs.npz"])) == run(program, "--input=@inputs.npz")


def test_reduce_keeps_a_fused_multiply_add(cli):
    program = save(cli, jax.scipy.special.erfc, np.linspace(1, 20, 8))
    cli("reduce", program, "--while", "cp {} whole.mlir; false", status=2)
    run = lambda file: cli("run", file, "--input=@inputs.npz", "--target=interpreter")
    assert '"stablehlo.fma"' in (cli.folder / "whole.mlir").read_text() and run("whole.mlir") == run(program)


def long_chain(x):
    for i in range(150):
        x = jnp.cosh(x) if i == 40 else jnp.floor(x) if i == 111 else jnp.sin(x) * x[::-1]
    return x


def test_reduce_finds_two_ops_among_hundreds(cli):
    program = save(cli, lambda x: jnp.tanh(long_chain(jnp.cbrt(x))), np.ones(5))
    cli("reduce", program, "--while", "echo >> runs; grep -q cbrt {} && grep -q floor {}", "-o", "small.mlir")
    small = (cli.folder / "small.mlir").read_text()
    assert verified_ops(small) == ["cbrt", "floor"] and f'"{__file__}":' in small
    assert len((cli.folder / "runs").read_text()) < 200


def test_reduce_goes_inside_a_loop_and_keeps_it_finite(cli):
    program = save(cli, lambda x: lax.fori_loop(0, 3, lambda _, x: long_chain(x), x), np.ones(5))
    small = cli("reduce", program, "--while", "grep -q while {} && grep -q floor {}")
    assert sorted(set(verified_ops(small)) - {"broadcast_in_dim"}) == ["add", "compare", "floor", "while"]
    assert "result[0]" in cli("run", cli.save("small.mlir", small), "--random-inputs")


def test_reduce_keeps_the_values_that_matter(cli):
    program = save(cli, lambda x: jnp.exp(jnp.sqrt(jnp.cos(x) - 0.6)).sum(), np.arange(3.0))
    small = cli(
        "reduce", program, "--input=@inputs.npz", "--while", f"{TREADLE} run {{}} --check-nans 2>&1 | grep sqrt"
    )
    assert verified_ops(small) == ["optimization_barrier", "sqrt"]


def test_reduce_needs_a_command_that_accepts_the_program(cli):
    program = save(cli, jnp.sin, 1.0)
    assert "with {} for the file" in cli("reduce", program, "--while=true", status=2)
    assert "but it exits 7" in cli("reduce", program, "--while", "exit 7 {}", "-o", cli.save("out", "old"), status=2)
    assert (cli.folder / "out").read_text() == "old"


def test_ctrl_c_in_reduce_leaves_no_files(cli, monkeypatch):
    (scratch := cli.folder / "scratch").mkdir()
    monkeypatch.setenv("TMPDIR", str(scratch))
    cli("reduce", save(cli, jnp.sin, 1.0), "--while", "test -f {} && kill -INT $PPID", status=-signal.SIGINT)
    assert not list(scratch.iterdir())


def underflowing(x):
    tiny = jnp.abs(x[::-1]) + 1
    tiny = tiny * np.float32(1e-20)
    flushed = tiny * tiny  # Subnormal, which only the interpreter keeps.
    return jnp.sqrt(flushed) * np.float32(1e20) + 1


def test_compare_names_the_first_op_that_departs(cli):
    program = save(cli, underflowing, np.ones(8, np.float32))
    message = cli("run", program, "--input=@inputs.npz", "--compare", status=1)
    assert f"multiply at {place_of(underflowing, 'flushed =')} is the first op to depart" in message


def test_compare_looks_inside_loops_and_branches(cli):
    step = lambda i, x: lax.cond(i == 2, underflowing, jnp.negative, x)
    program = save(cli, lambda x: lax.fori_loop(0, 4, step, x), np.ones(8, np.float32))
    message = cli("run", program, "--input=@inputs.npz", "--compare", status=1)
    assert f"multiply at {place_of(underflowing, 'flushed =')}" in message and "in iteration 2 of the while" in message


def guarded_and_not(x, shift):
    harmless = jnp.where(x > 0, jnp.sqrt(x), 0)
    step = lambda _, y: jnp.log(y + shift)
    return lax.fori_loop(0, 3, step, harmless + 1) * 2


def test_check_nans_names_the_op_whose_nan_gets_out(cli):
    program = save(cli, guarded_and_not, np.array([4.0, -1.0]), 0.0)
    check = lambda x, shift, **status: cli(
        "run", program, f"--input=2xf64={x}", f"--input={shift}", "--check-nans", **status
    )
    message = check("1e9,-1", 0, status=1)
    assert f"log at {place_of(guarded_and_not, 'log')} makes a NaN at [1] of f64[2], from -inf" in message
    assert f"no result has a NaN, although sqrt at {place_of(guarded_and_not, 'sqrt')} makes" in check("4,-1", 2)
    assert "no op makes a NaN" in check("4,1", 2)
    assert "argument 1 has a NaN" in check("4,1", "nan", status=1)
