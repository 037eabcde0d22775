"""Python callbacks, users' FFI handlers and LAPACK."""

import ctypes
import subprocess
from pathlib import Path

import jax
import jax.numpy as jnp
import ml_dtypes
import numpy as np
import pytest
from jax import lax
from jax.experimental import checkify, io_callback
from numpy.testing import assert_allclose, assert_array_equal

import treadle

FAILURE = jax.errors.JaxRuntimeError, ValueError  # jaxlib raises the second from a call that it has cached.


@pytest.mark.parametrize(
    "dtype", [bool, np.int16, np.complex64, ml_dtypes.bfloat16, ml_dtypes.int4, ml_dtypes.float8_e4m3fn]
)
@pytest.mark.parametrize("shape", [(), (0, 2), (2, 3)])
def test_pure_callback_may_return_any_strides(dtype, shape):
    x = (np.arange(np.prod(shape, dtype=int)) - 2).reshape(shape).astype(dtype)
    transpose = jax.jit(lambda x: jax.pure_callback(lambda y: np.asarray(y).T, x.T, x))
    assert_array_equal(np.asarray(transpose(x)), x.T, strict=True)


def test_ordered_callbacks_may_keep_their_arguments():
    seen = []

    @jax.jit
    def log_steps(x):
        def step(_, y):
            io_callback(seen.append, None, y, ordered=True)
            return y + 1

        return lax.fori_loop(0, 3, step, x)

    log_steps(log_steps(jnp.zeros(64)))
    jax.effects_barrier()
    assert [int(y[0]) for y in seen] == list(range(6))


def test_a_callback_may_wait_for_other_programs():
    slow = jax.jit(lambda x, n: lax.fori_loop(0, n, lambda _, y: jnp.maximum(y, x + 1), x))
    outer = jax.jit(lambda x: jax.pure_callback(lambda y: np.asarray(slow(y, 100_000)), x, x))
    assert outer(slow(outer(0.0), 100_000)) == 3


def test_debug_print(capsys):
    jax.jit(lambda x: jax.debug.print("x is {}", x * 2))(21)
    jax.effects_barrier()
    assert capsys.readouterr().out == "x is 42\n"


def test_an_exception_in_a_callback_reaches_the_caller():
    def fail(_):
        raise KeyError("no such thing")

    with pytest.raises(FAILURE, match="KeyError: 'no such thing'"):
        jax.jit(lambda x: lax.while_loop(lambda y: y < 1, lambda y: io_callback(fail, y, y), x))(
            0.0
        ).block_until_ready()


def test_checkify():
    def root(x):
        checkify.check(x >= 0, "{} is negative", x)
        return jnp.sqrt(x)

    checked = jax.jit(checkify.checkify(root))
    assert checked(4.0)[0].get() is None
    assert "-4.0 is negative" in checked(-4.0)[0].get()


@pytest.fixture(scope="module")
def handlers(tmp_path_factory):
    source, output = Path(__file__).parents[1] / "data/ffi_handlers.cpp", tmp_path_factory.mktemp("ffi") / "handlers.so"
    flags = "-std=c++17", "-shared", "-fPIC", "-w", "-I", jax.ffi.include_dir()
    subprocess.run(["c++", *flags, source, "-o", output], check=True)
    library = ctypes.CDLL(str(output))
    for name in "polynomial", "negate_later":
        jax.ffi.register_ffi_target(name, jax.ffi.pycapsule(library[name]))
    counter = {"type_id": ctypes.c_void_p.in_dll(library, "counter_id"), "type_info": library.counter_info}
    jax.ffi.register_ffi_type("counter", {key: jax.ffi.pycapsule(value) for key, value in counter.items()})
    stages = {"instantiate": library.make_counter, "execute": library.count}
    jax.ffi.register_ffi_target("count", {stage: jax.ffi.pycapsule(handler) for stage, handler in stages.items()})
    return library


def test_ffi_attributes_and_errors(handlers):
    x = np.arange(4, dtype=np.float32)
    call = lambda name: jax.ffi.ffi_call("polynomial", x)(x, terms=np.array([1.0, 0, 2]), name=name, more={"offset": 5})
    assert_array_equal(call("horner"), x * x + 7)
    with pytest.raises(FAILURE, match="'polynomial' failed: unknown method guess"):
        call("guess").block_until_ready()


def test_ffi_handler_may_finish_later(handlers):
    x = np.arange(50, dtype=np.float32)
    assert_array_equal(jax.ffi.ffi_call("negate_later", x)(x), -x)


def test_ffi_state_lasts_as_long_as_the_executable(handlers):
    count = jax.jit(jax.ffi.ffi_call("count", np.float32(0), has_side_effect=True))
    assert [count() for _ in range(3)] == [1, 2, 3]


def test_unknown_target_names_the_line():
    with pytest.raises(jax.errors.JaxRuntimeError, match=r"test_custom_calls\.py:\d+: .*'nowhere'"):
        jax.jit(lambda x: jax.ffi.ffi_call("nowhere", x)(x))(1.0)


def adjoint(a):
    return a.conj().swapaxes(-1, -2)


@jax.jit
def residuals(a):
    """How far each factorisation is from reproducing its input."""
    square = adjoint(a) @ a + jnp.eye(a.shape[-1], dtype=a.dtype)
    lower = jnp.linalg.cholesky(square)
    q, r = jnp.linalg.qr(a)
    values, vectors = jnp.linalg.eigh(square)
    errors = [
        lower @ adjoint(lower) - square,
        q @ r - a,
        square @ vectors - vectors * values[..., None, :],
        square @ jnp.linalg.solve(square, adjoint(a)) - adjoint(a),
        lax.linalg.triangular_solve(lower, a, lower=True) @ lower - a,
    ]
    for algorithm in lax.linalg.SvdAlgorithm.DEFAULT, lax.linalg.SvdAlgorithm.QR:
        u, s, vh = lax.linalg.svd(a, full_matrices=False, algorithm=algorithm)
        errors += [u * s[..., None, :] @ vh - a, lax.linalg.svd(a, compute_uv=False, algorithm=algorithm) - s]
    return jnp.stack([abs(error).max() for error in errors])


@pytest.mark.parametrize("dtype", [np.float32, np.complex128])
def test_lapack_under_jax_and_on_the_command_line(dtype, tmp_path):
    parts = np.random.default_rng(0).standard_normal((2, 3, 40, 35))
    a = (parts[0] + 1j * parts[1] if dtype == np.complex128 else parts[0]).astype(dtype)
    tolerance = 5000 * np.finfo(dtype).eps
    assert_allclose(residuals(a), 0, atol=tolerance)

    (tmp_path / "program.mlir").write_text(residuals.lower(a).as_text())
    np.save(tmp_path / "a.npy", a)
    command = [treadle.COMMAND_PATH, "run", "program.mlir", "--input", "@a.npy", "--output", "@errors.npy"]
    subprocess.run(command, cwd=tmp_path, check=True)
    assert_allclose(np.load(tmp_path / "errors.npy"), 0, atol=tolerance)
